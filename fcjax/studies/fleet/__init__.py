"""The preset `fleet`: many stacks, compared and learning from each other."""
