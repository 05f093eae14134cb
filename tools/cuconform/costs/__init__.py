"""What a driver costs: verdicts on the figures of two records."""
