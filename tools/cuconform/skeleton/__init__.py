"""Makes a case of the calls that a real program made."""
