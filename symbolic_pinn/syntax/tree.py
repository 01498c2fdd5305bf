"""The frozen syntax tree. Every node knows where it was written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from symbolic_pinn.errors import Span


@dataclass(frozen=True)
class Node:
    """Any part of a text."""

    span: Span

    @property
    def source(self) -> str:
        """The node as written, up to the end of its first line."""
        return self.span.text[self.span.column - 1 :][: self.span.length].strip()


@dataclass(frozen=True)
class Number(Node):
    """A literal, kept as its digits so that it stays exact."""

    digits: str


@dataclass(frozen=True)
class Name(Node):
    """A name, which may turn out to be a derivative such as `u_xx`."""

    name: str


@dataclass(frozen=True)
class OperatorName(Node):
    """A built-in function written as a sign such as ∇, which no definition can hide."""

    name: str


@dataclass(frozen=True)
class Text(Node):
    """A quoted path or column."""

    value: str


@dataclass(frozen=True)
class Measured(Node):
    """A number, which may be negative, or a column, with its unit."""

    operand: Node
    unit: str


@dataclass(frozen=True)
class Vector(Node):
    """A tuple in round brackets."""

    items: tuple[Node, ...]


@dataclass(frozen=True)
class Chain(Node):
    """Operands of one precedence, kept flat so that a long sum is not a deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


class Sum(Chain):
    """Terms joined by `+`, `-` or `&`."""


class Product(Chain):
    """Factors joined by `*`, `/`, `·` or `×`."""


class Comparison(Chain):
    """A chain such as `0 < x < 1`."""


class Logic(Chain):
    """Tests joined by `and`, or by `or`."""


@dataclass(frozen=True)
class WordTest(Node):
    """`subject is "word"`."""

    subject: Node
    word: Text
    negated: bool


@dataclass(frozen=True)
class Negative(Node):
    """A unary minus."""

    operand: Node


@dataclass(frozen=True)
class Not(Node):
    """The negation of a test."""

    operand: Node


@dataclass(frozen=True)
class Power(Node):
    """`base^exponent`."""

    base: Node
    exponent: Node


@dataclass(frozen=True)
class Choice(Node):
    """The value of the first test that holds; the last value has no test.

    `bare` indexes the values that are sums with no brackets around them, nor around the whole choice.
    """

    values: tuple[Node, ...]
    tests: tuple[Node, ...]
    bare: tuple[int, ...] = ()


@dataclass(frozen=True)
class SiteClause(Node):
    """One item after `at` or `on`: `x = 0`, or without a value `boundary` or a shape."""

    subject: Node
    value: Node | None


@dataclass(frozen=True)
class PlaceClause(Node):
    """What follows `at`, `on`, `elsewhere` or `where`."""

    sites: tuple[SiteClause, ...]
    elsewhere: bool
    where: Node | None


@dataclass(frozen=True)
class Application(Node):
    """`function(arguments)`, with the place of an integral."""

    function: Node
    arguments: tuple[Node, ...]
    place: PlaceClause | None = None


@dataclass(frozen=True)
class Ranged(Node):
    """The argument `body for variable in [low, high]` of an integral."""

    body: Node
    variable: Name
    low: Node
    high: Node


@dataclass(frozen=True)
class Suffix(Node):
    """A derivative written as `(...)_x`."""

    operand: Node
    letters: str


@dataclass(frozen=True)
class Prime(Node):
    """A derivative written with primes."""

    operand: Node
    order: int


@dataclass(frozen=True)
class Differential(Node):
    """The `d^2u` of `d^2u/dx^2`."""

    operand: Node
    order: int


@dataclass(frozen=True)
class Derivative(Node):
    """`by` repeats a coordinate once for each order."""

    operand: Node
    by: tuple[Name, ...]


@dataclass(frozen=True)
class IntervalLine(Node):
    """`x in [low, high]`, with flags such as `periodic`."""

    coordinate: Name
    low: Node
    high: Node
    flags: tuple[str, ...]


@dataclass(frozen=True)
class RegionLine(Node):
    """`(x, y) in shape`."""

    coordinates: tuple[Name, ...]
    shape: Node


@dataclass(frozen=True)
class ParameterLine(Node):
    """It has the two `ends` of a range, the `items` of a list, or a call of `values` as its `column`."""

    coordinate: Name
    ends: tuple[Node, ...] = ()
    items: tuple[Node, ...] = ()
    column: Application | None = None


@dataclass(frozen=True)
class SystemLine(Node):
    """A `spherical` or `cylindrical` line."""

    kind: str
    coordinates: tuple[Name, ...]


@dataclass(frozen=True)
class FieldLine(Node):
    """One field of a `field` line."""

    name: str
    parameters: tuple[Name, ...]
    complex: bool = False


@dataclass(frozen=True)
class UnknownLine(Node):
    """One unknown of an `unknown` line."""

    name: str
    parameters: tuple[Name, ...]
    guess: Node | None = None
    low: Node | None = None
    high: Node | None = None
    deviation: Node | None = None
    unit: str | None = None
    eigen: tuple[str, ...] | None = None  # the arguments of an `eigenvalue` line


@dataclass(frozen=True)
class Equation(Node):
    """An equation, a condition or a definition: only the names tell which."""

    label: str | None
    left: Node
    right: Node
    place: PlaceClause | None


@dataclass(frozen=True)
class Distribution(Node):
    """An `as` clause, such as `as student(4)`."""

    name: str
    argument: Node | None


@dataclass(frozen=True)
class Binding(Node):
    """`expression = column` in a `data` line."""

    left: Node
    right: Node
    noise: Node | None
    family: Distribution | None = None


@dataclass(frozen=True)
class Data(Node):
    """A `data` line."""

    path: str
    noise: Node | None
    bindings: tuple[Binding, ...]
    family: Distribution | None = None
    where: Node | None = None
    may_be_empty: bool = False  # the caller's constants may leave it no row


@dataclass(frozen=True)
class Hint(Node):
    """A `guess` or an `exact` line."""

    kind: str
    left: Node
    right: Node


@dataclass(frozen=True)
class HistoryLine(Node):
    """A line such as `y = 0.1 before t = 0`."""

    left: Node
    right: Node
    start: SiteClause


@dataclass(frozen=True)
class Reset(Node):
    """One value that an event sets."""

    left: Node
    right: Node


@dataclass(frozen=True)
class EventLine(Node):
    """A `when` line."""

    test: Node
    resets: tuple[Reset, ...]


AnyNode = TypeVar("AnyNode", bound=Node)


def children(node: Node) -> list[Node]:
    """The nodes directly below a node."""
    parts = (part for value in vars(node).values() for part in (value if isinstance(value, tuple) else (value,)))
    return [part for part in parts if isinstance(part, Node)]


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in reading order."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(children(current))


def map_children(node: AnyNode, function: Callable[[Node], Node]) -> AnyNode:
    """The node with a function applied to each node directly below it."""

    def mapped(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(mapped, value))
        return function(value) if isinstance(value, Node) else value

    return replace(node, **{key: mapped(value) for key, value in vars(node).items()})
