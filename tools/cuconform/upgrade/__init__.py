"""What changed between drivers, and between the nodes of a fleet. See docs/comparing.md."""
