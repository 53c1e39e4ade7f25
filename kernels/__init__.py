"""Compiled arithmetic. Everything here takes arrays and scalars, and validates nothing."""
