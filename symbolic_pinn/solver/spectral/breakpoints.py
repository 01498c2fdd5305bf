"""Where the given functions jump, bend or peak, so that cells end there and no narrow feature slips between points."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Table

_PROBES = {1: 2**14, 2: 2**8, 3: 2**5}  # points along each axis, by the number of axes
_JUMPS = (sympy.Rel, sympy.Heaviside, sympy.sign)
_BUMPS = (sympy.exp, sympy.sech, sympy.cosh, sympy.tanh, sympy.erf, sympy.erfc, sympy.atan, Call)

Probe = Callable[..., np.ndarray]


def _switches(node: sympy.Basic) -> list[sympy.Expr]:
    """Expressions that change sign where the node changes its formula."""
    if isinstance(node, sympy.Rel):
        return [node.lhs - node.rhs]
    if isinstance(node, sympy.Min | sympy.Max):
        return [a - b for i, a in enumerate(node.args) for b in node.args[:i]]
    return [node.args[0]]


def _crossings(function: Probe, grid: np.ndarray) -> np.ndarray:
    """The places at which the function changes sign between points of the grid."""
    signs = function(grid) > 0
    brackets = np.flatnonzero(signs[1:] != signs[:-1])
    low, high, rising = grid[brackets], grid[brackets + 1], signs[brackets + 1]
    for _ in range(6 * bool(len(brackets))):
        inner = np.linspace(low, high, 257, axis=1)
        past = (function(inner.ravel()).reshape(inner.shape) > 0) == rising[:, None]
        index = np.maximum(past.argmax(axis=1), 1)
        low, high = inner[np.arange(len(inner)), index - 1], inner[np.arange(len(inner)), index]
    return (low + high) / 2


class Breakpoints:
    """Finds, for each axis, the `breaks` at which cells must end and the `knots` at which they had better."""

    def __init__(self, model: Form) -> None:
        self.model = model
        self._axis = {c.symbol: axis for axis, c in enumerate(model.coordinates)}
        self._unknowns = {unknown.symbol for unknown in model.unknowns}
        self._nodes = sorted(
            {n for e in model.expressions for n in e.atoms(sympy.Function, sympy.Rel, sympy.Pow, sympy.Min, sympy.Max)},
            key=sympy.default_sort_key,
        )
        self._tables = [n for n in self._nodes if isinstance(n, Call) and isinstance(model.functions[n.index], Table)]
        self.latest = [np.zeros(0) for _ in model.coordinates]  # the breaks last found
        self._found: dict[tuple[object, ...], list[tuple[int, Sequence[float], bool]]] = {}

    @cached_property
    def moving(self) -> list[int]:
        """The unknowns that move a jump. A derivative taken point by point misses their effect."""
        nodes = [load.position for load in self.model.loads]
        nodes += [node for node in self._tables if getattr(self.model.functions[node.index], "kind", None) == "step"]
        symbols = {symbol for node in nodes for symbol in node.free_symbols}
        return [index for index, unknown in enumerate(self.model.unknowns) if unknown.symbol in symbols]

    def loads(self, setting: ParameterValues) -> list[float]:
        return [float(position) for position in Program([load.position for load in self.model.loads])(setting.scalars)]

    def at(self, setting: ParameterValues) -> tuple[list[np.ndarray], list[np.ndarray]]:
        breaks: list[list[float]] = [[] for _ in self._axis]
        knots: list[list[float]] = [[] for _ in self._axis]
        for load, position in zip(self.model.loads, self.loads(setting), strict=True):
            breaks[load.axis].append(position)
        for node in self._nodes:
            key = (node, *(setting.scalars[s] for s in self._unknowns & node.free_symbols))
            if key not in self._found:
                self._found[key] = list(self._marks(node, setting))
            for axis, positions, required in self._found[key]:
                (breaks if required else knots)[axis].extend(positions)
        self.latest = [self._tidy(axis, found) for axis, found in enumerate(breaks)]
        return self.latest, [np.unique(found) for found in knots]

    def _tidy(self, axis: int, positions: Sequence[float]) -> np.ndarray:
        low, high = self.model.low[axis], self.model.high[axis]
        gap = 1e-11 * (high - low) + 1e-14 * max(-low, high)
        found = np.unique([p for p in positions if low + gap < p < high - gap])
        return found[np.diff(found, prepend=-np.inf) > gap]

    def _probe(self, expr: sympy.Expr, setting: ParameterValues) -> tuple[list[int], Probe]:
        """The axes that an expression depends on, and its values along them. There are none if it needs a field."""
        symbols = sorted(expr.free_symbols - self._unknowns, key=lambda symbol: symbol.name)
        program = Program([expr])

        def run(*columns: np.ndarray) -> np.ndarray:
            values = {**setting.scalars, **dict(zip(symbols, columns, strict=True))}
            return np.broadcast_to(program(values, setting.functions)[0], columns[0].shape)

        return [self._axis[s] for s in symbols] if all(s in self._axis for s in symbols) else [], run

    def _marks(self, node: sympy.Basic, setting: ParameterValues) -> Iterator[tuple[int, Sequence[float], bool]]:
        low, high = self.model.low, self.model.high
        if isinstance(node, (*_JUMPS, sympy.Abs, sympy.Min, sympy.Max)):
            for switch in _switches(node):
                axes, run = self._probe(switch, setting)
                if len(axes) == 1:
                    yield axes[0], _crossings(run, np.linspace(low[axes[0]], high[axes[0]], _PROBES[1])).tolist(), True
        if node in self._tables:
            yield from self._table_marks(node, setting)
        elif isinstance(node, Call) and setting.given[node.index] is None:
            return
        if isinstance(node, _BUMPS) or (node.is_Pow and node.base.is_Add and node.exp.is_number and node.exp < 0):
            axes, run = self._probe(node, setting)
            if len(axes) in _PROBES:
                yield from ((axes[k], [position], True) for k, position in _around_peaks(run, low[axes], high[axes]))

    def _table_marks(self, call: Call, setting: ParameterValues) -> Iterator[tuple[int, Sequence[float], bool]]:
        table = self.model.functions[call.index]
        axes, run = self._probe(call.arguments[0], setting)
        if len(axes) == 1 and isinstance(table, Table):
            grid = np.linspace(self.model.low[axes[0]], self.model.high[axes[0]], 1025)
            arguments = run(grid)
            order = np.argsort(arguments)
            knots = table.knots[1:][np.diff(table.values) != 0] if table.kind == "step" else table.knots
            if (np.diff(arguments) > 0).all() or (np.diff(arguments) < 0).all():
                yield axes[0], np.interp(knots, arguments[order], grid[order]).tolist(), table.kind == "step"


def _around_peaks(function: Probe, low: np.ndarray, high: np.ndarray) -> set[tuple[int, float]]:
    """Cuts that halve the box until a few points in each part see most of what the function does there."""
    count, axes = _PROBES[len(low)], range(len(low))
    centres = (np.arange(count) + 0.5) / count
    values = function(*np.meshgrid(*(low[a] + centres * (high[a] - low[a]) for a in axes), indexing="ij"))
    values = np.where(np.isfinite(values), values, 0.0)
    coarse, least = (gauss(4)[0] + 1) / 2, 0.02 * np.ptp(values)
    cuts: set[tuple[int, float]] = set()
    boxes = [(np.zeros(len(low), dtype=int), count)]
    while boxes and len(cuts) < 200:
        corner, size = boxes.pop()
        part = values[tuple(slice(start, start + size) for start in corner)]
        seen = part[np.ix_(*[(coarse * size).astype(int)] * len(low))]
        if size > 4 and np.ptp(part) > least and np.ptp(seen) < 0.1 * np.ptp(part):
            cuts |= {(a, low[a] + (corner[a] + size // 2) / count * (high[a] - low[a])) for a in axes}
            boxes += [(corner + np.array(step) * (size // 2), size // 2) for step in np.ndindex(*[2] * len(low))]
    return cuts
