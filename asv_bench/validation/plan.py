"""Says how much to simulate, and where to keep finished replicates."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lpdr_fast import study

DIMENSIONS = (1, 2)
NODES = 1024


@dataclass(frozen=True)
class Plan:
    quick: bool = False
    cache: Path | None = None

    @property
    def sizes(self) -> tuple[int, ...]:
        return (400, 1600) if self.quick else (1000, 4000, 16_000, 64_000)

    @property
    def smoothness(self) -> tuple[float, ...]:
        return (1.5,) if self.quick else (0.5, 1.5, 2.5)

    def replicates(self, full: int) -> int:
        return max(3, full // 200) if self.quick else full

    def run(
        self,
        name: str,
        estimator: Callable[..., Any],
        problem: study.Problem | study.Regression,
        *,
        replicates: int,
        **options: Any,
    ) -> study.Study:
        checkpoint = None
        if self.cache is not None:
            self.cache.mkdir(parents=True, exist_ok=True)
            checkpoint = self.cache / (re.sub(r"[^\w.]+", "-", name) + ".jsonl")
        return study.run(
            estimator,
            problem,
            replicates=self.replicates(replicates),
            # Estimators of one problem see the same data, and other problems independent data.
            rng=zlib.crc32(repr(problem).encode()),
            checkpoint=checkpoint,
            **({"sizes": self.sizes} | options),
        )
