"""The permutation test of f = g."""

from .running import EqualityTest, equality_test

__all__ = ["EqualityTest", "equality_test"]
