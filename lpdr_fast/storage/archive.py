"""Saves and loads models.

A file is a NumPy archive. Its entry "model" is JSON, in which {"array": name} stands for another
entry. Nothing in it is pickled. docs/saving.md lists the fields.
"""

from __future__ import annotations

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.samples import Sample, sample_of, shard_of
from ..data.schema import Schema
from ..engine.blended import BlendedFit
from ..engine.local import LocalFit
from ..engine.ratio import Ratio
from ..engine.widening import Widening
from ..files import replacing
from ..inference.fitted import Fitted
from ..inference.overlap import Overlap
from ..model import DensityRatio
from ..tuning.options import check_choice, thread_count

FORMAT = "lpdr_fast model"
VERSION = 1

Record = dict[str, Any]


def save(model: DensityRatio, path: str | os.PathLike[str]) -> None:
    fitted, local = model._fitted, model._fitted.ratio.local
    if callable(fitted.start):
        raise ValueError(
            "a model whose start is a callable cannot be saved, since the file holds no code; "
            "pickle it instead, or fit it with a built-in start"
        )
    record = {
        "format": FORMAT,
        "version": VERSION,
        "names": fitted.schema.names,
        "levels": fitted.schema.levels,
        "numerator": [local.numerator.pilot.columns, local.numerator.pilot.weights],
        "denominator": [model._denominator, model._denominator_weights],
        "copies": [local.numerator.copies, local.denominator.copies],
        "fits": [_describe_fit(ratio) for ratio in (fitted.ratio, fitted.rougher)],
        "bandwidth": fitted.bandwidth,
        "overlap": fitted.overlap,
        "blend_gap": fitted.blend_gap,
        "degree_is_tuned": fitted.degree_is_tuned,
    }
    arrays: Record = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise ValueError(
                f"cannot save the column name or category {value!r}; only text and numbers can be"
            )
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}

    text = json.dumps(record, default=set_aside)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, model=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)


def load(path: str | os.PathLike[str], *, workers: int = -1) -> DensityRatio:
    """Read a model that `DensityRatio.save` wrote. `workers` is as in `fit`."""
    workers = thread_count(workers)
    with open(path, "rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            record = json.loads(
                archive["model"].tobytes(),
                object_hook=lambda item: (
                    np.array(archive[item["array"]], order="C") if "array" in item else item
                ),
            )
            check_choice("format", record["format"], (FORMAT,))
            if record["version"] <= VERSION:
                return _restore(record, workers)
        except MemoryError:
            raise
        except Exception as error:  # damage shows as a dozen kinds, from zipfile, NumPy and json
            raise ValueError(
                f"{path} is not an lpdr_fast model, or is truncated or damaged ({error})"
            ) from error
    raise ValueError(
        f"{path} has format version {record['version']}, which is newer than the {VERSION} that "
        "this lpdr_fast reads; upgrade lpdr_fast"
    )


def _describe_scaling(scaling: Scaling | None) -> list[np.ndarray] | None:
    return [scaling.low, scaling.high, scaling.centre, scaling.spread] if scaling else None


def _describe_fit(ratio: Ratio) -> Record:
    local, start, tilt = ratio.local, ratio.start, ratio.local.view.tilt
    record: Record = {
        "axes": local.view.axes,
        "metric": local.view.metric,
        "scaling": _describe_scaling(local.view.scaling),
        "strata": local.view.strata,
        "degree": local.degree,
        "top_share": local.top_share,
        "bandwidth": local.bandwidth,
        "unit": local.unit,
        "kernel": local.kernel,
        "trim": local.trim,
        "widening": local.widening and [local.widening.cells, local.widening.mass],
        "start": None,
        "anchors": None,
    }
    if isinstance(start, LogisticStart) and tilt:
        record["start"] = {
            "name": start.name,
            "scaling": _describe_scaling(start.scaling),
            "pairs": start.pairs,
            "coefficients": start.coefficients,
            "information": start.information,
            "shrinkage": start.shrinkage,
            "bounds": start.bounds,
            "odds": tilt.odds,
        }
    if isinstance(ratio.fit, BlendedFit):
        record["anchors"] = [ratio.fit.anchors, ratio.fit.cell_radii]
    return record


def _restore_fit(record: Record, samples: list[Sample], workers: int) -> Ratio:
    tilt = None
    if start := record["start"]:
        arrays = (start[name] for name in ("pairs", "coefficients", "information", "shrinkage"))
        pairs, coefficients, information, shrinkage = arrays
        scaling, bounds = Scaling(*start["scaling"]), tuple(start["bounds"])
        model = LogisticStart(
            start["name"], scaling, pairs, coefficients, information, shrinkage, bounds
        )
        tilt = Tilt(model, start["odds"])
    limits = record["scaling"] and Scaling(*record["scaling"])
    local = LocalFit(
        samples[0],
        samples[1],
        View(record["axes"], record["metric"], limits, tilt, record["strata"]),
        record["degree"],
        record["bandwidth"],
        record["unit"],
        record["kernel"],
        record["trim"],
        record["widening"] and Widening(*record["widening"]),
        workers,
        record["top_share"],
    )
    return Ratio(BlendedFit(local, *record["anchors"]) if record["anchors"] else local)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _restore(record: Record, workers: int) -> DensityRatio:
    samples = [
        replace(sample_of(shard_of(*record[side]), side == "numerator"), copies=copies)
        for side, copies in zip(("numerator", "denominator"), record["copies"], strict=True)
    ]
    ratio, rougher = (_restore_fit(fit, samples, workers) for fit in record["fits"])
    fitted = Fitted(
        Schema(_as_tuples(record["names"]), _as_tuples(record["levels"])),
        ratio,
        rougher,
        record["bandwidth"],
        Overlap(*record["overlap"]),
        record["blend_gap"],
        record["degree_is_tuned"],
        progress=False,
    )
    return DensityRatio(fitted, *record["denominator"])
