"""A Transformer that masks what came before a voltage recovery."""
