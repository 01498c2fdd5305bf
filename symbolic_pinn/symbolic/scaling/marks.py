"""The places along an infinite axis that expressions single out, such as the middle of a source or a step."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import sympy
from sympy.core.relational import Relational

from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.atoms import TARGET, Call
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Impulse, Inside, Moved, Over, Slope, facts, has
from symbolic_pinn.symbolic.expr.program import Program

DISTANCES = np.geomspace(1e-18, 1e18, 36 * 8 + 1)
_MOST_CROSSINGS = 8  # a level with more zeros oscillates, and singles out no place


def _levels(scope: Scope, symbol: sympy.Symbol, exprs: Iterable[sympy.Basic]) -> Iterator[sympy.Expr]:
    """Expressions that change sign where a test switches, two terms balance, or a function's argument is of size 1."""

    def given(part: sympy.Basic) -> bool:
        kinds = (Over, Slope, Impulse, Moved, Inside, Call, sympy.sin, sympy.cos, sympy.tan)
        return not has(part, *kinds) and facts(part).symbols <= {TARGET, *scope.symbols}

    pending, seen = list(exprs), set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        pending += node.args
        if node.is_Add:
            terms = [term for term in node.args if given(term)]
            linear = len(terms) == len(node.args) and not partial_derivative(node, symbol).has(symbol)
            levels = [node] if linear else [a**2 - b**2 for a, b in itertools.pairwise(terms)]
        elif isinstance(node, Relational | sympy.Min | sympy.Max):
            levels = [a - b for a, b in itertools.pairwise(node.args)]
        elif isinstance(node, sympy.Heaviside | sympy.sign | sympy.Abs | Impulse):
            levels = [node.args[0]]
        else:
            levels = [node.args[0] ** 2 - 1] if isinstance(node, sympy.Function) and len(node.args) == 1 else []
        yield from (level for level in levels if given(level) and symbol in facts(level).symbols)


def marks_of(scope: Scope, axis: int, exprs: Sequence[sympy.Basic]) -> list[float]:
    """The places that the expressions single out, at the first and at the last value of the other coordinates."""
    c, symbol = scope.coordinates[axis], scope.symbols[axis]
    shapes = [node for expr in exprs for node in expr.atoms(Inside) if symbol in node.operands]
    marks = [float(corner[node.operands.index(symbol)]) for node in shapes for corner in node.args[0].value.bounds]
    if not (levels := list(dict.fromkeys(_levels(scope, symbol, exprs)))):
        return marks
    program, origin = Program(levels), next((at for at in c.bounds if math.isfinite(at)), 0.0)
    for side in (0, 1):
        others = {other.symbol: (other.low, other.high)[side] for other in scope.coordinates if not other.mapped}
        values = {
            s: np.float64(others.get(s, origin if s in scope.axis_of or s == TARGET else 1)) for s in program.inputs
        }
        found = _zeros(program, values, symbol, origin)
        marks += found + [at for centre in found[:_MOST_CROSSINGS] for at in _zeros(program, values, symbol, centre)]
    return marks


def _zeros(program: Program, values: dict, symbol: sympy.Symbol, centre: float) -> list[float]:
    grid = np.unique(np.concatenate([centre - DISTANCES, centre + DISTANCES]))
    signs = np.array([np.sign(np.broadcast_to(row, grid.shape)) for row in program({**values, symbol: grid})])
    crossed = signs[:, :-1] * signs[:, 1:] < 0
    crossed |= (signs[:, :-1] == 0) & (np.abs(signs[:, 1:]) == 1) & (np.roll(signs, 1, axis=1)[:, :-1] == -signs[:, 1:])
    rows, columns = np.nonzero(crossed & (crossed.sum(axis=1, keepdims=True) <= _MOST_CROSSINGS))
    low, high, each = grid[columns], grid[columns + 1], np.arange(len(rows))
    for _ in range(2 * bool(len(rows))):  # each round narrows the brackets by the number of its nodes
        nodes = np.linspace(low, high, 257, axis=1)
        found = np.array([np.broadcast_to(row, nodes.shape) for row in program({**values, symbol: nodes})])[rows, each]
        first = np.maximum(1, (np.sign(found) != np.sign(found[:, :1])).argmax(axis=1))
        low, high = nodes[each, first - 1], nodes[each, first]
    return [0.0 if a <= 0 <= b else float(a) for a, b in zip(low, high, strict=True)]
