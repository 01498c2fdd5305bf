"""Time to accuracy of the examples, from text to solution, imports excluded. Prints a Markdown table."""

import argparse
import warnings
from pathlib import Path

from cases import ROOT
from measuring import machine, without_imports
from publishing import duration, publish, table

import symbolic_pinn as spn


def row(path: Path, tol: float, max_time: float) -> list[str]:
    compile_file = spn.compile_file
    with without_imports() as clock, warnings.catch_warnings(action="ignore", category=spn.ConvergenceWarning):
        solution = compile_file(path).solve(tol=tol, max_time=max_time, progress=False)
        seconds = clock()
    true = f"{max(solution.errors.values()):.0e}" if solution.errors else ""
    verdict = "yes" if solution.converged else "no"
    return [path.stem, duration(seconds), verdict, f"{solution.error_estimate:.0e}", true]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted((ROOT / "examples").glob("*.pde")))
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--max-time", type=float, default=60, help="seconds for each example")
    parser.add_argument("--docs", action="store_true", help="write the table into the manual too")
    options = parser.parse_args()
    header = ["example", f"time to tol={options.tol:g}", "converged", "estimated error", "true error"]
    text = f"{table(header, (row(path, options.tol, options.max_time) for path in options.files))}\n\n{machine()}"
    print(text)
    if options.docs:
        publish("examples", text)


if __name__ == "__main__":
    main()
