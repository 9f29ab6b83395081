"""The preset `duty`: what ages a stack, and its life under another duty."""
