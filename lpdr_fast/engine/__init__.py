"""The local polynomial estimator, and the Python side of every compiled kernel.

Start with `local`, which states the estimator, and `ratio`, which multiplies it by a start. Arrays
here have rows or points along their last axis, as in (axes, points).
"""
