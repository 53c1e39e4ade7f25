"""These modules solve the local polynomial fit, score it, and multiply it by its start."""
