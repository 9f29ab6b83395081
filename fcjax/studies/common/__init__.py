"""What every study shares: its input, its identity, resuming, and its history."""
