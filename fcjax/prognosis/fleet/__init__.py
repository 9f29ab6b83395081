"""Several stacks: which ages faster, what each learns from the others, and their population."""
