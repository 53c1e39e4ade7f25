"""Compiled arithmetic. Everything here takes arrays and scalars, and validates nothing.

A kernel is a function `(job, first, last)`, where `job` is a named tuple of its inputs and outputs.
`launch` runs kernels, and `lanes` defines the SIMD vectors in which most of them are written.

Vector loads and stores are not checked, and may run past the last row or point. An array whose
shape is given as "points + padding" has spare columns for that reason.
"""
