"""The outputs on polarisation curves. Imported only by a run that has some."""
