"""A logistic classifier over a sentence's cues and, where there is one, its embedding."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Embed = Callable[[Sequence[str]], NDArray[np.float32]]

WEIGHTS = Path(__file__).with_name("weights")


@dataclass(frozen=True, slots=True)
class Probe:
    """Its weights are written by `python -m bench.protection_train`."""

    bias: float
    cues: Mapping[str, float]
    meaning: NDArray[np.float32]

    @classmethod
    def load(cls, name: str) -> "Probe":
        weights = json.loads((WEIGHTS / f"{name}.json").read_bytes())
        return cls(weights["bias"], weights["cues"], np.array(weights["meaning"], np.float32))

    def log_odds(self, cues: Iterable[str], vector: NDArray[np.float32] | None = None) -> float:
        by_cues = self.bias + sum(self.cues.get(cue, 0.0) for cue in cues)
        return by_cues if vector is None else by_cues + float(vector @ self.meaning)
