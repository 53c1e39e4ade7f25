"""Chooses the start, axes, degree, bandwidth and anchors from the data."""
