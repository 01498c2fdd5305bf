"""Which names a piece of text uses, and which of them carry a derivative directly."""

from collections.abc import Collection, Container, Iterable, Iterator
from typing import NamedTuple

from symbolic_pinn.errors import Span
from symbolic_pinn.symbolic.resolve.suffixes import LAPLACIAN, split_letters, split_name
from symbolic_pinn.symbolic.resolve.vocabulary import FUNCTIONS
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

SPATIAL = ("grad", "div", "curl", "laplace", "dn")


class Mention(NamedTuple):
    """`name` as written; `base` without its suffix `by`; `carries` where a derivative or an integral acts on it."""

    name: str
    base: str
    by: tuple[str, ...]
    carries: bool
    span: Span


def mentions(node: Node, coordinates: Collection[str], known: Container[str]) -> Iterator[Mention]:
    """`known` names are never split into a base and a suffix."""
    carrying: set[int] = set()
    bound: set[int] = set()  # the variables of integrals
    for part in tree.walk(node):
        carrying.update(map(id, _differentiated(part)))
        if isinstance(part, tree.Ranged) and part.variable.name not in coordinates:
            inner = (part.variable, *tree.walk(part.body))
            bound.update(id(name) for name in inner if isinstance(name, tree.Name) and name.name == part.variable.name)
            calls = (
                call for call in inner if isinstance(call, tree.Application) and call.function.source not in FUNCTIONS
            )
            carrying.update(id(call.function) for call in calls if not bound.isdisjoint(map(id, tree.walk(call))))
        if isinstance(part, tree.Name) and id(part) not in bound:
            base, by = split_name(part.name, coordinates, known, part.span)
            laplacian = base not in known and base.startswith(LAPLACIAN) and len(base) > 1
            base = base[1:] if laplacian else base
            yield Mention(part.name, base, by, bool(by) or laplacian or id(part) in carrying, part.span)


def _differentiated(node: Node) -> Iterable[Node]:
    match node:
        case tree.Prime(operand=operand) | tree.Suffix(operand=operand) | tree.Derivative(operand=operand):
            pass
        case tree.Application(function=tree.Name(name="diff"), arguments=(operand, *_)):
            pass
        case tree.Application(function=tree.Name(name=name) | tree.OperatorName(name=name), arguments=(operand,)):
            if name not in SPATIAL:
                return ()
        case _:
            return ()
    return operand.items if isinstance(operand, tree.Vector) else (operand,)


def implied_coordinates(nodes: Iterable[Node], candidates: Collection[str], known: Container[str]) -> tuple[str, ...]:
    """Those of the candidates that the text uses. Primes imply t, and an operator over space implies x."""
    used: set[str] = set()
    spatial = False
    for node in nodes:
        for mention in mentions(node, candidates, known):
            used.update((mention.name, *mention.by))
            spatial |= mention.name in SPATIAL or mention.name == LAPLACIAN + mention.base or mention.name == LAPLACIAN
        for part in tree.walk(node):
            if isinstance(part, tree.Suffix):
                used.update(split_letters(part.letters, candidates, part.span) or ())
            elif isinstance(part, tree.Prime):
                used.add("t")
            spatial |= isinstance(part, tree.OperatorName) and part.name in SPATIAL
    if spatial and not used & (set(candidates) - {"t"}):
        used.add("x")
    return tuple(name for name in candidates if name in used)
