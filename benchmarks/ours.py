"""One solve by symbolic-pinn in a new process, from the file's text to the solution. Prints JSON.

usage: python benchmarks/ours.py CASE LEVEL SEED [METHOD [MAX_TIME]]
"""

import json
import sys

from cases import CASES
from measuring import without_imports

import symbolic_pinn as spn


def measure(name: str, level: float, seed: int, method: str, max_time: float) -> list[tuple[float, float]]:
    """The one point of its curve of error against time."""
    case, compile_file = CASES[name], spn.compile_file
    accuracy = {"tol": level} if case.truth else {}  # the rod's level is not a field's error
    settings = {"seed": seed, "method": method, "max_time": max_time, **accuracy}
    with without_imports() as clock:
        solution = compile_file(case.path).solve(progress=False, **settings)
        seconds = clock()
    if case.truth:
        answer = solution.evaluate("u", **dict(zip(solution.coordinates, case.points.T, strict=True)))
    else:
        answer = solution.unknowns["kappa"].value
    return [(seconds, case.error(answer))]


def main(name: str, level: str, seed: str, method: str = "spectral", max_time: str = "120") -> None:
    print(json.dumps({"curve": measure(name, float(level), int(seed), method, float(max_time))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
