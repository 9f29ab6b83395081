"""From a bench's files to means for each step: NumPy and pandas, float64, no JAX."""
