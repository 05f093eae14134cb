"""A front end that turns `.litmus` files into ordinary cases. See docs/litmus.md."""
