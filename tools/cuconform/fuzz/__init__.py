"""Generated cases: random kernel signatures and random stream programs. See docs/fuzzing.md."""
