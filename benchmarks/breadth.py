"""Each feature at a usual size and at ten times that, with time and peak memory. Prints a Markdown table.

Every measurement has a process of its own. Imports are not timed, and memory is the whole process's peak.
"""

import argparse
import contextlib
import json
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cases import CASES, decaying_mode
from measuring import machine, result_of, without_imports
from publishing import duration, publish, table

import symbolic_pinn as spn
from symbolic_pinn import compiler, data
from symbolic_pinn.cli.main import main as command_line
from symbolic_pinn.solution import Solution, solve

Work = Callable[[], object]
MAX_TIME = 60


def chain(count: int) -> str:
    """Species that diffuse, each turning into the next at a rate that saturates."""
    lines = ["x in [0, 1]", "t in [0, 1]", "field " + ", ".join(f"c{i}" for i in range(count))]
    for i in range(count):
        inflow = f"c{i - 1}/(1 + c{i - 1})" if i else "0"
        lines.append(f"c{i}_t = {0.05 + 0.002 * i:g}*c{i}_xx + {inflow} - c{i}/(1 + c{i})")
        lines += [f"c{i} = 1 + cos(pi*x)/{i + 2} at t = 0", f"dn(c{i}) = 0 on boundary"]
    return "\n".join(lines)


def cube(seconds: int) -> str:
    """A cube with a source that swings once a second."""
    return f"""
        (x, y, z) in box((0, 0, 0), (1, 1, 1))
        t in [0, {seconds}]
        u_t = 0.1*laplace(u) + sin(pi*x)*sin(pi*y)*sin(pi*z)*sin(2*pi*t)
        u = 0 at t = 0
        u = 0 on boundary
    """


def solved(text: str, tol: float = 1e-4) -> Solution:
    solution = solve(compiler.compile_model(text), tol=tol, max_time=MAX_TIME, progress=False)
    if not solution.converged:
        raise SystemExit(solution.message)
    return solution


def heat() -> Solution:
    return solved(CASES["heat"].path.read_text())


def write_readings(rows: int) -> Path:
    rng, path = np.random.default_rng(0), Path("readings.csv").resolve()
    x, t = rng.random((2, rows))
    columns = np.column_stack([x, t, decaying_mode(x, t) + 0.01 * rng.standard_normal(rows)])
    np.savetxt(path, columns, fmt="%.6f", delimiter=",", header="x,t,u", comments="")
    return path


# Each job prepares its input, off the clock, and returns the work to time.


def compiling(count: int) -> Work:
    return lambda: compiler.compile_model(chain(count))


def solving_a_system(count: int) -> Work:
    return lambda: solved(chain(count))


def evaluating(count: int) -> Work:
    solution, (x, t) = heat(), np.random.default_rng(0).random((2, count))
    return lambda: solution.evaluate("(u, u_x, u_t, u_xx)", x=x, t=t)


def exporting(count: int) -> Work:
    heat().save("heat.safetensors")
    words = ["eval", "heat.safetensors", "u", "u_x", "--grid", f"x={count // 100}", "t=100", "--out", "values.csv"]
    return lambda: command_line(words, standalone_mode=False)


def reading(rows: int) -> Work:
    path = write_readings(rows)
    return lambda: data.read_columns(path, ["x", "t", "u"])


def fitting(rows: int) -> Work:
    write_readings(rows)
    return lambda: solved(CASES["rod"].path.read_text())


def saving(rows: int) -> Work:
    solution = fitting(rows)()
    return lambda: (solution.save("rod.safetensors"), spn.load("rod.safetensors"))


def reporting(rows: int) -> Work:
    solution = fitting(rows)()
    return lambda: solution.report("rod.html")


def solving_in_a_cube(seconds: int) -> Work:
    return lambda: solved(cube(seconds), tol=1e-3)


class Job(NamedTuple):
    title: str
    size: int
    prepare: Callable[[int], Work]


JOBS = {
    "compile": Job("compile a reaction-diffusion system (equations)", 5, compiling),
    "system": Job("solve that system (equations)", 2, solving_a_system),
    "evaluate": Job("`evaluate` a field and three derivatives (points)", 100_000, evaluating),
    "export": Job("`symbolic-pinn eval` to CSV (points)", 100_000, exporting),
    "read": Job("read a CSV file (rows)", 100_000, reading),
    "fit": Job("fit the rod to a CSV file (rows)", 100_000, fitting),
    "save": Job("save and load that fit (rows)", 100_000, saving),
    "plot": Job("draw its pictures and report (rows)", 100_000, reporting),
    "cube": Job("solve heat in 3-D and time to 1e-3 (periods)", 1, solving_in_a_cube),
}


def measure(name: str, size: int) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        work = JOBS[name].prepare(size)
        with without_imports() as clock:
            work()
            seconds = clock()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)]))


def row(name: str) -> list[str]:
    cells, times = [JOBS[name].title], []
    for size in (JOBS[name].size, 10 * JOBS[name].size):
        try:
            seconds, megabytes = result_of([sys.executable, __file__, name, "--size", size])
        except SystemExit as failure:  # one failure must not hide the other rows
            print(failure, file=sys.stderr)
            cells += [f"{size:,}", "failed", ""]
        else:
            cells += [f"{size:,}", duration(seconds), f"{megabytes:.0f} MB"]
            times.append(seconds)
    return [*cells, f"{times[1] / times[0]:.1f}×" if len(times) == 2 else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--size", type=int, help="measure the first job here, at this size; prints [seconds, MB]")
    parser.add_argument("--docs", action="store_true", help="write the table into the manual too")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if options.size:
        return measure(options.jobs[0], options.size)
    header = ["job", "size", "time", "memory", "10× size", "time", "memory", "growth in time"]
    text = f"{table(header, map(row, options.jobs))}\n\n{machine()}"
    print(text)
    if options.docs:
        publish("breadth", text)


if __name__ == "__main__":
    main()
