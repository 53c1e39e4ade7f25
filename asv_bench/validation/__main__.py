"""Write docs/validation.md and its pictures."""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from . import (
    derivatives,
    divergence,
    kernel_ratio,
    normality,
    rates,
    regression,
    supremum,
    tails,
    unequal,
)
from .document import write
from .plan import Plan

TOPICS = (
    rates,
    kernel_ratio,
    unequal,
    derivatives,
    supremum,
    tails,
    normality,
    divergence,
    regression,
)
DOCS = Path(__file__).resolve().parents[2] / "docs"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m asv_bench.validation", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="a tiny pass, written to a temporary folder"
    )
    parser.add_argument("--output", type=Path, help="the folder to write to, in place of docs/")
    parser.add_argument(
        "--cache", type=Path, help="a folder that keeps finished replicates for a later run"
    )
    options = parser.parse_args(arguments)
    folder = options.output or (Path(tempfile.mkdtemp()) if options.quick else DOCS)
    plan, sections = Plan(options.quick, options.cache), {}
    for topic in TOPICS:
        name, start = topic.__name__.rpartition(".")[2], time.process_time()
        sections[name] = topic.section(plan)
        print(f"{name}: {time.process_time() - start:.0f} s of CPU", file=sys.stderr)
    print(write(plan, sections, folder))


if __name__ == "__main__":
    main()
