"""Reads and writes the command's files. Nothing here does statistics."""
