"""Measure the estimator's risk, bias and coverage on a problem whose ratio is known."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from ...api import fit, kl_divergence
from ...engine.options import thread_count
from .. import arguments
from ..messages import note, say, shows_progress
from ..tables.writing import check_outputs, picture, write_table


def _sizes(text: str) -> list[tuple[int, ...]]:
    sizes = [tuple(map(arguments.whole, size.split(":"))) for size in arguments.names(text)]
    if any(len(size) > 2 for size in sizes):
        raise ArgumentTypeError(f"each size is N or N:M, not {text!r}")
    return [(size[0], size[-1]) for size in sizes]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("problem", nargs="?", default="wave1", help="such as shift2 or cusp1 (default: wave1)")
    add("--list", action="store_true", help="print the problems' names and stop")
    add("--sizes", type=_sizes, default="500,2000,8000", metavar="N,N:M", help="(%(default)s)")
    add("--replicates", type=arguments.whole, default=50, metavar="N", help="(default: 50)")
    add("--seed", type=arguments.whole, default=0, help="(default: 0)")
    add(
        "--at",
        type=arguments.numbers,
        action="append",
        metavar="X,Y",
        help="a point to study; repeatable (default: the problem's own)",
    )
    add("--losses", type=arguments.names, help="of ise, iae, hellinger and sup (default: ise)")
    add("--nodes", type=arguments.whole, default=1024, help="to score losses on (default: 1024)")
    add("--kl", action="store_true", help="study the KL divergence instead of r")
    add("--checkpoint", metavar="FILE", help="keep finished replicates here, and resume from it")
    add("--plot", metavar="FILE", help="also draw risk against size: .png, .svg or .pdf")
    arguments.add_level(parser)
    arguments.add_output(parser)
    arguments.add_scheduler(parser)
    arguments.add_fit(parser)


def run(args: Namespace) -> None:
    # Imported here, since SciPy's statistics would slow the start of every other subcommand.
    from ... import study

    if args.list:
        return print("\n".join(study.PROBLEMS))
    problem = study.get_problem(args.problem)
    if args.kl and (args.at or args.losses):
        raise ValueError("--at and --losses are about r, so they cannot be used with --kl")
    if args.plot and len(args.sizes) < 2:
        raise ValueError("--plot draws a rate, which needs at least two --sizes")
    targets: dict[str, Any] = {"truth": problem.kl} if args.kl else _targets(problem, args)
    # Replicates, not windows, are what is shared among the cores.
    options = arguments.given_fit_options(args) | {"workers": 1}
    estimator: Callable[..., Any] = kl_divergence if args.kl else fit
    check_outputs([], tables=[args.output], pictures=[args.plot], checkpoints=[args.checkpoint])
    with _backend(args):
        result = study.run(
            partial(estimator, **options),
            problem,
            sizes=args.sizes,
            replicates=args.replicates,
            confidence_level=args.level,
            rng=args.seed,
            workers=-1 if args.scheduler else thread_count(args.workers),
            checkpoint=args.checkpoint,
            progress=shows_progress(args),
            **targets,
        )
    rows = result.table()
    write_table({name: [row[name] for row in rows] for name in rows[0]}, args.output)
    _note_rates(result, args)
    if args.plot:
        with picture(args.plot) as ax:
            study.plot_rate(result, result.targets[-1], ax=ax)


def _targets(problem: Any, args: Namespace) -> dict[str, Any]:
    points = args.at or [problem.point]
    if problem.d == 1:
        points = [[value] for point in points for value in point]
    if any(len(point) != problem.d for point in points):
        raise ValueError(f"each --at needs {problem.d} values for the problem {args.problem}")
    return {"points": points, "losses": args.losses or ["ise"], "nodes": args.nodes}


def _backend(args: Namespace) -> AbstractContextManager[Any]:
    if not args.scheduler:
        return nullcontext()
    from ..cluster import joblib_on_cluster

    return joblib_on_cluster(args)


def _note_rates(result: Any, args: Namespace) -> None:
    for target in result.targets if len(result.sizes) > 1 else ():
        try:
            rate = result.rate(target)
        except ValueError as error:
            say("warning", f"no rate for {target}: {error}")
        else:
            exponent = f"{rate.exponent:.2f} +- {rate.standard_error:.2f}"
            note(args, f"{target}: risk falls as n^-a, with a = {exponent}")
