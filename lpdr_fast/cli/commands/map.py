"""Map the log relative risk of cases against controls, and test where it is raised.

The cases are the numerator. Two columns give each row's place: east and then north.
"""

import json
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...data.kinds import NUMBER
from ...jobs.risk import RiskMap, RiskMaps, risk_map
from ...phrases import quoted
from .. import arguments
from ..groups import split_samples
from ..kinds import required_readings
from ..messages import note
from ..plan import SampleRows, checked_selections, choose_columns
from ..samples import read_sources, rows_in_memory
from ..tables.cells import ColumnReading, cells_at, cells_of
from ..tables.endings import PICTURES, suffix
from ..tables.outputs import check_outputs
from ..tables.reading import read_source
from ..tables.source import name_key, names_among, names_except
from ..tables.writing import destination, picture, write_table

_GEOJSON = ".geojson", ".json"
_COORDINATE = ColumnReading(NUMBER, allows_missing=False)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser, coordinates=True)
    arguments.add_fit(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        action="append",
        metavar="FILE",
        help="write a picture (.png, .svg, .pdf), the significant areas (.geojson) or a table "
        "(.csv, .tsv, .parquet); may be repeated (default: a table on standard output)",
    )
    add(
        "--window",
        metavar="FILE",
        help="the region to map, as GeoJSON or as a table of a polygon's vertices",
    )
    add("--degrees", action="store_true", help="the columns are longitude and latitude")
    add(
        "--time",
        metavar="COLUMN",
        help="map the risk in each time slice of this column of numbers or dates",
    )
    add(
        "--at",
        action="append",
        metavar="TIME",
        help="with --time, write only the time slice that holds this time; may be repeated",
    )
    add(
        "--joint",
        action="store_true",
        help="with --time, also count a rise in cases everywhere as an excess",
    )
    add(
        "--resolution",
        type=arguments.whole_number,
        default=128,
        metavar="N",
        help="the number of grid points along each axis (default: 128)",
    )
    add(
        "--alpha",
        type=arguments.level,
        default=0.05,
        help="the significance level of the tests (default: 0.05)",
    )
    add(
        "--side",
        choices=("excess", "deficit", "both"),
        default="excess",
        help="test for raised risk, lowered risk or both (default: excess)",
    )
    add("--limit", type=arguments.positive, help="the log risk at the end of the colour scale")
    add(
        "--pointwise",
        action="store_true",
        help="test each place by itself, with no allowance for searching the whole map",
    )
    add(
        "--permutations",
        type=arguments.whole_number,
        default=999,
        metavar="N",
        help="the number of permutations in the test of the whole map (default: 999)",
    )
    add(
        "--seed",
        type=arguments.whole_number,
        default=0,
        help="the random seed of the permutations (default: 0)",
    )


def run(args: Namespace) -> None:
    pictures = [path for path in args.output or () if suffix(path) in PICTURES]
    contours = [path for path in args.output or () if suffix(path) in _GEOJSON]
    tables = [path for path in args.output or [None] if path not in pictures + contours]
    check_outputs([*args.files, args.window], tables=tables, pictures=pictures, others=contours)
    if contours:
        import_module("contourpy")  # If it is missing, the user learns so before the work is done.
    if args.time is None and (args.at or args.joint):
        raise ValueError("--at and --joint are for a map over time; give --time COLUMN too")
    risk = _fit_map(args)
    note(args, risk)
    test: dict[str, Any] = {"simultaneous": not args.pointwise, "side": args.side}
    note(args, _verdict(risk, test, args))
    if args.time:
        test["times"] = args.at
    if pictures:
        with picture(*pictures) as ax:
            canvas = {"figure": ax.figure} if args.time else {"ax": ax}
            risk.plot(**canvas, alpha=args.alpha, limit=args.limit, **test)
    for path in contours:
        with destination(path) as draft:
            draft.write_text(json.dumps(risk.contours(args.alpha, **test)), encoding="utf-8")
    for table in tables:
        write_table(risk.table(**test), table)


def _fit_map(args: Namespace) -> RiskMap | RiskMaps:
    cases, controls = _read_places(args)
    times = None
    if args.time:
        time = names_among(cases.columns, [args.time])[0]
        times = cases.columns.pop(time), controls.columns.pop(time)
    return risk_map(
        cases.columns,
        controls.columns,
        window=args.window and _read_window(list(cases.columns), args),
        times=times,
        conditional=not args.joint,
        resolution=args.resolution,
        degrees=args.degrees,
        rng=args.seed,
        permutations=args.permutations,
        numerator_weights=cases.weights,
        denominator_weights=controls.weights,
        **arguments.fit_options(args),
    )


def _read_places(args: Namespace) -> tuple[SampleRows, SampleRows]:
    """Returns the cases and the controls, each with two coordinates and any column of times."""
    sources = read_sources(args)
    samples = split_samples(sources, args)
    names = choose_columns(sources, args)
    times = []
    if args.time:
        sources[0].find(args.time)  # A misspelt name is reported before the columns are counted.
        names += names_except([args.time], names)
        times = names_among(names, [args.time])
    coordinates = names_except(names, times)
    if len(coordinates) != 2:
        raise ValueError(f"a map needs two columns, not {quoted(coordinates)}; give --columns X,Y")
    readings = dict.fromkeys(names, _COORDINATE) | required_readings(samples, times, args)
    cases, controls = checked_selections(samples, readings, args)
    return rows_in_memory(cases, sources[0]), rows_in_memory(controls, sources[-1])


def _verdict(risk: RiskMap | RiskMaps, test: dict[str, Any], args: Namespace) -> str:
    """Returns a line that says how much of the map, or which times, the test finds significant."""
    if isinstance(risk, RiskMaps):
        extent = risk.when(args.alpha, **test)
        everywhere = "over all places and times"
    else:
        share = risk.significant(args.alpha, **test)[~np.isnan(risk.log_risk)].mean()
        extent = f"on {share:.1%} of the map"
        everywhere = "over the whole map"
    finding = "excess or deficit" if args.side == "both" else args.side
    scope = "point by point" if args.pointwise else everywhere
    return f"{finding} {extent}, at p <= {args.alpha:g} {scope}"


def _read_window(names: list[str], args: Namespace) -> Any:
    """Returns the region of --window, as parsed GeoJSON or as columns of vertices.

    A table's coordinates are found under the samples' `names` or, if it has neither of those, taken
    in order.
    """
    if suffix(args.window) in _GEOJSON:
        try:
            shape = json.loads(Path(args.window).read_bytes())
        except ValueError as error:
            raise ValueError(f"{args.window} is not valid GeoJSON: {error}") from error
        if not (isinstance(shape, dict) and isinstance(shape.get("type"), str)):
            raise ValueError(f"{args.window} is not valid GeoJSON: it has no 'type'")
        return shape
    source = read_source(args.window, arguments.text_options(args))
    keys = [name_key(name) for name in source.names]
    axes = [i for i, key in enumerate(keys) if key not in ("", "ring")]
    if len(axes) != 2 or any(name_key(name) in keys for name in names):
        axes = [source.find(name) for name in names]
    window = {}
    for name, i in zip(names, axes, strict=True):
        window[name], is_unread, _ = cells_at(source, i).parse(_COORDINATE)
        if is_unread.any():
            place = source.locate(i, int(is_unread.argmax()))
            raise ValueError(f"{place}, but each vertex needs {quoted(names)}")
    if "ring" in keys:
        _, window["ring"] = cells_of(source, "ring").labels
    return window
