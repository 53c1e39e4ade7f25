"""Draws pictures of plain arrays.

`profiles` and `trend` lay out SVG for the report pages. The modules that draw need Matplotlib.
"""
