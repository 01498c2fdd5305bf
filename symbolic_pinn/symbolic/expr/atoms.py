"""The leaves of canonical expressions, beside numbers, coordinates and unknowns.

Each derivative of a field is one real symbol, so SymPy never differentiates a field itself.
Generated names start with "@", which no user's name can.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy

REGION = sympy.Symbol("@region", real=True)  # the index into Model.regions of the point's material
VARIABLE = sympy.Symbol("@s", real=True)  # of an integral, while its text is being read
TARGET = sympy.Symbol("@target", real=True)  # in an integral along a coordinate, that coordinate outside the integral


class Jet(NamedTuple):
    """A derivative of a field. `pinned` (axis, value) pairs read it at another place, as in u(0, t).

    `past` is 0 in every `Form` that is built from a text. The time stepper numbers its delays and memories with it.
    """

    field: int
    orders: tuple[int, ...]
    pinned: tuple[tuple[int, float], ...] = ()
    past: int = 0

    @property
    def symbol(self) -> sympy.Symbol:
        return _symbol(self)

    def raised(self, axis: int) -> "Jet":
        return self._replace(orders=tuple(n + (i == axis) for i, n in enumerate(self.orders)))


@lru_cache(maxsize=65536)
def _symbol(jet: Jet) -> sympy.Symbol:
    pins = ",".join(f"{axis}={float(value) + 0.0!r}" for axis, value in jet.pinned)
    past = f"|{jet.past}" if jet.past else ""
    return sympy.Symbol(f"@u{jet.field}|{','.join(map(str, jet.orders))}|{pins}{past}", real=True)


@lru_cache(maxsize=65536)
def jet_of(symbol: sympy.Symbol) -> Jet | None:
    """The derivative that a symbol stands for, if it stands for one."""
    if not symbol.name.startswith("@u"):
        return None
    field, orders, pins, *past = symbol.name[2:].split("|")
    pairs = (pin.split("=") for pin in pins.split(",") if pin)
    pinned = tuple((int(axis), float(value)) for axis, value in pairs)
    return Jet(int(field), tuple(map(int, orders.split(","))), pinned, *map(int, past))


def jets_in(*exprs: sympy.Expr) -> list[Jet]:
    """The derivatives that the expressions use, in a fixed order."""
    return list(_jets(exprs[0])) if len(exprs) == 1 else sorted({jet for expr in exprs for jet in _jets(expr)})


@lru_cache(maxsize=65536)
def _jets(expr: sympy.Expr) -> tuple[Jet, ...]:
    return tuple(sorted(jet for symbol in expr.free_symbols if (jet := jet_of(symbol))))


def variable(name: str) -> sympy.Symbol:
    """The symbol of a coordinate or a scalar unknown."""
    return sympy.Symbol(name, real=True)


def normal(axis: int) -> sympy.Symbol:
    """The unit normal's component along a coordinate."""
    return sympy.Symbol(f"@n{axis}", real=True)


def integral(index: int) -> sympy.Symbol:
    """The value of `integrals[index]` of a Model or a Quantity."""
    return sympy.Symbol(f"@i{index}", real=True)


def output(index: int) -> sympy.Symbol:
    """The value of `outputs[index]` of an Observation."""
    return sympy.Symbol(f"@o{index}", real=True)


class Detached(sympy.Function):
    """The value of its argument, through which no derivative passes."""

    is_real = True


class Call(sympy.Function):
    """A derivative of `Model.functions[index]`: Call(index, *orders, *arguments)."""

    is_real = True
    is_number = False  # not even at a number: only a context knows its value

    @classmethod
    def of(cls, index: int, arguments: Sequence[sympy.Expr], orders: Sequence[int] | None = None) -> "Call":
        return cls(index, *(orders or [0] * len(arguments)), *arguments)

    @property
    def index(self) -> int:
        return int(self.args[0])

    @property
    def orders(self) -> tuple[int, ...]:
        return tuple(int(n) for n in self.args[1 : 1 + len(self.args) // 2])

    @property
    def arguments(self) -> tuple[sympy.Expr, ...]:
        return self.args[1 + len(self.args) // 2 :]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        slot = argindex - 2 - len(self.arguments)
        if slot < 0:
            return sympy.S.Zero
        return Call.of(self.index, self.arguments, [n + (i == slot) for i, n in enumerate(self.orders)])

    def _eval_evalf(self, prec: int) -> None:
        return None
