"""Draws plain arrays. Needs Matplotlib."""
