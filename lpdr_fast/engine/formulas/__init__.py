"""Formulas are functions of a row that a kernel can run, differentiate and save."""
