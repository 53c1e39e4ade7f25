"""Measure the estimator's risk, bias and coverage on simulated samples with a known ratio."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from ...api import fit, kl_divergence
from ...engine.options import thread_count
from .. import arguments
from ..messages import note, say, shows_progress
from ..tables.outputs import check_outputs
from ..tables.writing import picture, write_records


def _sizes(text: str) -> list[tuple[int, ...]]:
    sizes = [tuple(map(arguments.whole_number, size.split(":"))) for size in arguments.names(text)]
    if any(len(size) > 2 for size in sizes):
        raise ArgumentTypeError(f"each size is N or N:M, not {text!r}")
    return [(size[0], size[-1]) for size in sizes]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "problem",
        nargs="?",
        default="wave1",
        help="the problem to simulate, such as shift2 or cusp1 (default: wave1)",
    )
    add("--list", action="store_true", help="print the problems' names and stop")
    add(
        "--sizes",
        type=_sizes,
        default="500,2000,8000",
        metavar="N,N:M",
        help="the sample sizes, each N or, for unequal samples, N:M (default: %(default)s)",
    )
    add(
        "--replicates",
        type=arguments.whole_number,
        default=50,
        metavar="N",
        help="how many pairs of samples to draw at each size (default: 50)",
    )
    add("--seed", type=arguments.whole_number, default=0, help="the random seed (default: 0)")
    add(
        "--at",
        type=arguments.numbers,
        action="append",
        metavar="X,Y",
        help="measure the error at this point; may be repeated (default: the problem's point of "
        "interest)",
    )
    add(
        "--losses",
        type=arguments.names,
        metavar="A,B",
        help="the overall losses to measure: ise (integrated squared error), iae (integrated "
        "absolute error), hellinger or sup (largest error) (default: ise)",
    )
    add(
        "--nodes",
        type=arguments.whole_number,
        default=1024,
        metavar="N",
        help="the number of points over which those losses are taken (default: 1024)",
    )
    add("--kl", action="store_true", help="study the KL divergence instead of r")
    add(
        "--checkpoint",
        metavar="FILE",
        help="save replicates to this file as they finish, and resume from it",
    )
    arguments.add_plot(parser, "risk against sample size")
    arguments.add_level(parser)
    arguments.add_output(parser)
    arguments.add_scheduler(parser)
    arguments.add_fit(parser)


def run(args: Namespace) -> None:
    # The kit imports scipy.stats, which would slow the start of every other subcommand.
    from ... import study

    if args.list:
        return print("\n".join(study.PROBLEMS))
    problem = study.get_problem(args.problem)
    if args.kl and (args.at or args.losses):
        raise ValueError("--at and --losses are about r, so they cannot be used with --kl")
    if args.plot and len(args.sizes) < 2:
        raise ValueError("--plot draws a rate, which needs at least two --sizes")
    targets: dict[str, Any] = {"truth": problem.kl} if args.kl else _targets(problem, args)
    # The cores share out the replicates, so each fit gets one thread.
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
    write_records(result.table(), args.output)
    _note_rates(result, args)
    if args.plot:
        with picture(args.plot) as ax:
            study.plot_rate(result, result.targets[-1], ax=ax)


def _targets(problem: Any, args: Namespace) -> dict[str, Any]:
    """Returns the keywords of `study.run` that say which points and losses to measure."""
    points = args.at or [problem.point]
    if problem.d == 1:
        points = [[value] for point in points for value in point]
    if any(len(point) != problem.d for point in points):
        raise ValueError(f"each --at needs {problem.d} values for the problem {args.problem}")
    return {"points": points, "losses": args.losses or ["ise"], "nodes": args.nodes}


def _backend(args: Namespace) -> AbstractContextManager[Any]:
    if not args.scheduler:
        return nullcontext()
    from ..scheduler import joblib_on_dask

    return joblib_on_dask(args)


def _note_rates(result: Any, args: Namespace) -> None:
    if len(result.sizes) < 2:
        return
    for target in result.targets:
        try:
            rate = result.rate(target)
        except ValueError as error:
            say("warning", f"no rate for {target}: {error}")
        else:
            exponent = f"{rate.exponent:.2f} +- {rate.standard_error:.2f}"
            note(args, f"{target}: risk falls as n^-a, with a = {exponent}")
