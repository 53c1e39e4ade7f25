"""Turns a record of format version 2 into one of today's."""

import numpy as np

from ..engine.moments.basis import MAX_DEGREE
from ..inference.intervals import BiasShares
from .archive import Record
from .checks import integer, number

# The rougher fits of versions 1 and 2 were tuned for these factors in their intervals.
INTERVAL_SHARES = BiasShares(gap=0.8, extra_variance=0.6, band=1.75)
_FLOOR = 0.02  # In a mean with a start, their local fits never fell below this.


def degree_shares(local: Record) -> np.ndarray | None:
    """Returns each degree's share in an old local fit. Only the top one could be below 1."""
    degree = integer(local, "degree", 0, MAX_DEGREE)
    share = number(local, "top_share", 0 if degree else 1, 1)
    return None if share == 1 else np.append(np.ones(degree), share)


def _local(local: Record) -> Record:
    return local | {"degree_shares": degree_shares(local), "periods": None}


def _fit(fit: Record) -> Record:
    floor = _FLOOR if number(fit, "share", 0, 1) < 1 else 0.0
    return fit | {"local": fit["local"] and _local(fit["local"]), "floor": floor}


def migrated(record: Record) -> Record:
    """Returns the old record with the fields that version 3 added."""
    fits = [_fit(fit) for fit in record["fits"]]
    reports = record["reports"]
    if reports is not None:
        local, rougher = (fit["local"] for fit in fits)
        added = {
            "local_share": fits[0]["share"] if local else 0.0,
            "interval_degree": rougher and rougher["degree"],
        }
        reports = reports | {"summary": reports["summary"] | added}
    nulls = [None] * len(record["schema"]["kinds"])
    columns = {"notations": nulls, "unused": nulls, "periods": np.zeros(len(nulls))}
    return record | {
        "schema": record["schema"] | columns,
        "fits": fits,
        "overlap": record["overlap"] | {"weight_scale": 1.0},
        "bias_shares": np.array(INTERVAL_SHARES),
        "reports": reports,
    }
