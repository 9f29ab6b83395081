"""The record, and the way to it from a bench's files."""
