"""Our networks beside scimba, jinns and DeepXDE, and our spectral solver beside a hand-written classical one.

docs/performance.md has the method.

The peers are installed on first use, each in an environment of its own. Run it on an idle machine.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import environments
import ours
import standings
from cases import CASES, ROOT
from classical import SOLVERS
from measuring import machine, result_of, wall_time
from publishing import PAGE, duration, publish, table
from standings import CLASSICAL, METHODS, NETWORK, PEERS, Run

HERE = Path(__file__).resolve().parent
OWN_LIMIT = 60.0  # seconds for one of our solves
PRELOADED = [
    "__main__",
    "symbolic_pinn.problem",
    "symbolic_pinn.solver.network",
    "symbolic_pinn.solver.spectral.driver",
]
PICTURE = "error-against-time.png"
REPEATS = 3  # of each whole process, after one that warms the disk's cache


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--patience", type=float, default=10, help="a peer trains for this many times our time at most")
    parser.add_argument("--least", type=float, default=20, help="but may always train for this many seconds")
    parser.add_argument("--cache", type=Path, default=environments.CACHE, help="the folder of the peers' environments")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--reuse", action="store_true", help="keep the earlier runs in --out, but for those run now")
    parser.add_argument("--docs", action="store_true", help="write the results into the manual and the README too")
    return parser.parse_args()


def own_runs(name: str, seeds: list[int]) -> Iterator[Run]:
    """Each in a new process, forked from one that has only imported the libraries."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    for seed in seeds:
        for level, (who, method) in itertools.product(CASES[name].levels, METHODS.items()):
            with context.Pool(1) as pool:
                curve = pool.apply(ours.measure, (name, level, seed, method, OWN_LIMIT))
            yield Run(who, name, curve, level=level)
        if name in SOLVERS:
            yield Run(CLASSICAL, name, **result_of([sys.executable, HERE / "classical.py", name]))


def peer_runs(peer: str, python: Path, name: str, seeds: list[int], seconds: float) -> Iterator[Run]:
    settings = {"PYTHONPATH": str(HERE), "DDE_BACKEND": "pytorch", "OPENBLAS_NUM_THREADS": "1"}  # it would fight XLA
    failures = 0
    for seed in seeds:
        command = [python, HERE / "peers" / f"with_{peer}.py", name, seconds, seed]
        yield (run := Run(peer, name, **result_of(command, settings)))
        failures += math.isinf(run.time_to(max(CASES[name].levels)))
        if 2 * failures > len(seeds):  # no further seed can move the median
            return


def all_runs(options: argparse.Namespace) -> Iterator[Run]:
    pythons = {peer: environments.interpreter(peer, options.cache) for peer in options.peers}
    for name in options.cases:
        own = []
        for run in own_runs(name, options.seeds):
            own.append(run)
            yield run
        slowest = max(standings.Row(own, name, level).least_time(NETWORK) for level in CASES[name].levels)
        for peer, python in pythons.items():
            if (peer, name) != ("jinns", "rod"):
                yield from peer_runs(peer, python, name, options.seeds, max(options.patience * slowest, options.least))


def process_table() -> str:
    program = [sys.executable, "-m", "symbolic_pinn"]
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            'python -c "import torch"': [sys.executable, "-c", "import torch"],
            "symbolic-pinn solve examples/rod.pde": [*program, "solve", CASES["rod"].path, "--out", folder],
            "symbolic-pinn check examples/burgers.pde": [*program, "check", CASES["burgers"].path],
        }
        rounds = [[wall_time(command) for command in commands.values()] for _ in range(REPEATS + 1)][1:]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    rows = ([f"`{name}`", duration(time), f"{time / times[0]:.2f}"] for name, time in zip(commands, times, strict=True))
    return table(["whole process", "time", "as a multiple of importing torch"], rows)


def main() -> None:
    options = parse()
    options.out.mkdir(parents=True, exist_ok=True)
    record = options.out / "runs.json"
    again = {(who, name) for who in (*METHODS, CLASSICAL, *options.peers) for name in options.cases}
    earlier = [Run(**entry) for entry in json.loads(record.read_text())] if options.reuse else []
    runs = [run for run in earlier if (run.who, run.case) not in again]
    for run in all_runs(options):
        runs.append(run)
        record.write_text(json.dumps([asdict(run) for run in runs]))
        seconds, error = min(run.curve, key=lambda point: point[1])
        print(f"{run.case:10}{run.who:20} error {error:.1e} after {duration(seconds)}", file=sys.stderr)
    text = "\n\n".join([standings.full_table(runs), process_table(), machine()])
    (options.out / "table.md").write_text(f"{text}\n", encoding="utf-8")
    standings.plot(runs, options.out / PICTURE)
    print(text)
    if options.docs:
        shutil.copy(options.out / PICTURE, PAGE.parent / "images")
        publish("compare", f"{text}\n\n![Error against time for each solver and seed](images/{PICTURE})")
        publish("headline", standings.headline(runs), ROOT / "README.md")


if __name__ == "__main__":
    main()
