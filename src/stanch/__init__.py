"""A memory doctor for long-running training. The command line is its whole interface."""
