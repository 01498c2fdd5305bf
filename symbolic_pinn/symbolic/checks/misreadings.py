"""Text that has a meaning, but most likely not the one that its writer had in mind."""

import re
import unicodedata
from collections.abc import Iterator

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.model import Coordinate, Model
from symbolic_pinn.symbolic.resolve.mentions import SPATIAL, mentions
from symbolic_pinn.symbolic.resolve.suffixes import LAPLACIAN, split_letters
from symbolic_pinn.syntax import lacking, tree

_CYRILLIC = str.maketrans("аеорсухіјѕкԁһԛԝАВЕКМНОРСТХУІЈЅ", "aeopcyxijskdhqwABEKMHOPCTXYIJS")
_GREEK = str.maketrans("οΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "oABEZHIKMNOPTYX")


def refuse_misreadings(model: Model) -> None:
    """Raises for the first of them. A saved file's text is rewritten instead, by its migration."""
    for line, choice in bare_choices(model):
        raise _choice_error(line, choice)
    for coordinate in idle_coordinates(model):
        name, ends = coordinate.name, f"[{coordinate.low:g}, {coordinate.high:g}]"
        raise CompileError(
            f"nothing differentiates by `{name}`, which operators over space skip but the boundary includes",
            coordinate.span,
            f"if `{name}` is a direction, name it x, y or z; if not, write `parameter {name} in {ends}`",
        )
    for unknown in model.unknowns:
        if unknown.inferred and (lack := lacking.NAMES.get(unknown.name)):
            fix = f"{lack.way}; or, to fit a constant, declare `unknown {unknown.name}`"
            raise CompileError(f"`{unknown.name}` is not defined, and {lack.cause}", unknown.span, fix)
    for name, cause, meant in slips(model):
        raise CompileError(
            cause, model.scope.inferred[name], f"write `{meant}`; or, to fit it, declare `unknown {name}`"
        )


def bare_choices(model: Model) -> Iterator[tuple[tree.Equation, tree.Choice]]:
    """The sides of differential equations such as `a + b if c else 0`, where `else 0` replaces `a` too."""
    for line in model.scope.names.lines(tree.Equation):
        for side in (line.left, line.right):
            if isinstance(side, tree.Choice) and side.bare:
                terms = (term for term in model.equations if term.span == line.span)
                if any(any(jet.orders) for term in terms for jet in jets(term.residual)):
                    yield line, side


def _choice_error(line: tree.Equation, choice: tree.Choice) -> CompileError:
    cause = "`if` has two readings here: it may choose this whole side, or only the term beside it"
    whole, narrow = "(a + b if test else c)", "a + (b if test else c)"
    text, offset = choice.source, choice.span.column - 1
    if all(part.span.line == choice.span.line for part in tree.walk(choice)):
        start, stop, first, last = 0, len(text), choice.values[0], choice.values[-1]
        if isinstance(first, tree.Sum) and 0 in choice.bare:
            start = _after_sign(text, first.operands[-2], offset)
        if isinstance(last, tree.Sum) and len(choice.tests) in choice.bare:
            stop = _after_sign(text, last.operands[0], offset) - 1
        whole = f"({text})"
        if start or stop < len(text):
            narrow = f"{text[:start]} ({text[start:stop].strip()}) {text[stop:]}".strip()
    return CompileError(cause, choice.span, f"bracket what is meant: `{narrow}` or `{whole}`")


def _after_sign(text: str, operand: tree.Node, offset: int) -> int:
    """The position just past the sign that follows an operand of a sum."""
    found = re.compile(r"[-+−–]").search(text, operand.span.column - 1 + operand.span.length - offset)
    return found.end() if found else 0


def idle_coordinates(model: Model) -> Iterator[Coordinate]:
    """Those of a whole problem that operators over space and its boundary would treat differently."""
    idle = [axis for axis in model.space if axis not in model.directions and model.coordinates[axis].span]
    if not idle:
        return
    names = model.scope.names
    nodes = [*names.statements, *(definition.body for definition in names.definitions.values())]
    if any(term.place.boundary for term in model.conditions) or (model.conditions and any(map(_has_operator, nodes))):
        terms = (*model.equations, *model.conditions)
        used = {axis for term in terms for jet in jets(term.residual) for axis in idle if jet.orders[axis]}
        written = {name for node in nodes for name in _differentiated_by(model.scope, node)}
        for coordinate in (model.coordinates[axis] for axis in idle if axis not in used):
            if coordinate.name not in written:
                yield coordinate


def _has_operator(node: tree.Node) -> bool:
    names = (part.name for part in tree.walk(node) if isinstance(part, tree.Name | tree.OperatorName))
    return any(name in SPATIAL or name.startswith(LAPLACIAN) for name in names)


def _differentiated_by(scope: Scope, node: tree.Node) -> Iterator[str]:
    coordinates = scope.names.coordinates
    for mention in mentions(node, coordinates, {*scope.names.definitions, *scope.names.unknowns, *scope.inferred}):
        yield from mention.by
    for part in tree.walk(node):
        match part:
            case tree.Suffix(letters=letters):
                yield from split_letters(letters, coordinates) or ()
            case tree.Derivative(by=by) | tree.Application(function=tree.Name(name="diff"), arguments=(_, *by)):
                yield from (name.name for name in by if isinstance(name, tree.Name))


def slips(model: Model) -> Iterator[tuple[str, str, str]]:
    """The inferred unknowns that are most likely slips, each with the cause and the name that was meant."""
    names, inferred = model.scope.names, [unknown.name for unknown in model.unknowns if unknown.inferred]
    known = [*names.coordinates, *names.fields, *names.definitions, *names.unknowns] if inferred else []
    looks = {_look(name): name for name in known}
    for name in inferred:
        cyrillic = name != (latin := name.translate(_CYRILLIC)) and latin.isascii()
        if meant := latin if cyrillic else looks.get(_look(name)):
            odd = next(
                letter for letter in name + meant if (letter in name) != (letter in meant) and not letter.isascii()
            )
            yield (
                name,
                f"`{name}` only looks like `{meant}`: the two differ in a {unicodedata.name(odd).lower()}",
                meant,
            )
        for cut in (cut for cut in range(1, len(name)) if name[:cut] in names.fields):
            if split_letters(name[cut:], [model.coordinates[axis].name for axis in model.scope.axes]):
                meant = f"{name[:cut]}_{name[cut:]}"
                yield name, f"`{name}` is not defined, and looks like the derivative `{meant}`", meant


def _look(name: str) -> str:
    return unicodedata.normalize("NFKC", name).translate(_CYRILLIC).translate(_GREEK)
