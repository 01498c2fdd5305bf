"""What the peers' scripts share: their arguments, their clock, and conditions built into the network."""

import argparse
import json
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from cases import CASES, Case

_SPACING = 1.015  # a field's error is measured each time that the clock has grown by this factor


class Race:
    """One training run. The clock stands still while the error is measured."""

    def __init__(self) -> None:
        parser = argparse.ArgumentParser(description="Trains one peer, and prints its error against time as JSON.")
        parser.add_argument("case", choices=CASES)
        parser.add_argument("cap", type=float, help="seconds of training at most, after the first step")
        parser.add_argument("seed", type=int)
        options = parser.parse_args()
        self.name, self.cap, self.seed = options.case, options.cap, options.seed
        self.case = CASES[self.name]
        self.curve: list[tuple[float, float]] = []
        self.over = False
        self._spent = self._resumed = 0.0

    def start(self) -> None:
        self._resumed = time.perf_counter()

    def lap(self, answer: Callable[[], Any]) -> bool:
        """Call after each step, with a function that gives the answer so far. True once the run is over."""
        self._spent += time.perf_counter() - self._resumed
        if not self.curve or self.case.truth is None or self._spent > _SPACING * self.curve[-1][0]:
            self.curve.append((self._spent, self.case.error(answer())))
        seconds, error = self.curve[-1]
        self.over = self.over or seconds - self.curve[0][0] > self.cap or error < min(self.case.levels)
        self.start()
        return self.over

    def finish(self, compiles: bool) -> None:
        """All of the first step counts as compilation."""
        print(json.dumps({"curve": self.curve, "compilation": self.curve[0][0] if compiles else 0.0}))


def centred(case: Case, points: Any, reach: float) -> Any:
    """Points mapped from the case's box onto [-reach, reach]."""
    low, high = np.array(case.low), np.array(case.high)
    return (points - (low + high) / 2) * (2 * reach / (high - low))


def conditioned(name: str, xp: ModuleType, free: Any, x: Any, other: Any) -> Any:
    """A field that meets the case's conditions whatever `free` is. `other` is t or y, and `xp` the array library."""
    if name == "helmholtz":
        return free * (1 - x**2) * (1 - other**2)
    if name == "burgers":
        return free * other * (1 - x**2) - xp.sin(np.pi * x)
    return free * other * x * (1 - x) + xp.sin(np.pi * x)
