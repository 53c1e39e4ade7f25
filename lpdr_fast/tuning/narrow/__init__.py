"""The automatic fit in a few continuous columns, for many pairs of samples at once."""
