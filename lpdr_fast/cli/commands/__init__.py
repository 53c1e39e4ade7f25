"""One module for each command: `add_arguments` declares its options, and `run` does it."""
