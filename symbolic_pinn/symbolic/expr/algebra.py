"""Constructors for scalar expressions that neither hang nor go quietly complex or infinite, as SymPy's can."""

import math
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import sympy
from sympy import S
from sympy.core.relational import Relational

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, LimitError
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.nodes import Caputo, Impulse, Inside, Over, Slope, facts, find, has, is_complex
from symbolic_pinn.symbolic.expr.program import Program

_EXACT_BITS = 1100  # longer fractions are rounded to double precision
_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_RELATIONS |= {"==": operator.eq, "!=": operator.ne}
_TRIGONOMETRIC = (sympy.sin, sympy.cos, sympy.tan)
_LOGIC = (sympy.And, sympy.Or, sympy.Not)


def _out_of_range() -> LimitError:
    cause = f"this number is too large or too small: the limits are 1e-{limits.MAGNITUDE} and 1e{limits.MAGNITUDE}"
    return LimitError(cause, fix="use other units")


def number(digits: str) -> sympy.Expr:
    """The exact value of a literal."""
    if digits.endswith("j"):
        return number(digits[:-1]) * sympy.I
    if len(digits.lower().partition("e")[2].lstrip("+-0")) > 3:
        raise _out_of_range()
    return bounded(sympy.Rational(*Fraction(Decimal(digits)).as_integer_ratio()))


def rounded(value: float) -> sympy.Expr:
    """The shortest decimal that is this double, as an exact fraction."""
    if math.isnan(value):
        raise CompileError("this has no real value", fix="check its arguments; the imaginary unit is `1j`")
    if math.isinf(value):
        raise _out_of_range()
    return number(repr(float(value))) if abs(value) >= 10.0**-limits.MAGNITUDE else S.Zero


def is_constant(expr: sympy.Basic) -> bool:
    """Whether it has no symbol, and no function that is known only later."""
    return not facts(expr).symbols and not has(expr, Call, Over, Impulse, Slope)


def value_of(constant: sympy.Expr) -> float:
    """A constant expression in double precision."""
    return constant.p / constant.q if constant.is_Rational else float(Program([constant])({})[0])


def bounded(expr: sympy.Expr) -> sympy.Expr:
    """The expression, once it is known to be within the limits; overlong fractions are rounded."""
    if expr.is_Symbol:
        return expr
    known = facts(expr)
    limits.enforce(known.size, limits.SIZE, "this expands to too many terms", "make a part of it a field of its own")
    limits.enforce(known.depth, limits.DEPTH, "this expands to too many levels", "make a part of it a field of its own")
    terms = sympy.Add.make_args(expr)
    if all(_bits(term.as_coeff_Mul()[0]) < 900 for term in terms):
        return expr
    return sympy.Add(*[_shortened(factor) * rest for factor, rest in (term.as_coeff_Mul() for term in terms)])


def _bits(fraction: sympy.Rational) -> int:
    return max(fraction.p.bit_length(), fraction.q.bit_length())


def _shortened(fraction: sympy.Rational) -> sympy.Expr:
    if fraction and abs(math.log10(abs(fraction.p)) - math.log10(fraction.q)) > limits.MAGNITUDE:
        raise _out_of_range()
    if _bits(fraction) <= _EXACT_BITS:
        return fraction
    return sympy.Rational(*Fraction(repr(value_of(fraction))).as_integer_ratio())


def multiply(*factors: sympy.Expr) -> sympy.Expr:
    """A product, within the limits."""
    if any(factor is S.Zero for factor in factors):  # SymPy would first prove the others finite, which is slow
        return S.Zero
    return bounded(sympy.Mul(*factors))


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """A power that is real where its base is, within the limits."""
    if base.is_Symbol and exponent.is_Integer and abs(exponent.p) <= limits.EXPONENT:
        return sympy.Pow(base, exponent)
    if is_constant(base) and is_constant(exponent) and not (is_complex(base) or is_complex(exponent)):
        return _constant_power(base, exponent)
    if is_complex(exponent):
        return apply(sympy.exp, exponent * apply(sympy.log, base))
    if base.is_Rational and base <= 0:
        raise CompileError(f"a varying power of {base} has no real value", fix="bracket it as `-(a^x)`, or use `cos`")
    if is_constant(exponent):
        limits.enforce(abs(value_of(exponent)), limits.EXPONENT, "this exponent is too large", "use `exp` and `log`")
    if base is S.Exp1 or (isinstance(base, sympy.exp) and not is_complex(base)):
        return apply(sympy.exp, exponent * base.as_base_exp()[1])
    if not exponent.is_Rational:
        return sympy.Pow(base, exponent)
    if is_complex(base) and not exponent.is_Integer:
        return apply(sympy.exp, exponent * sympy.log(base, evaluate=False))
    # SymPy would raise the numerical factor to the power exactly, however long that takes.
    constants = [f for f in sympy.Mul.make_args(base) if is_constant(f) and not is_complex(f)]
    scale = sympy.Mul(*constants)
    sign = -1 if constants and value_of(scale) < 0 else 1
    rest = sympy.Mul(sign, *[f for f in sympy.Mul.make_args(base) if f not in constants])
    result = multiply(_constant_power(sign * scale, exponent), sympy.Pow(rest, exponent))
    return _real(result) if not is_complex(base) else result


def _constant_power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if base is S.One:
        return base
    b, e = value_of(base), value_of(exponent)
    if b == 0 and e < 0:
        raise CompileError("this divides by zero", fix="check the value of the divisor")
    if b < 0 and not e.is_integer():
        raise CompileError("a root of a negative number has no real value", fix="the imaginary unit is `1j`")
    if b and not abs(e * math.log10(abs(b))) <= limits.MAGNITUDE:
        raise _out_of_range()
    factor, rest = base.as_coeff_Mul()
    if exponent.is_Integer and _bits(factor) * abs(e) <= _EXACT_BITS and (rest is S.One or abs(e) <= 16):
        return bounded(base**exponent)
    if exponent.is_Rational and exponent.q == 2 and abs(e) < 4 and _bits(factor) < 20 and rest in (S.One, S.Pi):
        return base**exponent
    return rounded(b**e)


def _real(expr: sympy.Expr) -> sympy.Expr:
    if is_complex(expr) or has(expr, type(S.ComplexInfinity), type(S.NaN)):
        raise CompileError("this has no real value", fix="check its arguments; the imaginary unit is `1j`")
    return expr


def apply(function: type, *arguments: sympy.Expr) -> sympy.Expr:
    """An elementary function. SymPy's own simplifications are left out, since their time has no bound."""
    if function is sympy.Heaviside:
        arguments = arguments[:1]
    if all(map(is_constant, arguments)) and not any(map(is_complex, arguments)):
        return _constant_function(function, arguments)
    if function is sympy.exp:
        return _exponential(arguments[0])
    return function(*arguments, evaluate=False)


def _constant_function(function: type, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    if function in (sympy.Min, sympy.Max):
        return (min if function is sympy.Min else max)(arguments, key=value_of)
    if function is sympy.Abs:
        return arguments[0] if value_of(arguments[0]) >= 0 else -arguments[0]
    if function is sympy.log and value_of(arguments[0]) == 0:
        raise CompileError("the logarithm of zero is not finite", fix="check its argument")
    if function is sympy.floor:
        return rounded(math.floor(value_of(arguments[0])))
    if function is sympy.Mod:
        return arguments[0] - arguments[1] * apply(sympy.floor, arguments[0] * power(arguments[1], S.NegativeOne))
    if function is sympy.gamma and (at := value_of(arguments[0])) <= 0 and at.is_integer():
        raise CompileError(f"`gamma` has a pole at {at:g}", fix="check its argument")
    factor, rest = arguments[0].as_coeff_Mul()
    if function in _TRIGONOMETRIC and rest is S.Pi and factor.q in (1, 2, 3, 4, 6):
        return _real(function(*arguments))
    value = rounded(value_of(function(*arguments, evaluate=False)))
    simple = len(arguments) == 1 and rest is S.One and _bits(factor) < 20 and not value.is_Integer
    simple &= function is not sympy.gamma  # SymPy would work out a factorial
    return function(*arguments) if simple else value


def _exponential(exponent: sympy.Expr) -> sympy.Expr:
    """SymPy turns c*log(b) in an exponent into b^c by itself, without a bound."""
    powers, others = [], []
    for term in sympy.Add.make_args(exponent):
        logs = [factor for factor in sympy.Mul.make_args(term) if isinstance(factor, sympy.log)]
        if len(logs) == 1 and is_constant(term / logs[0]) and not is_complex(term):
            powers.append(power(logs[0].args[0], term / logs[0]))
        else:
            others.append(term)
    rest = sympy.Add(*others)
    if is_constant(rest) and not is_complex(rest):
        return multiply(*powers, _constant_function(sympy.exp, [rest]))
    return multiply(*powers, sympy.exp(rest, evaluate=not has(rest, sympy.log) and not is_complex(rest)))


def compare(left: sympy.Expr, relation: str, right: sympy.Expr) -> sympy.Basic:
    """A comparison, decided at once if its sides differ by a constant."""
    if is_complex(left) or is_complex(right):
        raise CompileError("complex values cannot be compared", fix="compare `abs`, `re` or `im` of them")
    if is_constant(difference := left - right):
        return S(bool(_RELATIONS[relation](value_of(difference), 0)))
    if has(difference, sympy.Piecewise):  # SymPy cannot hold a choice inside a test
        return _split_test(difference, relation)
    return Relational(left, right, relation, evaluate=False)


def _split_test(difference: sympy.Expr, relation: str) -> sympy.Basic:
    choices = find(difference, sympy.Piecewise)
    limits.enforce(len(choices), 4, "this test holds too many choices", "write it with `and` and `or`")
    test = S.false
    for value, condition in reversed(choices[0].args):
        branch = compare(substitute(difference, {choices[0]: value}.get), relation, S.Zero)
        test = logic(sympy.Or, logic(sympy.And, condition, branch), logic(sympy.And, logic(sympy.Not, condition), test))
    return test


def logic(kind: type, *tests: sympy.Basic) -> sympy.Basic:
    """`And`, `Or` or `Not` of tests, without those that are decided."""
    if kind is sympy.Not:
        return sympy.Not(*tests)
    deciding = S(kind is sympy.Or)
    undecided = [test for test in dict.fromkeys(tests) if test is not ~deciding]
    if deciding in undecided:
        return deciding
    if len(undecided) < 2:
        return undecided[0] if undecided else ~deciding
    limits.enforce(sum(facts(test).size for test in undecided), limits.SIZE // 10, "this test is too long", "split it")
    return kind(*undecided, evaluate=False)


def choose(branches: Sequence[tuple[sympy.Expr, sympy.Basic]]) -> sympy.Expr:
    """The value of the first branch whose test holds. The last test is true."""
    live = [branch for branch in branches if branch[1] is not S.false]
    live = live[: 1 + next(i for i, (_, test) in enumerate(live) if test is S.true)]
    if all(value == live[0][0] for value, _ in live):
        return live[0][0]
    return sympy.Piecewise(*live, evaluate=False)


def substitute(expr: sympy.Basic, rule: Callable[[Any], sympy.Basic | None]) -> Any:
    """Replace, from the outside in, each node for which `rule` has a replacement."""
    done: dict[sympy.Basic, sympy.Basic] = {}

    def visit(node: sympy.Basic) -> sympy.Basic:
        if node not in done:
            replacement = rule(node)
            done[node] = descend(node) if replacement is None else replacement
        return done[node]

    def descend(node: sympy.Basic) -> sympy.Basic:
        if isinstance(node, sympy.Piecewise):  # a branch that is ruled out may be undefined
            branches = []
            for value, test in node.args:
                if (new := visit(test)) is not S.false:
                    branches.append((visit(value), new))
                if new is S.true:
                    break
            return choose(branches)
        parts = [visit(part) for part in node.args]
        return node if all(map(operator.is_, parts, node.args)) else _rebuild(node, parts)

    return visit(expr)


def _rebuild(node: sympy.Basic, parts: list[Any]) -> sympy.Basic:
    if node.is_Pow:
        return power(*parts)
    if isinstance(node, Relational):
        return compare(parts[0], node.rel_op, parts[1])
    if isinstance(node, _LOGIC):
        return logic(type(node), *parts)
    if isinstance(node, Inside) and all(map(is_constant, parts[1:])):
        return rounded(value_of(Inside(*parts)))
    if node.is_Add or node.is_Mul or isinstance(node, Call | Caputo | Inside | Slope | Impulse | Over):
        return bounded(node.func(*parts))
    return apply(node.func, *parts)
