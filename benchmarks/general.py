"""The spectral solver beside hand-tuned general solvers, and its growth with a problem's size. Prints two tables.

python benchmarks/general.py --dedalus DEDALUS_PYTHON --docs
python benchmarks/general.py burgers fields     # some rows

Each time is CPU seconds on one thread, in a new process, without imports. Ours runs from the text to the solution,
error estimate included. The peers get a resolution that was picked by hand. The first run installs those from PyPI,
and computes the references. Dedalus is run only if it is given; conda-forge has it.
"""

import argparse
import importlib
import json
import math
import re
import sys
import time
from pathlib import Path

from breadth import chain
from cases import ROOT
from environments import interpreter
from measuring import machine, output_of, result_of, without_imports
from publishing import duration, publish, table

from symbolic_pinn import compiler, solution

FOLDER = Path(__file__).resolve().parent / "peers" / "general"
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NGS", "NUMBA")}
MAX_TIME = 60
PEERS = {"ngsolve": "NGSolve", "scipy": "SciPy", "casadi": "CasADi", "lmfit": "lmfit"}
PEERS |= {"pypde": "py-pde", "dedalus": "Dedalus"}
PROBLEMS = {
    "burgers": ("Burgers", 1e-4),
    "allen_cahn": ("Allen-Cahn", 1e-3),
    "kuramoto": ("Kuramoto-Sivashinsky", 1e-3),
    "gray_scott": ("Gray-Scott", 1e-2),
    "quench_2d": ("2-D heat, cold walls", 1e-3),
    "quench_3d": ("3-D heat, cold walls", 1e-3),
    "l_shape": ("Poisson on an L", 1e-4),
    "cavity": ("driven cavity", 1e-3),
    "cylinder_flow": ("flow past a cylinder", 1e-3),
    "cantilever_2d": ("2-D cantilever", 1e-3),
    "cantilever": ("3-D cantilever", 1e-3),
    "robertson": ("Robertson's kinetics", 1e-6),
    "chain_20": ("a chain of 20 reactions", 1e-6),
    "heated_bar": ("fit of a bar's two constants", 1e-4),
    "fit_ode": ("fit of five rates", 1e-4),
    "fit_plate": ("fit of a plate's diffusivity", 1e-4),
}
HEADLINE = ["burgers", "gray_scott", "quench_2d", "quench_3d", "cantilever", "cylinder_flow", "fit_plate"]


def swinging_disk(periods: int) -> str:
    return f"""
        (x, y) in disk((0, 0), 1)
        t in [0, {periods}]
        u_t = 0.1*laplace(u) + exp(x)*sin(2*pi*t)
        u = 0 at t = 0
        dn(u) + u = 0 on boundary
    """


def species(count: int) -> str:
    """The chain of species, on a plate with a hole."""
    plate = "(x, y) in box((0, 0), (1, 1)) - disk((0.6, 0.3), 0.15)"
    return re.sub(r"(c\d+)_xx", r"laplace(\1)", chain(count).replace("x in [0, 1]", plate))


def perforated(holes: int) -> str:
    disks = "".join(f" - disk(({index + 0.5}, {0.45 + 0.1 * (index % 2)}), 0.2)" for index in range(holes))
    return f"(x, y) in box((0, 0), ({holes}, 1)){disks}\n-laplace(u) = 1\nu = 0 on boundary"


GROWTH = {
    "span": ("heat in a disk to 1e-4 (periods of its source)", 2, swinging_disk, 1e-4),
    "fields": ("reaction and diffusion to 1e-4 (fields)", 2, chain, 1e-4),
    "species": ("the same on a plate with a hole, to 1e-3 (fields)", 2, species, 1e-3),
    "holes": ("Poisson in a perforated strip to 1e-3 (holes)", 2, perforated, 1e-3),
}


def measure(name: str, size: int) -> None:
    if name in GROWTH:
        text, tol = GROWTH[name][2](size), GROWTH[name][3]
    else:
        text, tol = (FOLDER / f"{name}.pde").read_text(encoding="utf-8"), PROBLEMS[name][1]
    with without_imports(time.process_time) as clock:
        solved = solution.solve(compiler.compile_model(text, folder=FOLDER), tol=tol, max_time=MAX_TIME, progress=False)
        found = {"seconds": clock(), "converged": solved.converged}
    if name in PROBLEMS:
        sys.path.insert(0, str(FOLDER))
        common, problem = importlib.import_module("common"), importlib.import_module(name)
        points, truth = problem.reference()
        values = {key: solved.evaluate(key, **points) if points else solved.unknowns[key].value for key in truth}
        found["error"] = common.error_of(problem, values)
    print(json.dumps(found))


def timed(*command: object) -> dict:
    try:
        return result_of(command, ONE_THREAD)
    except SystemExit as failure:  # one failure must not hide the other rows
        print(failure, file=sys.stderr)
        return {"seconds": math.inf}


def cell(run: dict | None) -> str:
    if run is None or run["seconds"] == math.inf:
        return "failed" if run else ""
    notes = [f"error {run['error']:.0e}"] if "error" in run else []
    notes += [f"steps {duration(run['stepping'])}"] if run.get("stepping") else []
    notes += [] if run.get("converged", True) else ["not converged"]
    return duration(run["seconds"]) + f" ({', '.join(notes)})" * bool(notes)


def race(name: str, pythons: dict[str, object]) -> list[str]:
    output_of([pythons["ngsolve"], FOLDER / "run.py", name])
    source = (FOLDER / f"{name}.py").read_text(encoding="utf-8")
    runs = {
        peer: timed(python, FOLDER / "run.py", name, peer)
        for peer, python in pythons.items()
        if f"def with_{peer}(" in source
    }
    ours, (title, tol) = timed(sys.executable, __file__, name, "--size", 1), PROBLEMS[name]
    best = min(runs, key=lambda peer: runs[peer]["seconds"])
    ratio = f"{ours['seconds'] / runs[best]['seconds']:.1f}×" if ours.get("converged") else ""
    row = [title, f"{tol:.0e}", cell(ours), f"{PEERS[best]}, {cell(runs[best])}", ratio]
    print(*row, sep=" | ", file=sys.stderr)
    return [*row, cell(runs.get("pypde")), cell(runs.get("dedalus"))]


def headline(rows: dict[str, list[str]]) -> str:
    """Some of the race's rows, without the notes in brackets."""
    header = ["problem", "our spectral solver", "fastest hand-tuned solver", "our time over its"]
    return table(
        header, ([rows[name][i].partition(" (")[0] for i in (0, 2, 3, 4)] for name in HEADLINE if name in rows)
    )


def growth(name: str) -> list[str]:
    title, size = GROWTH[name][:2]
    small, large = (timed(sys.executable, __file__, name, "--size", each) for each in (size, 10 * size))
    ratio = f"{large['seconds'] / small['seconds']:.1f}×" if small.get("converged") and large.get("converged") else ""
    return [title, str(size), cell(small), str(10 * size), cell(large), ratio]


def main() -> None:
    names = [*PROBLEMS, *GROWTH]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", default=names, metavar="ROW", help=f"any of {', '.join(names)}")
    parser.add_argument("--python", help="a Python that has ngsolve, casadi, lmfit, scipy and py-pde already")
    parser.add_argument("--dedalus", help="a Python that has Dedalus 3")
    parser.add_argument(
        "--without", action="append", default=[], choices=["pypde", "casadi"], help="a peer to leave out"
    )
    parser.add_argument("--size", type=int, help="measure our solver on the first row here, at this size; prints JSON")
    parser.add_argument("--docs", action="store_true", help="write the tables into the manual too")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    if options.size:
        return measure(options.rows[0], options.size)
    compiler.compile_model(chain(1))  # the first use on a machine builds the parser's tables
    tables = []
    if raced := [name for name in options.rows if name in PROBLEMS]:
        pythons = dict.fromkeys(PEERS, options.python or interpreter("general")) | {"dedalus": options.dedalus}
        pythons = {peer: python for peer, python in pythons.items() if python and peer not in options.without}
        header = ["problem", "tol", "symbolic-pinn", "fastest peer", "our time over its", "py-pde", "Dedalus"]
        rows = {name: race(name, pythons) for name in raced}
        tables.append(table(header, rows.values()))
        if options.docs:
            publish("general headline", headline(rows), ROOT / "README.md")
    if grown := [name for name in options.rows if name in GROWTH]:
        tables.append(table(["problem", "size", "time", "10× size", "time", "growth in time"], map(growth, grown)))
    text = "\n\n".join([*tables, machine()])
    print(text)
    if options.docs:
        publish("general", text)


if __name__ == "__main__":
    main()
