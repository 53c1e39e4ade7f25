"""These modules fit and evaluate many pairs of samples in one call."""
