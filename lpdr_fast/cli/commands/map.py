"""Map the log relative risk of cases (the numerator) against controls."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ...jobs.risk import RiskMap, RiskMaps, risk_map
from ...phrases import quoted
from .. import arguments
from ..messages import note
from ..samples import read_samples
from ..tables.cells import Cells, Reading
from ..tables.endings import PICTURES, suffix
from ..tables.reading import read_source
from ..tables.source import name_key
from ..tables.writing import check_outputs, destination, picture, write_table

_GEOJSON = ".geojson", ".json"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser, categories=False)
    arguments.add_fit(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        action="append",
        metavar="FILE",
        help="a picture (.png, .svg, .pdf), contours (.geojson) or a table; repeatable (default: a "
        "table on standard output)",
    )
    add("--window", metavar="FILE", help="the region: GeoJSON, or a table of a polygon's vertices")
    add("--degrees", action="store_true", help="the columns are longitude and latitude")
    add("--time", metavar="COLUMN", help="numbers or dates: map the risk in each period")
    add(
        "--at",
        action="append",
        metavar="TIME",
        help="with --time, write only the period that holds this time; repeatable",
    )
    add("--joint", action="store_true", help="with --time, a rise everywhere is an excess too")
    add("--resolution", type=arguments.whole, default=128, metavar="N", help="(default: 128)")
    add("--alpha", type=arguments.level, default=0.05, help="of the contours (default: 0.05)")
    add(
        "--side",
        choices=("excess", "deficit", "both"),
        default="excess",
        help="what is tested for (default: excess)",
    )
    add("--limit", type=arguments.positive, help="the log risk at the end of the colour scale")
    add("--pointwise", action="store_true", help="skip the tests that hold over the whole map")
    add("--permutations", type=arguments.whole, default=999, metavar="N", help="(default: 999)")
    add("--seed", type=arguments.whole, default=0, help="of the permutations (default: 0)")


def run(args: Namespace) -> None:
    pictures = [path for path in args.output or () if suffix(path) in PICTURES]
    contours = [path for path in args.output or () if suffix(path) in _GEOJSON]
    tables = [path for path in args.output or [None] if path not in pictures + contours]
    check_outputs([*args.files, args.window], tables=tables, pictures=pictures, others=contours)
    if contours:
        import contourpy  # noqa: F401
    if args.time is None and (args.at or args.joint):
        raise ValueError("--at and --joint are for a map over time; give --time COLUMN too")
    cases, controls = read_samples(args, coordinates=True, also=[args.time] if args.time else [])
    x, y, *time = cases.columns
    risk: RiskMap | RiskMaps = risk_map(
        *({name: rows.columns[name] for name in (x, y)} for rows in (cases, controls)),
        window=args.window and _read_window([x, y], args),
        times=(cases.columns[time[0]], controls.columns[time[0]]) if time else None,
        conditional=not args.joint,
        resolution=args.resolution,
        degrees=args.degrees,
        rng=args.seed,
        permutations=args.permutations,
        numerator_weights=cases.weights,
        denominator_weights=controls.weights,
        **arguments.fit_options(args),
    )
    note(args, risk)
    test: dict[str, Any] = {"simultaneous": not args.pointwise, "side": args.side}
    note(args, _verdict(risk, args))
    test |= {"times": args.at} if time else {}
    if pictures:
        with picture(*pictures) as ax:
            canvas = {"figure": ax.figure} if time else {"ax": ax}
            risk.plot(**canvas, alpha=args.alpha, limit=args.limit, **test)
    for path in contours:
        with destination(path) as draft:
            draft.write_text(json.dumps(risk.contours(args.alpha, **test)), encoding="utf-8")
    for table in tables:
        write_table(risk.table(**test), table)


def _verdict(risk: RiskMap | RiskMaps, args: Namespace) -> str:
    test: dict[str, Any] = {"simultaneous": not args.pointwise, "side": args.side}
    if isinstance(risk, RiskMaps):
        extent, whole = risk.when(args.alpha, **test), "over all places and times"
    else:
        share = risk.significant(args.alpha, **test)[~np.isnan(risk.log_risk)].mean()
        extent, whole = f"on {share:.1%} of the map", "over the whole map"
    found = "excess or deficit" if args.side == "both" else args.side
    scope = "point by point" if args.pointwise else whole
    return f"{found} {extent}, at p <= {args.alpha:g} {scope}"


def _read_window(names: list[str], args: Namespace) -> Any:
    """A table's coordinates go by the samples' names or, if it has neither, by their order."""
    if suffix(args.window) in _GEOJSON:
        try:
            shape = json.loads(Path(args.window).read_bytes())
        except ValueError as error:
            raise ValueError(f"{args.window} is not valid GeoJSON: {error}") from error
        if not (isinstance(shape, dict) and isinstance(shape.get("type"), str)):
            raise ValueError(f"{args.window} is not valid GeoJSON: it has no 'type'")
        return shape
    source = read_source(args.window, args)
    keys = [name_key(name) for name in source.names]
    axes = [i for i, key in enumerate(keys) if key not in ("", "ring")]
    if len(axes) != 2 or any(name_key(name) in keys for name in names):
        axes = [source.find(name) for name in names]
    window = {}
    for name, i in zip(names, axes, strict=True):
        window[name], bad, _ = Cells(source.column(i), source.decimal_comma).values(
            Reading("number")
        )
        if bad.any():
            place = source.locate(i, int(bad.argmax()))
            raise ValueError(f"{place}, but each vertex needs {quoted(names)}")
    if "ring" in keys:
        _, window["ring"] = Cells(source.column(source.find("ring"))).labels
    return window
