"""Compares raking with R's survey, for agreement on its `api` data and for time on many rows.

python -m asv_bench.compare.margins [--rows 1000000]. It needs Debian's r-cran-survey.
"""

import subprocess
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd

import lpdr_fast as lp

from ..benchmarks.margins import survey_of

_API = """
suppressMessages(library(survey)); data(api)
types <- data.frame(stype = c("E", "H", "M"), Freq = c(4421, 755, 1018))
wide <- data.frame(sch.wide = c("No", "Yes"), Freq = c(1072, 5122))
d <- svydesign(id = ~%(clusters)s, weights = ~pw, data = %(name)s); rows <- d$variables
fits <- list(
  rake = rake(d, list(~stype, ~sch.wide), list(types, wide), list(maxit = 200, epsilon = 1e-12)),
  calibrate = calibrate(d, ~stype + sch.wide + api99, c(6194, 755, 1018, 5122, 3914069),
                        calfun = "raking", epsilon = 1e-12))
for (call in names(fits)) {
  rows[[call]] <- weights(fits[[call]])
  rows[[paste0(call, "_error")]] <- c(SE(svymean(~api00, fits[[call]])))
}
write.csv(rows, "out.csv")
"""
_TIMES = """
suppressMessages(library(survey))
rows <- read.csv("rows.csv", stringsAsFactors = TRUE); totals <- read.csv("totals.csv")
d <- svydesign(id = ~1, weights = ~design, data = rows); columns <- unique(totals$column)
tables <- lapply(columns, function(own) setNames(totals[totals$column == own, -1], c(own, "Freq")))
later <- unlist(lapply(tables, function(own) own$Freq[-1]))
seconds <- function(work) sum(system.time(work)[1:2])
raking <- seconds(fit <- rake(d, lapply(columns, reformulate), tables))
population <- unname(c(sum(tables[[1]]$Freq), later))
solving <- seconds(fit <- calibrate(d, reformulate(columns), population, calfun = "raking"))
write.csv(data.frame(rake = raking, calibrate = solving, mean = seconds(svymean(~outcome, fit))),
          "out.csv")
"""
_SCHOOLS = {"stype": {"E": 4421, "H": 755, "M": 1018}, "sch.wide": {"No": 1072, "Yes": 5122}}


def _run(script: str, **tables: pd.DataFrame) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, table in tables.items():
            table.to_csv(folder / f"{title}.csv", index=False)
        (folder / "run.R").write_text(script)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, capture_output=True)
        return pd.read_csv(folder / "out.csv", index_col=0)


def agreement() -> None:
    for name, clusters in ("apiclus1", "dnum"), ("apistrat", None), ("apiclus2", "dnum"):
        rows = _run(_API % {"name": name, "clusters": clusters or 1})
        design = {"denominator_weights": "pw", "denominator_clusters": clusters}
        for call, more in ("rake", {}), ("calibrate", {"api99": 3_914_069 / 6194}):
            fit = lp.fit_margins(_SCHOOLS | more, rows, **design)
            weights, mean = fit.weights() * rows.pw * 6194 / rows.pw.sum(), fit.mean("api00")
            print(
                f"{name} {call:9}: weights within {np.abs(weights / rows[call] - 1).max():.0e}; "
                f"mean {mean.value:.8f}, standard error {mean.standard_error:.8f} "
                f"(survey: {rows[f'{call}_error'].iloc[0]:.8f})"
            )


def speed(count: int) -> None:
    margins, rows = survey_of(count)
    lines = [(name, *cell) for name, own in margins.items() for cell in own.items()]
    theirs = _run(_TIMES, rows=rows, totals=pd.DataFrame(lines, columns=["column", "level", "n"]))
    began = time.process_time()
    fit = lp.fit_margins(margins, rows, denominator_weights="design")
    fitted = time.process_time()
    fit.mean("outcome")
    print(f"CPU seconds: fit_margins {fitted - began:.2f}, mean {time.process_time() - fitted:.2f}")
    print("survey:", theirs.iloc[0].round(2).to_dict())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    count = parser.parse_args().rows
    agreement()
    speed(count)


if __name__ == "__main__":
    main()
