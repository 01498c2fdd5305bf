"""CPU milliseconds to compile, check and build the `Form` of a problem, each in a new process and without imports.

python benchmarks/front_end.py
"""

import json
import sys
import time
from pathlib import Path

from measuring import machine, result_of, without_imports

EXAMPLES = Path(__file__).parents[1] / "examples"
SIZES = (20, 200, 2000)


def chain(fields: int) -> str:
    """Tanks in a row."""
    lines = (f"c{i}' = c{i - 1} - c{i}; c{i}(0) = 0" for i in range(1, fields))
    return "\n".join(["t in [0, 10]", "c0' = -c0; c0(0) = 1", *lines])


def stages(name: str) -> list[float]:
    from symbolic_pinn import compiler
    from symbolic_pinn.ir.build import build
    from symbolic_pinn.symbolic import checks

    with without_imports(time.process_time) as clock:
        model = compiler.compile_model(chain(int(name))) if name.isdigit() else compiler.compile_path(EXAMPLES / name)
        compiled = clock()
        analysis = checks.check(model)
        checked = clock()
        build(model, analysis=analysis)
        return [compiled, checked - compiled, clock() - checked]


def main() -> None:
    result_of([sys.executable, __file__, 2])  # the first run on a machine also builds the parser's tables
    print("| problem | compile | check | build |\n|---|---|---|---|")
    for name in ("rod.pde", *map(str, SIZES)):
        cells = " | ".join(f"{1e3 * seconds:.0f}" for seconds in result_of([sys.executable, __file__, name]))
        print(f"| {f'{name} coupled ODEs' if name.isdigit() else name} | {cells} |")
    print(machine())


if __name__ == "__main__":
    print(json.dumps(stages(sys.argv[1]))) if sys.argv[1:] else main()
