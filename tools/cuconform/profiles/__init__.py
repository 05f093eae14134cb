"""What a real program asks of its driver, and which findings that brings into play."""
