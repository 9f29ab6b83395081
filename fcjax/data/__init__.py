"""The public steps from a log to a record."""
