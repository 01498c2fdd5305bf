"""Lark's parse tree to the frozen one: a method for each rule of the grammar."""

import re
from dataclasses import replace
from typing import Any

from lark import Token, Tree

from symbolic_pinn import limits
from symbolic_pinn.errors import ParseError, Span
from symbolic_pinn.syntax import lacking, tree
from symbolic_pinn.syntax.tree import Node

_PLAIN = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−–∗⋅∙", "0123456789---*··") | {0x2264: "<=", 0x2265: ">=", 0x2260: "!="}
_PRIMES = {"″": 2, "‴": 3}
_OPERATORS = {
    "∇": ["grad"],
    "∇·": ["div"],
    "∇×": ["curl"],
    "∇2": ["laplace"],
    "∇^2": ["laplace"],
    "∇4": ["laplace", "laplace"],
    "∆": ["laplace"],
    "√": ["sqrt"],
}
_ORDER = re.compile(r"(?:(?:\^|\*\*)[0-9]+|[⁰¹²³⁴-⁹]+)$")


class Builder:
    def __init__(self, text: str, file: str) -> None:
        self._lines, self._file = text.split("\n"), file
        self._bracketed: dict[int, Node] = {}

    def span(self, at: Any) -> Span:
        """The span of a token or a rule, cut off at the end of its first line."""
        line = self._lines[at.line - 1]
        end = at.end_column if at.end_line == at.line else len(line) + 1
        return Span(self._file, at.line, at.column, end - at.column, line)

    def build(self, item: Any, depth: int = 0) -> Any:
        if not isinstance(item, Tree):
            return item
        span = self.span(item.meta)
        limits.enforce(depth, 2 * limits.NESTING, "this is nested too deeply", "name its parts in definitions", span)
        return getattr(self, item.data)(span, *[self.build(child, depth + 1) for child in item.children])

    def _name(self, token: Token) -> tree.Name:
        return self.name(self.span(token), token)

    def formula(self, span: Span, expr: Node) -> Node:
        return expr

    def interval(self, span: Span, subject: Node, low: Node, high: Node, *flags: Token) -> list[Node]:
        for flag in flags:
            if flag not in ("periodic", "time"):
                raise ParseError(f"unexpected `{flag}`", self.span(flag), "an interval may be `periodic` or `time`")
        if not isinstance(subject, tree.Name):
            raise ParseError("an interval belongs to one name", subject.span, "write a line such as `x in [0, 1]`")
        return [tree.IntervalLine(span, subject, low, high, tuple(map(str, flags)))]

    def region(self, span: Span, subject: Node, shape: Node) -> list[Node]:
        items = subject.items if isinstance(subject, tree.Vector) else (subject,)
        names = tuple(item for item in items if isinstance(item, tree.Name))
        if len(names) < len(items):
            raise ParseError("expected names of coordinates", subject.span, "write `(x, y) in shape`")
        if len(names) == 1 and isinstance(shape, tree.Vector):
            raise ParseError("an interval has square brackets", shape.span, f"write `{names[0].name} in [low, high]`")
        return [tree.RegionLine(span, names, shape)]

    def parameter(self, span: Span, name: tree.Name, given: Any, where: Node | None) -> list[Node]:
        if _reads_file(given, "values"):
            return [tree.ParameterLine(span, name, column=_filtered(given, where) if where else given)]
        if where or not isinstance(given, dict):
            fix = 'write `[0, 1]`, `{1, 2, 5}` or `values("file.csv", "column")`; only the last takes `where`'
            raise ParseError("a parameter has a range or a list", (where or given).span, fix)
        return [tree.ParameterLine(span, name, **given)]

    def ends(self, span: Span, *ends: Node) -> dict[str, tuple[Node, ...]]:
        return {"ends": ends}

    def listing(self, span: Span, *items: Node) -> dict[str, tuple[Node, ...]]:
        return {"items": items}

    def system(self, span: Span, kind: Token, *names: Token) -> list[Node]:
        return [tree.SystemLine(span, str(kind), tuple(map(self._name, names)))]

    def signature(self, span: Span, name: Token, *parameters: Token) -> tree.FieldLine:
        return tree.FieldLine(span, self._name(name).name, tuple(map(self._name, parameters)))

    def fields(self, span: Span, keyword: Token, *fields: tree.FieldLine) -> list[Node]:
        return [replace(field, complex=keyword.startswith("complex")) for field in fields]

    def unknowns(self, span: Span, *unknowns: tree.UnknownLine) -> list[Node]:
        """In `a, b > 0`, the names without restrictions share those that follow them."""
        shared = [unknowns[-1]]
        for unknown in reversed(unknowns[:-1]):
            if not (unknown.guess or unknown.low or unknown.high):
                unit = shared[-1].unit if unknown.unit is None else unknown.unit
                unknown = replace(
                    shared[-1], span=unknown.span, name=unknown.name, parameters=unknown.parameters, unit=unit
                )
            shared.append(unknown)
        return [*reversed(shared)]

    def unknown(self, span: Span, signature: tree.FieldLine, unit: Token | None, *restrictions: Any) -> Node:
        merged = {key: node for restriction in restrictions for key, node in restriction.items()}
        if len(merged) < sum(map(len, restrictions)):
            raise ParseError("a guess or a bound is given twice", span, "write `unknown a ~ 1 in [0, 10]`")
        return tree.UnknownLine(
            signature.span, signature.name, signature.parameters, unit=unit and unit[1:-1], **merged
        )

    def eigenvalue(self, span: Span, signature: tree.FieldLine, unit: Token | None, guess: Node | None) -> list[Node]:
        line = tree.UnknownLine(signature.span, signature.name, signature.parameters, guess, eigen=())
        return [replace(line, unit=unit and unit[1:-1])]

    def guess(self, span: Span, value: Node, deviation: Node | None) -> dict[str, Node]:
        return {"guess": value} | ({"deviation": deviation} if deviation else {})

    def bound(self, span: Span, relation: Token, value: Node) -> dict[str, Node]:
        side = {">": "low", "<": "high"}.get(relation.translate(_PLAIN)[0])
        if side is None:
            raise ParseError(f"`{relation}` is not a bound", span, "write `> low`, `< high` or `~ guess`")
        return {side: value}

    def bounds(self, span: Span, low: Node, high: Node) -> dict[str, Node]:
        return {"low": low, "high": high}

    def equation(self, span: Span, label: Token | None, left: Node, right: Node, place: Any) -> list[Node]:
        if place and place.where and not place.sites and any(_reads_file(p, "table") for p in tree.walk(right)):
            right, place = _filtered(right, place.where), None
        return [tree.Equation(span, str(label) if label else None, left, right, place)]

    def data(self, span: Span, path: Token, noise: Node | None, family: Any, *rest: Any) -> list[Node]:
        return [tree.Data(span, path[1:-1], noise, rest[:-1], family, rest[-1])]

    def binding(self, span: Span, left: Node, right: Node, noise: Node | None, family: Any) -> Node:
        return tree.Binding(span, left, right, noise, family)

    def distribution(self, span: Span, name: Token, argument: Node | None) -> Node:
        return tree.Distribution(span, str(name), argument)

    def hint(self, span: Span, kind: Token, left: Node, right: Node) -> list[Node]:
        return [tree.Hint(span, str(kind), left, right)]

    def history(self, span: Span, label: Token | None, left: Node, right: Node, start: tree.SiteClause) -> list[Node]:
        return [tree.HistoryLine(span, left, right, start)]

    def event(self, span: Span, test: Node, *resets: tree.Reset) -> list[Node]:
        return [tree.EventLine(span, test, resets)]

    def reset(self, span: Span, left: Node, right: Node) -> Node:
        return tree.Reset(span, left, right)

    def place(self, span: Span, *parts: Any) -> Node:
        *sites, where = parts
        elsewhere = isinstance(sites[0], Token)
        return tree.PlaceClause(span, () if elsewhere else tuple(sites), elsewhere, where)

    def part(self, span: Span, where: Node) -> Node:
        return tree.PlaceClause(span, (), False, where)

    def site(self, span: Span, subject: Node, value: Node | None) -> Node:
        return tree.SiteClause(span, subject, value)

    def choice(self, span: Span, *parts: Node) -> Node:
        bare = (
            i for i, part in enumerate(parts[::2]) if isinstance(part, tree.Sum) and id(part) not in self._bracketed
        )
        return tree.Choice(span, parts[::2], parts[1::2], tuple(bare))

    def disjunction(self, span: Span, *parts: Any) -> Node:
        return tree.Logic(span, *_chain(parts))

    conjunction = disjunction

    def inversion(self, span: Span, operand: Node) -> Node:
        return tree.Not(span, operand)

    def comparison(self, span: Span, *parts: Any) -> Node:
        return tree.Comparison(span, *_chain(parts))

    def word_test(self, span: Span, subject: Node, verb: Token, word: Token) -> Node:
        return tree.WordTest(span, subject, tree.Text(self.span(word), word[1:-1]), verb.endswith("not"))

    def sum(self, span: Span, *parts: Any) -> Node:
        return tree.Sum(span, *_chain(parts))

    def product(self, span: Span, *parts: Any) -> Node:
        return tree.Product(span, *_chain(parts))

    def signed(self, span: Span, sign: Token, operand: Node) -> Node:
        if sign != "+" and isinstance(operand, tree.Measured) and isinstance(operand.operand, tree.Number):
            return tree.Measured(span, tree.Negative(span, operand.operand), operand.unit)  # -5[degC] is above 0 K
        return operand if sign == "+" else tree.Negative(span, operand)

    def operator(self, span: Span, sign: Token, operand: Node) -> Node:
        for name in _OPERATORS["".join(sign.translate(_PLAIN).split())]:
            operand = tree.Application(span, tree.OperatorName(span, name), (operand,))
        return operand

    def advection(self, span: Span, velocity: Node, sign: Token, operand: Node) -> Node:
        if isinstance(velocity, tree.Sum):
            raise ParseError("`·∇` follows a sum", span, "bracket the sum: `((U + V)·∇)U`")
        gradient = tree.Application(span, tree.OperatorName(span, "grad"), (operand,))
        return tree.Application(span, tree.OperatorName(span, "dot"), (velocity, gradient))

    def power(self, span: Span, base: Node, exponent: Node) -> Node:
        return tree.Power(span, base, exponent)

    def call(self, span: Span, function: Node, *parts: Any) -> Node:
        return tree.Application(span, function, parts[:-1], parts[-1])

    def ranged_call(self, span: Span, function: Node, argument: Node) -> Node:
        return tree.Application(span, function, (argument,))

    def ranged(self, span: Span, body: Node, variable: tree.Name, low: Node, high: Node) -> Node:
        return tree.Ranged(span, body, variable, low, high)

    def measured(self, span: Span, operand: Node, unit: Token) -> Node:
        column = isinstance(operand, tree.Application) and operand.function.source == "column"
        if isinstance(operand, tree.Name) and unit[1:-1].strip().isdigit():
            raise ParseError(lacking.INDEXING.cause, self.span(unit), lacking.INDEXING.way)
        if not (column or isinstance(operand, tree.Number | tree.Text)):
            fix = "square brackets are for units, as in `20[cm]` and `2*pi*1[Hz]`; vectors and calls use round ones"
            raise ParseError("a unit follows a number, a column or a declared unknown", self.span(unit), fix)
        return tree.Measured(span, operand, unit[1:-1])

    def suffix(self, span: Span, operand: Node, letters: Token) -> Node:
        return tree.Suffix(span, operand, letters[1:])

    def prime(self, span: Span, operand: Node, marks: Token) -> Node:
        return tree.Prime(span, operand, checked_order(sum(_PRIMES.get(mark, 1) for mark in marks), span))

    def superscript(self, span: Span, base: Node, digits: Token) -> Node:
        return tree.Power(span, base, self.number(self.span(digits), digits))

    def number(self, span: Span, digits: Token) -> Node:
        return tree.Number(span, digits.translate(_PLAIN))

    def text(self, span: Span, quoted: Token) -> Node:
        return tree.Text(span, quoted[1:-1])

    def name(self, span: Span, name: str) -> tree.Name:
        return tree.Name(span, "pi" if name == "π" else str(name))

    def group(self, span: Span, *items: Node) -> Node:
        if len(items) > 1:
            return tree.Vector(span, items)
        self._bracketed[id(items[0])] = items[0]
        return replace(items[0], bare=()) if isinstance(items[0], tree.Choice) else items[0]

    def differential(self, span: Span, sign: Token, operand: Node) -> Node:
        return tree.Differential(span, operand, _split_order(sign, span)[1])

    def partial(self, span: Span, sign: Token, operand: Node, below: Token) -> Node:
        parts = [_split_order(part.strip(), span) for part in below.split("∂")[1:]]
        by = tuple(self.name(self.span(below), name) for name, order in parts for _ in range(order))
        if len(by) != _split_order(sign, span)[1]:
            raise ParseError("the orders above and below differ", span, "write `∂²u/∂x²` or `(∂u/∂x)²`")
        return tree.Derivative(span, operand, by)

    def partial_of(self, span: Span, sign: Token, below: Token, operand: Node) -> Node:
        return self.partial(span, sign, operand, below)


def checked_order(order: int, span: Span | None = None) -> int:
    limits.enforce(order, limits.ORDER, "this derivative's order is too high", "write it as a system", span)
    return order


def _reads_file(node: Any, *functions: str) -> bool:
    match node:
        case tree.Application(function=tree.Name(name=name), arguments=(tree.Text(), *_)):
            return name in functions
    return False


def _filtered(node: Any, where: Node) -> Any:
    """The expression with a filter on the rows of each file that it reads."""
    if not _reads_file(node, "table", "values"):
        return tree.map_children(node, lambda part: _filtered(part, where))
    if node.place:
        raise ParseError("this table has two filters", where.span, "join them with `and`")
    return replace(node, place=tree.PlaceClause(where.span, (), False, where))


def _split_order(text: str, span: Span) -> tuple[str, int]:
    found = _ORDER.search(text)
    if not found:
        return text, 1
    return text[: found.start()], checked_order(int(found[0].translate(_PLAIN).lstrip("^*")), span)


def _chain(parts: tuple[Any, ...]) -> tuple[tuple[Node, ...], tuple[str, ...]]:
    return parts[::2], tuple(sign.translate(_PLAIN) for sign in parts[1::2])
