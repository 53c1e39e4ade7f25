"""Runs R's locfit (Debian: r-cran-locfit) as a local logistic classifier."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

_SCRIPT = """
suppressMessages(library(locfit))
read <- function(name) matrix(readBin(name, "double", 1e8), ncol = %(axes)d, byrow = TRUE)
x <- read("x"); y <- read("y"); at <- read("points")
rows <- rbind(x, y); label <- rep(1:0, c(nrow(x), nrow(y)))
fit <- function(span)
  locfit.raw(rows, label, alpha = span, family = "binomial", maxk = 2000, scale = TRUE)
span <- 0.7
if (%(tuned)s) {
  spans <- c(0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1)
  aic <- function(s) tryCatch({d <- fit(s)$dp; 2 * (d["df1"] - d["lk"])}, error = function(e) Inf)
  span <- spans[which.min(sapply(spans, aic))]
}
seconds <- system.time(for (i in 1:%(repeats)d) p <- preplot(fit(span), at, band = "%(band)s"))[3]
writeBin(c(seconds / %(repeats)d, p$fit, if ("%(band)s" == "none") 0 * p$fit else p$se.fit), "out")
"""


def run_locfit(x, y, points, *, tuned=False, errors=False, repeats=1):
    """Returns the seconds of a fit and prediction, then log r and its error at the points."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, rows in ("x", x), ("y", y), ("points", points):
            np.ascontiguousarray(rows, dtype=float).tofile(folder / label)
        settings = {"axes": x.shape[1], "tuned": str(tuned).upper(), "repeats": repeats}
        script = _SCRIPT % (settings | {"band": "local" if errors else "none"})
        (folder / "run.R").write_text(script)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, capture_output=True)
        out = np.fromfile(folder / "out")
    log_odds, error = out[1:].reshape(2, -1)
    return out[0], log_odds - np.log(len(x) / len(y)), error
