"""Chooses the start, the axes, the degree, the bandwidth and the anchors from the data.

The automatic estimate is (r0 theta)^w r1^(1 - w). Here theta is a local polynomial fit of r / r0,
for a start r0 that is often simple. The *standalone start* r1 has all the terms that the data
support, and needs no local fit. Held-out loss sets w, which is the local fit's *share*.

Begin with `fitting`, which picks one of three ways: a given bandwidth, a low-dimensional fit, or
the full search in `automatic`. `policy` holds the constants by which they all decide.
"""
