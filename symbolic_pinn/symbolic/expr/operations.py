"""The table of operations: each one's derivative, NumPy rule, torch rule, bounds and switches. It needs no torch."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any, Literal

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.symbolic.expr import intervals
from symbolic_pinn.symbolic.expr.atoms import Detached
from symbolic_pinn.symbolic.expr.intervals import Interval, even, falling, rising, special


@dataclass(frozen=True)
class Operation:
    """One kind of SymPy node.

    | attribute | meaning |
    |---|---|
    | `numpy`, `bounds` | its value on arrays, and on intervals |
    | `torch` | an operator, or a function of `lowering/operations.py` or else of torch; emitted source uses it too |
    | `slopes` | `(f, *arguments)` to its derivative by each argument, where `f(node, ...)` applies a function |
    | `names`, `arity` | what the language calls it, and its number of arguments; 0 is two or more, taken in pairs |
    | `total` | it is finite, with a finite gradient, wherever its arguments are |
    | `levels` | its arguments to expressions that cross 0, or with `whole` any integer, where its formula changes |
    | `jumps` | its value jumps there, not only its slope |
    | `profile` | how it makes a narrow feature of a steep last argument; see `features/bands.py` |
    """

    node: type
    numpy: Callable[..., Any]
    bounds: intervals.Rule
    torch: str
    slopes: Callable[..., Sequence[Any]] | None = None
    names: str = ""
    arity: int = 1
    total: bool = False
    levels: Callable[..., Sequence[sympy.Expr]] | None = None
    whole: bool = False
    jumps: bool = False
    profile: Literal["exponential", "growth", "decay", "edge", "algebraic", "pole"] | None = None


def _fold(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: reduce(function, operands)


def _piecewise(*operands: Any) -> Any:
    result: Any = math.nan
    for value, test in zip(operands[-2::-2], operands[::-2], strict=True):
        result = np.where(test, value, result)
    return result


def _power(base: Any, exponent: Any) -> Any:
    if np.ndim(exponent) == 0 and exponent in (2, 3, 4):  # np.power is slow on negative bases
        return reduce(operator.mul, [base] * int(exponent))
    return np.power(base, exponent)


def _sech(x: Any) -> Any:
    return 2 * np.exp(-np.abs(x)) / (1 + np.exp(-2 * np.abs(x)))  # cosh would overflow


def _function(node: type, numpy: Any, bounds: Any, slope: Callable[..., Any], **more: Any) -> Operation:
    """A function of one argument that SymPy, torch and the language call by one name, unless `more` says otherwise."""
    named: dict[str, Any] = {"torch": node.__name__, "names": node.__name__} | more
    return Operation(node, numpy, bounds, slopes=lambda f, x: [slope(f, x)], **named)


def _rising(node: type, numpy: Any, slope: Callable[..., Any], domain: Sequence[float] = (), **more: Any) -> Operation:
    return _function(node, numpy, rising(numpy, *domain), slope, **more)


def _step(node: type, numpy: Any, **more: Any) -> Operation:
    named: dict[str, Any] = {
        "torch": node.__name__.lower(),
        "names": node.__name__.lower(),
        "levels": lambda x, *_: [x],
    } | more
    return Operation(node, numpy, rising(numpy), slopes=lambda f, *xs: [0] * len(xs), total=True, jumps=True, **named)


def _extremum(node: type, numpy: Any, sign: int) -> Operation:
    def slopes(f: Callable[..., Any], *xs: sympy.Expr) -> list[sympy.Expr]:
        others = ([*xs[:i], *xs[i + 1 :]] for i in range(len(xs)))
        leads = (x - (f(node, *rest) if len(rest) > 1 else rest[0]) for x, rest in zip(xs, others, strict=True))
        return [f(sympy.Heaviside, sign * lead) for lead in leads]

    def levels(*xs: sympy.Expr) -> list[sympy.Expr]:
        return [a - b for a, b in combinations(xs, 2)]

    name, run = numpy.__name__, _fold(numpy)
    return Operation(node, run, rising(run), name, slopes, name[:3], arity=0, total=True, levels=levels)


def _bessel(node: type, name: str, bounds: Any, signs: tuple[int, int], profile: Any) -> Operation:
    """Its derivative is the mean of the two neighbouring orders, with `signs` (DLMF 10.6.1, 10.29.1)."""

    def slopes(f: Callable[..., Any], n: sympy.Expr, x: sympy.Expr) -> list[Any]:
        return [None, (signs[0] * f(node, n - 1, x) + signs[1] * f(node, n + 1, x)) / 2]

    return Operation(node, special(name), bounds(name), node.__name__, slopes, node.__name__, 2, profile=profile)


def _chain(node: type, numpy: Any, sign: str, bounds: Any = None) -> Operation:
    return Operation(node, _fold(numpy), bounds or rising(_fold(numpy)), sign, arity=0, total=True)


def _relation(node: type, numpy: Any, bounds: intervals.Rule) -> Operation:
    sign = node.rel_op  # type: ignore[attr-defined]
    return Operation(node, numpy, bounds, sign, arity=2, total=True, levels=lambda a, b: [a - b], jumps=True)


def _if_else(test: Interval, first: Interval, second: Interval) -> Interval:
    return intervals.choice(first, test, second, test)


_ERF = 2 / sympy.sqrt(S.Pi)
_HALF = S.Half
# fmt: off
_TABLE = [
    _chain(sympy.Add, operator.add, "+"),
    _chain(sympy.Mul, operator.mul, "*", intervals.product),
    Operation(sympy.Pow, _power, intervals.power, "**", arity=2),
    Operation(sympy.Piecewise, _piecewise, intervals.choice, "where", total=True),
    Operation(sympy.ITE, np.where, _if_else, "where", arity=3, total=True),
    _chain(sympy.And, np.logical_and, "&"),
    _chain(sympy.Or, np.logical_or, "|"),
    Operation(sympy.Not, np.logical_not, intervals.negation, "logical_not", total=True),
    _relation(sympy.Eq, np.equal, intervals.equal),
    _relation(sympy.Ne, np.not_equal, lambda a, b: intervals.negation(intervals.equal(a, b))),
    _relation(sympy.Lt, np.less, intervals.less),
    _relation(sympy.Le, np.less_equal, intervals.at_most),
    _relation(sympy.Gt, np.greater, lambda a, b: intervals.less(b, a)),
    _relation(sympy.Ge, np.greater_equal, lambda a, b: intervals.at_most(b, a)),
    _extremum(sympy.Min, np.minimum, -1),
    _extremum(sympy.Max, np.maximum, 1),
    _step(sympy.sign, np.sign),
    _step(sympy.Heaviside, lambda x, middle=0.5: np.heaviside(x, middle)),
    _step(sympy.floor, np.floor, whole=True),
    Operation(sympy.Mod, np.mod, intervals.remainder, "remainder", lambda f, a, b: [1, -f(sympy.floor, a / b)], "mod",
              arity=2, levels=lambda a, b: [a / b], whole=True, jumps=True),
    _function(sympy.Abs, np.abs, intervals.absolute, lambda f, x: f(sympy.sign, x),
              torch="abs", names="abs", total=True, levels=lambda x: [x]),
    _function(sympy.sin, np.sin, intervals.wave(np.sin, math.pi / 2), lambda f, x: f(sympy.cos, x), total=True),
    _function(sympy.cos, np.cos, intervals.wave(np.cos, 0.0), lambda f, x: -f(sympy.sin, x), total=True),
    _function(sympy.tan, np.tan, intervals.tangent, lambda f, x: 1 + f(sympy.tan, x) ** 2),
    _rising(sympy.asin, np.arcsin, lambda f, x: (1 - x**2) ** -_HALF, (-1, 1), names="asin arcsin"),
    _function(sympy.acos, np.arccos, falling(np.arccos, -1, 1), lambda f, x: -((1 - x**2) ** -_HALF),
              names="acos arccos"),
    _rising(sympy.atan, np.arctan, lambda f, x: 1 / (1 + x**2), names="atan arctan", total=True, profile="algebraic"),
    Operation(sympy.atan2, np.arctan2, intervals.angle, "atan2",
              lambda f, y, x: [x / (x**2 + y**2), -y / (x**2 + y**2)], "atan2", arity=2),
    _rising(sympy.exp, np.exp, lambda f, x: f(sympy.exp, x), profile="exponential"),
    _rising(sympy.log, np.log, lambda f, x: 1 / x, (0, math.inf), names="log ln", profile="pole"),
    _rising(sympy.sinh, np.sinh, lambda f, x: f(sympy.cosh, x), profile="growth"),
    _function(sympy.cosh, np.cosh, even(rising(np.cosh)), lambda f, x: f(sympy.sinh, x), profile="growth"),
    _rising(sympy.tanh, np.tanh, lambda f, x: 1 - f(sympy.tanh, x) ** 2, total=True, profile="edge"),
    _function(sympy.sech, _sech, even(falling(_sech)), lambda f, x: -f(sympy.sech, x) * f(sympy.tanh, x),
              total=True, profile="decay"),
    _rising(sympy.asinh, np.arcsinh, lambda f, x: (x**2 + 1) ** -_HALF, profile="algebraic"),
    _rising(sympy.acosh, np.arccosh, lambda f, x: ((x - 1) * (x + 1)) ** -_HALF, (1, math.inf)),
    _rising(sympy.atanh, np.arctanh, lambda f, x: 1 / (1 - x**2), (-1, 1)),
    _rising(sympy.erf, special("erf"), lambda f, x: _ERF * f(sympy.exp, -(x**2)), total=True, profile="edge"),
    _function(sympy.erfc, special("erfc"), falling(special("erfc")), lambda f, x: -_ERF * f(sympy.exp, -(x**2)),
              total=True, profile="edge"),
    _function(sympy.gamma, special("gamma"), intervals.gamma,
              lambda f, x: f(sympy.gamma, x) * f(sympy.polygamma, S.Zero, x)),
    _function(sympy.loggamma, special("gammaln"), lambda x: rising(np.log, 0, math.inf)(intervals.gamma(x)),
              lambda f, x: f(sympy.polygamma, S.Zero, x), torch="lgamma", names=""),
    _rising(Detached, np.positive, lambda f, x: S.Zero, torch="detach", names="", total=True),
    Operation(sympy.polygamma, special("polygamma"), intervals.polygamma, "polygamma",
              lambda f, n, x: [None, f(sympy.polygamma, n + 1, x)], arity=2),
    _bessel(sympy.besselj, "jv", intervals.oscillating_bessel, (1, -1), "algebraic"),
    _bessel(sympy.bessely, "yv", intervals.oscillating_bessel, (1, -1), "algebraic"),
    _bessel(sympy.besseli, "iv", intervals.modified_bessel, (1, 1), "growth"),
    _bessel(sympy.besselk, "kv", intervals.modified_bessel, (-1, -1), "decay"),
]
# fmt: on

OPERATIONS = {operation.node.__name__: operation for operation in _TABLE}  # by `ProgramStep.kind`
NAMED = {name: operation for operation in _TABLE for name in operation.names.split()}


def operation_of(node: sympy.Basic) -> Operation | None:
    """The entry for a node, if it is an operation."""
    return OPERATIONS.get(type(node).__name__)
