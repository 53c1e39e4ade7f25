"""Writes and reads the files of saved models, whose format docs/saving.md describes."""
