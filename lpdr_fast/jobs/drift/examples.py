"""Finds the new rows that changed most, which a report holds only on request."""

from typing import Any

import numpy as np

from ...data.tables import Table, as_coded
from ...inference.fitted import Fitted
from .findings import Example


def find_examples(
    fitted: Fitted, new: Table, weights: Any, index: Any, count: int
) -> list[Example]:
    """Returns up to `count` new rows at which r is greatest, and above 1."""
    if not count:
        return []
    ratios = np.nan_to_num(fitted.ratio.predict(fitted.schema.encode(new)))
    if weights is not None:
        ratios *= np.ravel(weights) != 0
    rows = np.argsort(-ratios, kind="stable")[:count]
    rows = rows[ratios[rows] > 1]
    labels = rows.tolist() if index is None else index[rows].tolist()
    columns = [as_coded(column[rows]).cells() for column in new.columns]
    names = new.names or fitted.schema.names or fitted.schema.labels
    return [
        Example(label, ratio, dict(zip(names, values, strict=True)))
        for label, ratio, *values in zip(labels, ratios[rows].tolist(), *columns, strict=True)
    ]
