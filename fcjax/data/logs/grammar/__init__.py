"""What a name, a unit or a stamp says, from its text alone."""
