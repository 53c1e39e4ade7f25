"""These modules run the kernels that fit and choose the terms of a start."""
