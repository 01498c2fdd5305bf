"""SymPy nodes of the compiler's own, and cached facts about expressions.

Only `Inside` reaches a Model. The others hold what later passes turn into interfaces, loads and integrals.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.atoms import Jet, jet_of
from symbolic_pinn.symbolic.expr.operations import OPERATIONS


class Held(sympy.AtomicExpr):
    """A hashable value, such as a shape or a place, as a leaf. `text` is how the user wrote it."""

    __slots__ = ("text", "value")
    is_commutative = True

    def __new__(cls, value: Any, text: str) -> "Held":
        held = super().__new__(cls)
        held.value, held.text = value, text
        return held

    def __getnewargs__(self) -> tuple[Any, str]:
        return self.value, self.text

    def _hashable_content(self) -> tuple[str, str, int]:
        return self.text, repr(self.value), hash(self.value)  # SymPy needs to order these

    def _sympystr(self, printer: Any) -> str:
        return self.text


class _Opaque(sympy.Function):
    def _eval_evalf(self, prec: int) -> None:
        return None


class Inside(_Opaque):
    """Inside(Held(shape), *point) is 1 within the shape and 0 elsewhere."""

    is_real = True

    @property
    def operands(self) -> tuple[sympy.Expr, ...]:
        return self.args[1:]

    def on_arrays(self, *arrays: np.ndarray) -> np.ndarray:
        points = np.stack(np.broadcast_arrays(*arrays), axis=-1).astype(float)
        inside = self.args[0].value.contains(points.reshape(-1, len(arrays)))
        return inside.reshape(points.shape[:-1]).astype(float)

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return sympy.S.Zero

    def _sympystr(self, printer: Any) -> str:
        return f"inside({self.args[0].text})"


class Slope(_Opaque):
    """Slope(operand, axis): a derivative of something that jumps in space, kept whole to read the flux from."""


class Impulse(_Opaque):
    """Impulse(x - a): a delta load."""


class Over(_Opaque):
    """Over(integrand, Held(place)): an integral over space."""

    is_real = True


class Sweep(Over):
    """Sweep(integrand, Held(Place()), axis, low, high): an integral along one coordinate. See `LineIntegral`."""


class Moved(_Opaque):
    """Moved(jet, axis, position): a field read with one coordinate at a position that varies, as in u(s, t)."""

    is_real = True


class Caputo(_Opaque):
    """Caputo(function, order): a fractional derivative in time."""

    is_real = True


class Facts(NamedTuple):
    """`symbols` and `switches` leave out what is inside an integral. `switches` are the nodes that jump."""

    size: int
    depth: int
    symbols: frozenset[sympy.Symbol]
    kinds: frozenset[type]
    switches: frozenset[sympy.Basic]


SWITCHES = (*(operation.node for operation in OPERATIONS.values() if operation.jumps), Inside)
_NONE: frozenset[Any] = frozenset()


@lru_cache(maxsize=1 << 16)
def facts(expr: sympy.Basic) -> Facts:
    """Unlike SymPy's own queries, this visits a shared subexpression once."""
    kinds = frozenset([type(expr)])
    if not expr.args:
        return Facts(1, 1, frozenset([expr]) if expr.is_Symbol else _NONE, kinds, _NONE)
    sizes, depths, symbols, inner, switches = zip(*map(facts, expr.args), strict=True)
    if isinstance(expr, Over):
        symbols = switches = ()
        kinds |= {Over}
    own = frozenset([expr]) if isinstance(expr, SWITCHES) else _NONE
    return Facts(1 + sum(sizes), 1 + max(depths), _NONE.union(*symbols), kinds.union(*inner), own.union(*switches))


def has(expr: sympy.Basic, *kinds: type) -> bool:
    """Whether a node of one of these types occurs in the expression."""
    return not facts(expr).kinds.isdisjoint(kinds)


def is_complex(expr: sympy.Basic) -> bool:
    """Whether the imaginary unit occurs in the expression."""
    return has(expr, type(sympy.I))


def jets(expr: sympy.Basic) -> list[Jet]:
    """The derivatives that an expression uses outside its integrals."""
    return sorted(jet for symbol in facts(expr).symbols if (jet := jet_of(symbol)))


def find(expr: sympy.Basic, kind: type) -> list[Any]:
    """The distinct nodes of a kind, outermost first and in a fixed order."""
    seen: dict[sympy.Basic, None] = {}
    pending = [expr]
    while pending:
        node = pending.pop()
        if node not in seen and has(node, kind):
            seen[node] = None
            pending += reversed(node.args)
    return [node for node in seen if isinstance(node, kind)]
