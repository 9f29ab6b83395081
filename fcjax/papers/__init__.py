"""The two papers, each as it is written."""
