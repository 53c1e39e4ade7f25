"""The exact estimator: prepares arrays for the kernels and reads their results."""
