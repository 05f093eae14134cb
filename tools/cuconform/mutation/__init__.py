"""Mutation testing: what the suite catches of the faults in harness/faults."""
