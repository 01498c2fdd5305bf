"""One solve by symbolic-pinn in a new process, from the file's text to the solution. Prints JSON.

usage: python benchmarks/ours.py CASE LEVEL SEED [METHOD [MAX_TIME]]
"""

import json
import sys

from cases import CASES
from measuring import without_imports

import symbolic_pinn as spn


def main(name: str, level: str, seed: str, method: str = "spectral", max_time: str = "120") -> None:
    case, compile_file = CASES[name], spn.compile_file
    accuracy = {"tol": float(level)} if case.truth else {}  # the rod's level is not a field's error
    settings = {"seed": int(seed), "method": method, "max_time": float(max_time), **accuracy}
    with without_imports() as clock:
        solution = compile_file(case.path).solve(progress=False, **settings)
        seconds = clock()
    if case.truth:
        answer = solution.evaluate("u", **dict(zip(solution.coordinates, case.points.T, strict=True)))
    else:
        answer = solution.unknowns["kappa"].value
    print(json.dumps({"curve": [(seconds, case.error(answer))]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
