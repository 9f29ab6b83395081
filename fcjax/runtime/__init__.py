"""Devices, clusters, compiling, and what a run keeps on disk. It knows nothing of fuel cells."""
