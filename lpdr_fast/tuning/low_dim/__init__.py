"""The low-dimensional fit: the automatic fit in up to three continuous columns, with no search.

It offers a fixed set of smooth terms to the evidence, climbs one ladder, and averages the two. Each
step takes many pairs of samples in one call, and a single fit is a batch of one. A pair that these
forms do not suit is left to the full search. Begin with `fitting`.
"""
