"""Complex expressions as real and imaginary parts, without expanding the real ones."""

from functools import lru_cache

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.algebra import apply, bounded, choose, multiply, power
from symbolic_pinn.symbolic.expr.nodes import Slope, is_complex

Pair = tuple[sympy.Expr, sympy.Expr]
_QUOTIENTS = {sympy.tan: (sympy.sin, sympy.cos), sympy.tanh: (sympy.sinh, sympy.cosh)}


@lru_cache(maxsize=4096)
def split(expr: sympy.Expr) -> Pair:
    """The real and the imaginary part."""
    if not is_complex(expr):
        return expr, S.Zero
    real, imaginary = _split(expr)
    return bounded(real), bounded(imaginary)


def modulus(expr: sympy.Expr) -> sympy.Expr:
    """The absolute value."""
    return power(squared_modulus(expr), S.Half) if is_complex(expr) else apply(sympy.Abs, expr)


def squared_modulus(expr: sympy.Expr) -> sympy.Expr:
    """The squared absolute value, with no root taken."""
    return sympy.Add(*[power(part, S(2)) for part in split(expr)])


def conjugate(expr: sympy.Expr) -> sympy.Expr:
    """The complex conjugate."""
    real, imaginary = split(expr)
    return real - sympy.I * imaginary


def _split(expr: sympy.Expr) -> Pair:
    if expr is sympy.I:
        return S.Zero, S.One
    if expr.is_Add:
        real, imaginary = zip(*map(split, expr.args), strict=True)
        return sympy.Add(*real), sympy.Add(*imaginary)
    if expr.is_Mul:
        product = S.One, S.Zero
        for factor in filter(is_complex, expr.args):
            product = _times(product, split(factor))
        return _times(product, (sympy.Mul(*[factor for factor in expr.args if not is_complex(factor)]), S.Zero))
    if expr.is_Pow and expr.exp.is_Integer:
        return _integer_power(split(expr.base), int(expr.exp))
    if expr.is_Pow:
        size, angle = _function(sympy.log, *split(expr.base))
        return _function(sympy.exp, *_times((size, angle), split(expr.exp)))
    if isinstance(expr, sympy.Piecewise):
        real, imaginary = (choose([(split(value)[part], test) for value, test in expr.args]) for part in (0, 1))
        return real, imaginary
    if isinstance(expr, Slope):
        real, imaginary = (Slope(part, expr.args[1]) if part != 0 else part for part in split(expr.args[0]))
        return real, imaginary
    return _function(expr.func, *split(expr.args[0]))


def _times(left: Pair, right: Pair) -> Pair:
    (a, b), (c, d) = left, right
    return bounded(multiply(a, c) - multiply(b, d)), bounded(multiply(a, d) + multiply(b, c))


def _integer_power(base: Pair, exponent: int) -> Pair:
    if exponent < 0:
        a, b = base
        scale = power(power(a, S(2)) + power(b, S(2)), S.NegativeOne)
        return _integer_power((a * scale, -b * scale), -exponent)
    if exponent == 1:
        return base
    half = _integer_power(base, exponent // 2)
    return _times(_times(half, half), base) if exponent % 2 else _times(half, half)


def _function(function: type, a: sympy.Expr, b: sympy.Expr) -> Pair:
    if function is sympy.exp:
        return apply(sympy.exp, a) * apply(sympy.cos, b), apply(sympy.exp, a) * apply(sympy.sin, b)
    if function is sympy.log:
        return apply(sympy.log, power(a, S(2)) + power(b, S(2))) / 2, apply(sympy.atan2, b, a)
    if function is sympy.sin:
        return apply(sympy.sin, a) * apply(sympy.cosh, b), apply(sympy.cos, a) * apply(sympy.sinh, b)
    if function is sympy.cos:
        return apply(sympy.cos, a) * apply(sympy.cosh, b), -apply(sympy.sin, a) * apply(sympy.sinh, b)
    if function is sympy.sinh:
        return apply(sympy.sinh, a) * apply(sympy.cos, b), apply(sympy.cosh, a) * apply(sympy.sin, b)
    if function is sympy.cosh:
        return _function(sympy.cos, -b, a)
    if function is sympy.sech:
        return _integer_power(_function(sympy.cosh, a, b), -1)
    if function in _QUOTIENTS:
        above, below = _QUOTIENTS[function]
        return _times(_function(above, a, b), _integer_power(_function(below, a, b), -1))
    raise CompileError("this function takes only real arguments", fix="apply it to `re`, `im` or `abs` of the value")
