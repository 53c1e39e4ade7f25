"""Map the log relative risk of cases (the numerator) against controls."""

from argparse import ArgumentParser, Namespace

import numpy as np

from ...jobs.risk import risk_map
from .. import arguments
from ..messages import listing, note
from ..samples import read_samples
from ..tables.cells import Cells, Reading
from ..tables.reading import read_source
from ..tables.source import name_key
from ..tables.writing import PICTURES, check_outputs, picture, suffix, write_table


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser, categories=False)
    arguments.add_fit(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        action="append",
        metavar="FILE",
        help=".png, .svg or .pdf, or a table; repeatable (default: a table on standard output)",
    )
    add("--window", metavar="FILE", help="the region's polygon, with an optional column 'ring'")
    add("--degrees", action="store_true", help="the columns are longitude and latitude")
    add("--resolution", type=arguments.whole, default=128, metavar="N", help="(default: 128)")
    add("--alpha", type=arguments.level, default=0.05, help="of the contours (default: 0.05)")
    add("--limit", type=arguments.positive, help="the log risk at the end of the colour scale")
    add("--pointwise", action="store_true", help="skip the tests that hold over the whole map")
    add("--permutations", type=arguments.whole, default=999, metavar="N", help="(default: 999)")
    add("--seed", type=arguments.whole, default=0, help="of the permutations (default: 0)")


def run(args: Namespace) -> None:
    pictures = [path for path in args.output or () if suffix(path) in PICTURES]
    tables = [path for path in args.output or [None] if path not in pictures]
    check_outputs([*args.files, args.window], tables=tables, pictures=pictures)
    cases, controls = read_samples(args, coordinates=True)
    risk = risk_map(
        cases.columns,
        controls.columns,
        window=args.window and _read_window(list(cases.columns), args),
        resolution=args.resolution,
        degrees=args.degrees,
        rng=args.seed,
        permutations=args.permutations,
        numerator_weights=cases.weights,
        denominator_weights=controls.weights,
        **arguments.fit_options(args),
    )
    note(args, risk)
    whole_map = not args.pointwise
    share = risk.significant(args.alpha, simultaneous=whole_map)[~np.isnan(risk.log_risk)]
    scope = "over the whole map" if whole_map else "point by point"
    note(args, f"excess on {share.mean():.1%} of the map, at p <= {args.alpha:g} {scope}")
    if pictures:
        with picture(*pictures) as ax:
            risk.plot(ax, alpha=args.alpha, simultaneous=whole_map, limit=args.limit)
    for path in tables:
        write_table(risk.table(simultaneous=whole_map), path)


def _read_window(names: list[str], args: Namespace) -> dict[str, np.ndarray]:
    """Its coordinates go by the samples' names or, if it has neither, by their order."""
    source = read_source(args.window, args)
    keys = [name_key(name) for name in source.names]
    axes = [i for i, key in enumerate(keys) if key not in ("", "ring")]
    if len(axes) != 2 or any(name_key(name) in keys for name in names):
        axes = [source.find(name) for name in names]
    window = {}
    for name, i in zip(names, axes, strict=True):
        window[name], bad = Cells(source.table.column(i), source.decimal_comma).values(
            Reading("number")
        )
        if bad.any():
            place = source.locate(i, int(bad.argmax()))
            raise ValueError(f"{place}, but each vertex needs {listing(names)}")
    if "ring" in keys:
        _, window["ring"] = Cells(source.table.column(source.find("ring"))).labels
    return window
