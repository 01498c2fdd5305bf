"""Runs one peer on one problem, in the peer's own Python, and prints JSON: `python run.py burgers pypde`.

With no peer, it only computes the problem's reference.
"""

import importlib
import json
import logging
import sys
import time
import warnings

import common

IMPORTS = {  # before the clock starts
    "scipy": ["scipy.integrate", "scipy.sparse.linalg", "scipy.optimize", "scipy.fft"],
    "pypde": ["pde", "numba"],
    "dedalus": ["dedalus.public"],
    "ngsolve": ["ngsolve", "netgen.occ", "ngsolve.solvers", "ngsolve.meshes", "scipy.optimize"],
    "casadi": ["casadi"],
    "lmfit": ["lmfit", "scipy.integrate"],
}


def main(name: str, peer: str = "") -> None:
    warnings.simplefilter("ignore")
    problem = importlib.import_module(name)
    problem.reference()
    if not peer:
        return
    for module in IMPORTS[peer]:
        importlib.import_module(module)
    logging.disable(logging.WARNING)
    began = time.process_time()
    read = getattr(problem, f"with_{peer}")()
    seconds = time.process_time() - began
    stepping = common.pypde_solve.stepping or None
    print(json.dumps({"seconds": seconds, "stepping": stepping, "error": common.error_of(problem, read())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
