"""The same network solve in one process and in two, each process on one thread. It needs two idle cores.

The solve takes a fixed number of steps on the same points, so both do the same work. Imports are not timed.
"""

import argparse
import json
import os
import sys
import time

from cases import CASES
from measuring import machine, output_of
from publishing import duration, table

import symbolic_pinn as spn


def solve(points: int, steps: int) -> None:
    """One rank's part. The first prints the time and the error."""
    case = CASES["burgers"]
    problem = spn.compile_file(case.path)
    settings = {"network": [20, 20, 20], "distributed": True, "progress": False}
    problem.solve(points=200, steps=1, tol=0.9, **settings)  # imports, and connects the ranks
    began, used = time.perf_counter(), time.process_time()
    solution = problem.solve(points=points, steps=steps, tol=1e-12, **settings)
    times = [time.perf_counter() - began, time.process_time() - used]
    if os.environ["RANK"] == "0":
        values = solution.evaluate("u", **dict(zip(solution.coordinates, case.points.T, strict=True)))
        print(json.dumps([*times, case.error(values)]))


def timed(processes: int, arguments: list[str]) -> list[float]:
    launch = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    return json.loads(output_of([sys.executable, *launch, __file__, *arguments], threads).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=12_000)
    parser.add_argument("--steps", type=int, default=24)
    options = parser.parse_args()
    if "RANK" in os.environ:
        return solve(options.points, options.steps)
    runs = {processes: timed(processes, sys.argv[1:]) for processes in (1, 2)}
    rows = (
        [str(processes), duration(wall), duration(used), f"{error:.1e}", f"{runs[1][0] / wall:.2f}×"]
        for processes, (wall, used, error) in runs.items()
    )
    print(table(["processes", "time", "CPU time of the first", "error", "speed-up"], rows), machine(), sep="\n\n")
    return None


if __name__ == "__main__":
    main()
