"""One model of a stack's past: its events, its terms, one solver, and the rates. No JAX."""
