"""Checks `risk_map` against what is known of two published maps, whose data come with R's sparr.

Run as `python -m asv_bench.compare.known_maps`. The exit status is 1 if a check fails. The data are
primary biliary cirrhosis in north-east England (Prince et al. 2001), and cancers of the larynx and
lung around Chorley (Diggle 1990). Both are in km.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lpdr_fast as lp

NEWCASTLE = 426.6, 567.7
EXPORT = """
data(pbc, package = "sparr")
data(chorley, package = "spatstat.data")
for (name in c("pbc", "chorley")) with(get(name), {
    write.csv(data.frame(x, y, marks), paste0(name, ".csv"), row.names = FALSE)
    write.csv(window$bdry[[1]][c("x", "y")], paste0(name, "_window.csv"), row.names = FALSE)
})
"""


def read(folder: str, name: str, case: str) -> tuple[pd.DataFrame, ...]:
    rows = pd.read_csv(Path(folder, f"{name}.csv"))
    is_case = rows.pop("marks") == case
    return rows[is_case], rows[~is_case], pd.read_csv(Path(folder, f"{name}_window.csv"))


def excess_checks(risk: lp.RiskMap) -> dict[str, bool]:
    distance = np.hypot(risk.x - NEWCASTLE[0], risk.y[:, None] - NEWCASTLE[1])
    cell = distance.argmin()
    return {
        "log risk in Newcastle is 0.3 to 1.5": 0.3 < risk.log_risk.flat[cell] < 1.5,
        "it is significant at 1%": risk.significant(0.01).flat[cell],
        "nothing beyond 20 km is significant": not (risk.significant() & (distance >= 20)).any(),
        "log risk stays within 5": np.nanmax(np.abs(risk.log_risk)) < 5,
    }


def main() -> int:
    if not shutil.which("Rscript"):
        sys.exit("these checks need R and sparr (Debian: r-cran-sparr)")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "export.R").write_text(EXPORT)
        subprocess.run(["Rscript", "export.R"], cwd=folder, check=True)
        *pbc, region = read(folder, "pbc", "case")
        *cancers, chorley = read(folder, "chorley", "larynx")
    flat = lp.risk_map(*cancers, window=chorley)
    found = {
        "cirrhosis": excess_checks(lp.risk_map(*pbc, window=region)),
        "cirrhosis, with no window": excess_checks(lp.risk_map(*pbc)),
        "larynx": {
            "nothing is significant over the whole map": not flat.significant().any(),
            "under 5% of cells are, pointwise": np.mean(flat.table()["p_value"] <= 0.05) < 0.05,
        },
    }
    for name, checks in found.items():
        for claim, holds in checks.items():
            print(f"{'ok' if holds else 'FAILED':6} {name}: {claim}")
    return int(not all(all(checks.values()) for checks in found.values()))


if __name__ == "__main__":
    sys.exit(main())
