"""Solves random problems with known solutions, and scores the solver's verdicts against the true errors.

python benchmarks/generated.py --seed 7
python benchmarks/generated.py --seed 7 --only 12    # prints that problem's text, then solves it
"""

from __future__ import annotations

import argparse
import math
import time
import warnings
from dataclasses import dataclass

import numpy as np
from manufactured import Draft, generate

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning, Error

TEST_POINTS = 20_000


@dataclass(frozen=True)
class Score:
    verdict: str
    seconds: float
    error: float = math.nan
    estimate: float = math.nan


def score(draft: Draft, tol: float, max_time: float) -> Score:
    start = time.process_time()
    try:
        solved = solution.solve(compiler.compile_model(draft.text()), tol=tol, max_time=max_time, progress=False)
    except Error as error:
        return Score(type(error).__name__, time.process_time() - start)
    seconds = time.process_time() - start
    points, fields = draft.truth(TEST_POINTS)
    worst = max(
        np.sqrt(np.mean((solved.evaluate(name, **points) - exact) ** 2)) / exact.std() for name, exact in fields.items()
    )
    return Score("converged" if solved.converged else "not converged", seconds, worst, solved.error_estimate)


def figures(scores: list[Score], tol: float) -> str:
    converged = [s for s in scores if s.verdict == "converged"]
    wrong = sum(not s.error <= 3 * tol for s in converged)
    close = sum(s.error / 10 <= s.estimate <= 10 * s.error for s in scores)
    under = sum(s.estimate < s.error / 10 for s in scores)
    over = sum(s.estimate > 10 * s.error for s in scores)
    return (
        f"converged: {len(converged)} of {len(scores)} ({len(converged) / len(scores):.0%})\n"
        f"converged with a true error above 3 tol: {wrong}\n"
        f"estimate within 10x of the true error: {close / len(scores):.0%} ({under} too low, {over} too high)\n"
        f"median CPU time: {np.median([s.seconds for s in scores]):.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="seed of the generator")
    parser.add_argument("--count", type=int, default=80, help="number of problems")
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--max-time", type=float, default=20, help="seconds for each problem")
    parser.add_argument("--only", type=int, metavar="N", help="print and solve only problem N")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    scores = []
    for index in range(options.count) if options.only is None else [options.only]:
        kind, draft = generate(options.seed, index)
        if options.only is not None:
            print(draft.text())
        s = score(draft, options.tol, options.max_time)
        scores.append(s)
        line = f"{index:3} {kind:19} {draft.feature:12} {s.verdict:14} {s.seconds:5.1f} s"
        print(f"{line}  error {s.error:.1e}  estimate {s.estimate:.1e}", flush=True)
    print(figures(scores, options.tol))


if __name__ == "__main__":
    main()
