"""The comparison's runs as tables and as a plot of error against time."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cases import CASES
from matplotlib.figure import Figure
from publishing import duration, table

NETWORK, SPECTRAL, CLASSICAL = "our network", "our spectral solver", "classical"
METHODS = {NETWORK: "network", SPECTRAL: "spectral"}
PEERS = {"scimba": "scimba", "jinns": "jinns", "deepxde": "DeepXDE"}
_COLOURS = {NETWORK: "#d55e00", SPECTRAL: "#e69f00", CLASSICAL: "#555555"}
_COLOURS |= {"scimba": "#0072b2", "jinns": "#009e73", "deepxde": "#cc79a7"}


@dataclass
class Run:
    """`curve` holds (seconds, error) pairs. `level` is what a run of ours was asked for."""

    who: str
    case: str
    curve: list[tuple[float, float]]
    compilation: float = 0.0
    level: float | None = None

    def time_to(self, level: float) -> float:
        return min((seconds for seconds, error in self.curve if error < level), default=math.inf)


class Row:
    """Everyone's runs on one case, judged at one level."""

    def __init__(self, runs: Sequence[Run], case: str, level: float) -> None:
        self.level = level
        self.runs = [run for run in runs if run.case == case and run.level in (None, level)]
        measure = f"{level:.0e}".replace("e-0", "e-") if CASES[case].truth else f"{level} standard errors"
        self.title = f"{CASES[case].title} to {measure}"

    def of(self, who: str) -> list[Run]:
        return [run for run in self.runs if run.who == who]

    def median(self, who: str) -> float:
        return statistics.median([run.time_to(self.level) for run in self.of(who)] or [math.inf])

    def least_time(self, who: str, compiling: bool = True) -> float:
        """The median, or a bound below it, in which a run that was stopped counts with the time that it had."""
        times = [
            min(run.time_to(self.level), run.curve[-1][0]) - (0 if compiling else run.compilation)
            for run in self.of(who)
        ]
        return statistics.median_low(times or [math.inf])

    def cell(self, who: str) -> str:
        if not self.of(who):
            return "not run"
        if math.isfinite(seconds := self.median(who)):
            return duration(seconds)
        return f"over {math.floor(self.least_time(who))} s" if who in PEERS else "missed"

    def ratio(self, compiling: bool = True) -> str:
        peer = min(PEERS, key=lambda peer: self.least_time(peer, compiling))
        ours, theirs = self.median(NETWORK), self.least_time(peer, compiling)
        if not math.isfinite(ours + theirs):
            return "–"
        return f"{'' if math.isfinite(self.median(peer)) else 'over '}{theirs / ours:.1f}×"

    def fastest_peer(self) -> str:
        peer = min(PEERS, key=self.median)
        if math.isfinite(self.median(peer)):
            return f"{self.cell(peer)} ({PEERS[peer]})"
        return self.cell(min(PEERS, key=self.least_time))


def _rows(runs: Sequence[Run]) -> list[Row]:
    present = {run.case for run in runs}
    return [Row(runs, name, level) for name, case in CASES.items() if name in present for level in case.levels]


def full_table(runs: Sequence[Run]) -> str:
    """Networks beside networks, then classical solvers beside each other."""
    header = ["work", NETWORK, *PEERS.values(), "speed-up", "without peers' compilation"]
    cells = ([r.title, r.cell(NETWORK), *map(r.cell, PEERS), r.ratio(), r.ratio(False)] for r in _rows(runs))
    classical = ([row.title, row.cell(SPECTRAL), row.cell(CLASSICAL)] for row in _rows(runs))
    return f"{table(header, cells)}\n\n{table(['work', SPECTRAL, 'hand-written classical solver'], classical)}"


def headline(runs: Sequence[Run]) -> str:
    cells = ([row.title, row.cell(NETWORK), row.fastest_peer(), row.ratio(), row.ratio(False)] for row in _rows(runs))
    return table(["work", NETWORK, "fastest PINN library", "speed-up", "without its compilation"], cells)


def plot(runs: Sequence[Run], path: Path) -> None:
    names = list(dict.fromkeys(run.case for run in runs))
    figure = Figure(figsize=(3.2 * max(len(names), 2), 3.4), layout="constrained")
    lines = {}
    for ax, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for run in (run for run in runs if run.case == name):
            seconds, errors = np.array(run.curve).T
            style = {"lw": 1} if run.who in PEERS else {"ls": "", "marker": "o", "ms": 5 if run.who in METHODS else 3}
            shown = np.fmin.accumulate(errors) if run.who in PEERS else errors
            (lines[PEERS.get(run.who, run.who)],) = ax.loglog(seconds, shown, color=_COLOURS[run.who], **style)
        for level in CASES[name].levels:
            ax.axhline(level, color="#999999", lw=0.6, ls=":")
        measure = "relative L2 error" if CASES[name].truth else "standard errors from the best fit"
        ax.set(title=CASES[name].title, xlabel="seconds", ylabel=measure)
    figure.legend(
        lines.values(),
        lines.keys(),
        loc="outside lower center",
        ncols=min(len(lines), 3 * len(names) // 2 + 1),
        frameon=False,
    )
    figure.savefig(path, dpi=90)
