"""Solves random problems with known solutions, and scores the solver's verdicts against the true errors.

python benchmarks/generated.py --seed 7 --count 500 --processes 2
python benchmarks/generated.py --families pulse corner    # those whose names hold one of these words
python benchmarks/generated.py --seed 7 --only corner:3   # prints that problem's text, then solves it
"""

from __future__ import annotations

import argparse
import math
import tempfile
import time
import warnings
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from manufactured import KINDS, Draft
from pitfalls import FAMILIES
from pitfalls.sketch import Sketch
from threadpoolctl import threadpool_limits

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning

ALL = KINDS | FAMILIES
TEST_POINTS = 20_000
WRONG = 3  # times the tolerance


@dataclass(frozen=True)
class Score:
    tol: float
    well_posed: bool
    converged: bool
    seconds: float
    message: str
    error: float = math.nan
    estimate: float = math.nan

    @property
    def false(self) -> bool:
        return self.converged and not self.error <= WRONG * self.tol


def draw(family: str, seed: int, number: int) -> Draft | Sketch:
    """A family's problem of that number. It does not depend on which other families there are."""
    return ALL[family](np.random.default_rng([seed, number, zlib.crc32(family.encode())]))


def true_error(problem: Draft | Sketch, solved: solution.Solution) -> float:
    """The measure of `tol`: the largest of the fields' L2 errors, each over the field's standard deviation."""
    points, fields, weights = problem.truth(TEST_POINTS)
    mean = partial(np.average, weights=weights)
    shares = [mean((solved.evaluate(f, **points) - u) ** 2) / mean((u - mean(u)) ** 2) for f, u in fields.items()]
    return math.sqrt(np.max(shares))


def score(problem: Draft | Sketch, tol: float | None = None, max_time: float = 20, method: str = "auto") -> Score:
    tol, start = tol or problem.tol, time.process_time()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for name, content in problem.files.items():
            Path(folder, name).write_text(content)
        try:
            model = compiler.compile_model(problem.text(), folder=folder)
            solved = solution.solve(model, tol=tol, max_time=max_time, method=method, progress=False)
        except Exception as error:  # a crash is a finding, and the other problems still run
            return Score(tol, problem.well_posed, False, time.process_time() - start, repr(error))
    seconds, error = time.process_time() - start, true_error(problem, solved)
    return Score(tol, problem.well_posed, solved.converged, seconds, solved.message, error, solved.error_estimate)


def run(options: argparse.Namespace, family: str, number: int) -> Score:
    problem = draw(family, options.seed, number)
    with threadpool_limits(1 if options.processes > 1 else None):
        s = score(problem, options.tol, options.max_time, options.method)
    numbers = f"tol {s.tol:.0e}  error {s.error:.1e}  estimate {s.estimate:.1e} {s.seconds:5.1f} s"
    verdict = "FALSELY CONVERGED" if s.false else s.message[:200]
    print(f"{f'{family}:{number}':24} {problem.feature:17} {numbers}  {verdict}", flush=True)
    return s


def figures(scores: list[Score]) -> Iterator[str]:
    posed, seconds = [s for s in scores if s.well_posed], [s.seconds for s in scores]
    under = sum(s.converged and s.estimate < s.error / 10 and s.error > s.tol / 100 for s in scores)
    yield f"CPU time: median {np.median(seconds):.2f} s, largest {max(seconds):.1f} s, in all {sum(seconds):.0f} s"
    yield f"estimate over 10 times too low, where the error is above tol/100: {under}"
    converged = sum(s.converged for s in posed)
    yield (
        f"converged: {converged} of {len(posed)} well-posed ({converged / max(len(posed), 1):.1%}); "
        f"falsely converged: {sum(s.false for s in scores)} of {len(scores)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="seed of the generator")
    parser.add_argument("--count", type=int, default=2 * len(ALL), help="number of problems; the families take turns")
    parser.add_argument("--families", nargs="+", metavar="WORD", help=f"smooth, pitfalls, or of: {', '.join(ALL)}")
    parser.add_argument("--method", choices=["auto", "spectral", "network"], default="auto")
    parser.add_argument("--tol", type=float, help="one tolerance for all, instead of a random one for each")
    parser.add_argument("--max-time", type=float, default=20, help="seconds for each problem")
    parser.add_argument("--processes", type=int, default=1, help="problems that are solved side by side")
    parser.add_argument("--only", metavar="FAMILY:N", help="print and solve only that problem")
    options = parser.parse_args()
    groups = {name: "smooth" if name in KINDS else "pitfalls" for name in ALL}
    families = [name for name in ALL if any(word in name or word == groups[name] for word in options.families or [""])]
    if not families:
        parser.error("no family has such a name")
    jobs = [(families[index % len(families)], index // len(families)) for index in range(options.count)]
    if options.only:
        family, _, number = options.only.partition(":")
        jobs = [(family, int(number))]
        print(draw(family, options.seed, int(number)).text())
    with ProcessPoolExecutor(options.processes) as pool:
        scores = list(pool.map(partial(run, options), *zip(*jobs, strict=True)))
    print(*figures(scores), sep="\n")
    raise SystemExit(any(s.false for s in scores))


if __name__ == "__main__":
    main()
