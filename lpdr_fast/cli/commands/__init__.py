"""The subcommands. In each module, `add_arguments` declares the options and `run` does the work.

A module's docstring is its help text, whose first line also appears in the list of commands.
"""
