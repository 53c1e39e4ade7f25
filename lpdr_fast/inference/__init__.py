"""Estimates, intervals, divergences, tests, overlap and balance."""
