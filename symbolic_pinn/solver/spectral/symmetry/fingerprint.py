"""An exact test of whether two expressions are the same function: their values at random residues of a large prime.

Different rational functions agree there with a chance of about 1e-15 (Schwartz, 1980), however faint or narrow their
difference. Any other function gets an arbitrary value for each value of its arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import sympy
from sympy.core.relational import Relational

PRIME = 2**61 - 1
_EVEN = (sympy.cos, sympy.cosh, sympy.Abs)
_ODD = (sympy.sin, sympy.tan, sympy.sinh, sympy.tanh, sympy.asin, sympy.atan, sympy.asinh, sympy.erf, sympy.sign)
_UNORDERED = (sympy.And, sympy.Or, sympy.Min, sympy.Max)


def arbitrary(*key: object) -> int:
    """A residue that depends on the key's text alone."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=8).digest()) % PRIME


def unsigned(residue: int) -> int:
    """The same for a residue and its negative."""
    return min(residue, PRIME - residue)


class Fingerprint:
    """`known(node)` gives the residue of a node that it sets, and None for the others."""

    def __init__(self, known: Callable[[Any], int | None]) -> None:
        self._known, self._found = known, dict[sympy.Basic, int]()

    def __call__(self, node: sympy.Basic) -> int:
        if node not in self._found:
            known = self._known(node)
            self._found[node] = (self._composed(node) if known is None else known) % PRIME
        return self._found[node]

    def _composed(self, node: Any) -> int:
        if node.is_Rational:
            return node.p * pow(node.q, PRIME - 2, PRIME) if node.q > 1 else node.p
        if not node.args:
            return arbitrary(node.name if node.is_Symbol else node)
        parts = [*map(self, node.args)]
        if node.is_Add or node.is_Mul:
            return sum(parts) if node.is_Add else math.prod(parts)
        if node.is_Pow and node.exp.is_Integer:
            return pow(parts[0], node.exp.p % (PRIME - 1), PRIME)
        if isinstance(node, Relational):
            greater = -1 if ">" in node.rel_op else 1
            return arbitrary(node.rel_op.replace(">", "<"), greater * (parts[0] - parts[1]) % PRIME)
        if isinstance(node, _EVEN + _ODD):
            sign = -1 if isinstance(node, _ODD) and parts[0] != unsigned(parts[0]) else 1
            return sign * arbitrary(node.func.__name__, unsigned(parts[0]))
        return arbitrary(node.func.__name__, *(sorted(parts) if isinstance(node, _UNORDERED) else parts))
