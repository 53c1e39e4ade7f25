"""Permutation tests of f = g.

`equality_test` takes these steps:

1. `dealing` deals the rows into `bundles`, which are relabelled whole.
2. `columns` bins each column, and `features` sums many functions of the rows over the bundles.
3. `statistics`, or `local` for a given kind of local fit, scores every labelling.

`Fits.test` tests many pairs with the same bundles, but with the cheaper statistic in `waves`.
"""

from .running import EqualityTest, equality_test

__all__ = ["EqualityTest", "equality_test"]
