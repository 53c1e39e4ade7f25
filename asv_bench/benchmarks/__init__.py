"""This is the asv suite. LPDR_SLOW_BENCHMARKS=1 adds the cases that take minutes."""

import os

# Commits share an environment, so a shared Numba cache could serve one the other's code.
if "ASV_COMMIT" in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = os.path.join(
        os.environ["ASV_ENV_DIR"], "numba", os.environ["ASV_COMMIT"]
    )

SLOW = os.environ.get("LPDR_SLOW_BENCHMARKS") == "1"
