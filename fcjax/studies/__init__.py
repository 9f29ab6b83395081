"""The studies. Each is one folder with its settings, its run, its tables and its page."""
