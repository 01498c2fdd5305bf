"""Derivatives of canonical expressions, point by point: a jump's own slope is the concern of `derivatives.py`."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.algebra import apply, bounded, choose, power
from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.expr.nodes import Impulse, Inside, Over, Slope, facts, has
from symbolic_pinn.symbolic.expr.operations import operation_of

# Gives the derivative of a node that it knows, such as a symbol, and None for the others.
Rule = Callable[[sympy.Expr], sympy.Expr | None]


def total_derivative(expr: sympy.Expr, axis: int, coordinates: Sequence[sympy.Symbol]) -> sympy.Expr:
    """The derivative along a coordinate, through the fields too. Normals, regions and integrals are held fixed."""

    def rule(node: sympy.Expr) -> sympy.Expr | None:
        if not node.is_Symbol:
            return None
        if jet := jet_of(node):
            return S.Zero if axis in dict(jet.pinned) else jet.raised(axis).symbol
        return S.One if node == coordinates[axis] else S.Zero

    return differentiate(expr, rule)


@lru_cache(maxsize=1 << 14)  # the checks, the scales and the solver all linearise the same terms
def partial_derivative(expr: sympy.Expr, variable: sympy.Expr) -> sympy.Expr:
    """The derivative by a symbol, or by a slope or a load taken as one, with all the others held fixed."""

    def rule(node: sympy.Expr) -> sympy.Expr | None:
        if node == variable:
            return S.One
        present = variable in facts(node).symbols if variable.is_Symbol else has(node, type(variable))
        return None if present and not isinstance(node, Slope | Impulse | Over) else S.Zero

    return differentiate(expr, rule)


def differentiate(expr: sympy.Expr, rule: Rule) -> sympy.Expr:
    """The chain rule, visiting each shared subexpression once."""
    done: dict[sympy.Expr, sympy.Expr] = {}

    def visit(node: sympy.Expr) -> sympy.Expr:
        if node not in done:
            known = rule(node)
            done[node] = bounded(_chain(node, visit)) if known is None else known
        return done[node]

    return visit(expr)


def _chain(node: sympy.Expr, slope: Callable[[sympy.Expr], sympy.Expr]) -> sympy.Expr:
    if not node.args or isinstance(node, Inside):
        return S.Zero
    if node.is_Add:
        return _sum([inner for inner in map(slope, node.args) if inner is not S.Zero])
    if isinstance(node, sympy.Piecewise):
        return choose([(slope(value), test) for value, test in node.args])
    varying = [(index, inner) for index, part in enumerate(node.args) if (inner := slope(part)) is not S.Zero]
    if node.is_Mul:
        return _sum([_product([*node.args[:i], inner, *node.args[i + 1 :]]) for i, inner in varying])
    outer = _outer(node, [index for index, _ in varying])
    return _sum([_product([factor, inner]) for factor, (_, inner) in zip(outer, varying, strict=True)])


def _sum(terms: Sequence[sympy.Expr]) -> sympy.Expr:
    return terms[0] if len(terms) == 1 else sympy.Add(*terms)


def _product(factors: Sequence[sympy.Expr]) -> sympy.Expr:
    kept = [factor for factor in factors if factor is not S.One]
    return sympy.S(kept[0]) if len(kept) == 1 else sympy.Mul(*kept)


def _outer(node: sympy.Expr, indices: Sequence[int]) -> list[sympy.Expr]:
    """The derivatives of a power or a function by some of its arguments."""
    if node.is_Pow and node.base is S.Zero:  # as in one branch of max(c, 0)^n
        return [S.Zero] * len(indices)
    if node.is_Pow:
        return [node * apply(sympy.log, node.base) if i else node.exp * power(node.base, node.exp - 1) for i in indices]
    operation = operation_of(node)
    if not (indices and operation and operation.slopes):
        return [node.fdiff(index + 1) for index in indices]
    slopes = operation.slopes(apply, *node.args)
    if any(slopes[index] is None for index in indices):
        raise CompileError(f"this differentiates `{node.func}` by its order", fix="give the order a fixed value")
    return [slopes[index] for index in indices]
