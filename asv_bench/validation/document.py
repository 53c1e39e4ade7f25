"""Put the sections together, and write the page and its pictures."""

import io
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from . import misses
from .page import TOLERANCE, Section, paragraph, span
from .plan import Plan

PICTURES = Path("images", "validation")


def _save(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=80, format="png")
    # A palette makes the file a third of the size.
    Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path)


def _introduction(plan: Plan, total: int, missed: int) -> list[str]:
    return [
        "# Validation against the theory",
        paragraph(f"""
            This page sets simulations of `lp.fit(x, y, degree=, bandwidth=)` beside the results of
            Holzmann and Meister, *Local polynomial density ratio estimation* (arXiv:2609.38412).
            Of {total} exponents of simulated risks,
            {total - missed} are within {TOLERANCE} of the theory.
            The other {missed} are in bold, and [the last section](#where-an-exponent-misses) looks
            into them. Automatic tuning is not measured here."""),
        "```sh\npython -m asv_bench.validation   # from a checkout, with the study extra\n```",
        paragraph("""
            That rewrites this page and its pictures.
            `--quick` makes a tiny pass into a temporary folder, and `--cache FOLDER` keeps finished
            replicates for a later run. Seeds are fixed."""),
        paragraph(f"""
            The ratio r = f/g has Hölder smoothness b in d dimensions, and an exponent is the a in
            risk ~ n^-a. Unless a section says otherwise, n = m runs from {span(plan.sizes)}, the
            kernel is Epanechnikov's, the degree is ceil(b) - 1, and h = n^(-1/(2b + d)): the
            constant is 1 for every problem, never tuned. Each ± is one Monte Carlo standard error,
            which for an exponent includes any excess scatter about its line. In
            pictures of rates, dots are measured, bars are two errors, and each line has the
            theory's slope."""),
    ]


def write(plan: Plan, sections: Mapping[str, Section], folder: Path) -> Path:
    (folder / PICTURES).mkdir(parents=True, exist_ok=True)
    cells = [cell for section in sections.values() for cell in section.exponents]
    blocks = _introduction(plan, len(cells), sum(cell.misses for cell in cells))
    for name, section in sections.items():
        picture = PICTURES / f"{name}.png"
        if plan.quick:  # laying out is most of a picture's cost
            section.figure.set_layout_engine("none")
        _save(section.figure, folder / picture)
        image = f"![{section.title}]({picture.as_posix()})"
        blocks += [f"## {section.title}", *section.blocks, image]
    blocks += ["## Where an exponent misses", *misses.blocks(cells)]
    page = folder / "validation.md"
    page.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return page
