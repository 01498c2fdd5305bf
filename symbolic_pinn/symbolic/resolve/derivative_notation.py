"""Quotients that are derivatives: du/dt, d^2u/dx^2, d(k*u)/dx and d/dx(k*u_x)."""

from collections.abc import Collection, Container
from dataclasses import dataclass, replace

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.resolve.suffixes import USUAL, split_letters
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


@dataclass(frozen=True)
class _Side:
    """`d`, a name, an order and bracketed arguments, all but the first optional."""

    name: str
    order: int = 1
    arguments: tuple[Node, ...] = ()


def read_derivatives(node: Node, coordinates: Collection[str], defined: Container[str]) -> Node:
    """The tree with Leibniz's notation, such as `du/dt`, read as derivatives."""

    def visit(part: Node) -> Node:
        if isinstance(part, tree.Name | tree.Number):
            return part
        part = tree.map_children(part, visit)
        return _product(part, coordinates, defined) if isinstance(part, tree.Product) else part

    return visit(node)


def _product(product: tree.Product, coordinates: Collection[str], defined: Container[str]) -> Node:
    operands, operators = [product.operands[0]], []
    for sign, operand in zip(product.operators, product.operands[1:], strict=True):
        derivative = _quotient(operands[-1], operand, coordinates, defined) if sign == "/" else None
        if derivative is None:
            operands.append(operand)
            operators.append(sign)
        elif operators[-1:] == ["/"]:
            raise CompileError("dividing by a derivative has two readings", derivative.span, "write `a/(du/dt)`")
        else:
            operands[-1] = derivative
    return tree.Product(product.span, tuple(operands), tuple(operators)) if operators else operands[0]


def _quotient(above: Node, below: Node, coordinates: Collection[str], defined: Container[str]) -> Node | None:
    if isinstance(above, tree.Negative):
        inner = _quotient(above.operand, below, coordinates, defined)
        return inner and tree.Negative(above.span, inner)
    top, bottom = _side(above), _side(below)
    if top is None or bottom is None or "d" + bottom.name in defined:
        return None
    if not isinstance(above, tree.Differential) and top.name and "d" + top.name in defined:
        return None
    if not top.name and ("d" in defined if top.arguments else not bottom.arguments):
        return None
    span = replace(above.span, length=max(1, below.span.column + below.span.length - above.span.column))
    by = _denominator(bottom, coordinates, below)
    if by is None:
        return None
    if len(by) != top.order or (top.name and top.order > 1 and not isinstance(above, tree.Differential)):
        raise CompileError("the orders above and below differ", span, "write `d^2u/dx^2` or `(du/dx)^2`")
    brackets = [side.arguments for side in (top, bottom) if side.arguments]
    operands = (tree.Name(span, top.name),) if top.name else brackets.pop(0)
    if len(operands) > 1 or len(brackets) > 1:
        raise CompileError("this derivative has more than one operand", span, "write `diff(expr, x)`")
    derivative = tree.Derivative(span, operands[0], by)
    return tree.Application(span, derivative, brackets[0]) if brackets else derivative


def _denominator(side: _Side, coordinates: Collection[str], node: Node) -> tuple[tree.Name, ...] | None:
    parts = split_letters("d" + side.name, ["d" + name for name in coordinates], node.span)
    if parts is not None:
        names = [part[1:] for part in parts]
        return tuple(tree.Name(node.span, name) for name in names + names[-1:] * (side.order - 1))
    if (stem := side.name.rstrip("0123456789")) in coordinates:
        raise CompileError(f"`{side.name}` is not a coordinate", node.span, f"write `d^2u/d{stem}^2`")
    if side.name in USUAL:
        fix = f"declare `{side.name} in [low, high]`, or define `d{side.name}`"
        raise CompileError(f"`{side.name}` is not a coordinate", node.span, fix)
    return None


def _side(node: Node) -> _Side | None:
    match node:
        case tree.Differential(operand=tree.Name(name=name), order=order):
            return _Side(name, order)
        case tree.Name(name=name) if name.startswith("d"):
            return _Side(name[1:])
        case tree.Application(function=tree.Name() | tree.Power() as function, arguments=arguments, place=None):
            side = _side(function)
            return side and replace(side, arguments=arguments)
        case tree.Power(base=tree.Name(name=name), exponent=exponent) if name.startswith("d"):
            arguments = tuple[Node, ...]()
            if isinstance(exponent, tree.Application):  # the brackets of `dx^2(u)` were read as part of the exponent
                arguments, exponent = exponent.arguments, exponent.function
            if isinstance(exponent, tree.Number) and exponent.digits.isdigit() and 0 < int(exponent.digits) < 100:
                return _Side(name[1:], int(exponent.digits), arguments)
    return None
