"""Which lines of the form `left = right` are definitions, and which are equations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.symbolic.mentions import Mention, mentions
from symbolic_pinn.symbolic.vocabulary import FUNCTIONS
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


@dataclass(frozen=True)
class Definition:
    name: str
    parameters: tuple[str, ...]
    body: Node
    span: Span


def candidate(statement: Node) -> Definition | None:
    """The definition that a statement would be, going by its form alone."""
    if not isinstance(statement, tree.Equation) or statement.place or statement.label:
        return None
    match statement.left:
        case tree.Name(name=name):
            return Definition(name, (), statement.right, statement.left.span)
        case tree.Call(function=tree.Name(name=name), arguments=arguments, place=None):
            names = tuple(argument.name for argument in arguments if isinstance(argument, tree.Name))
            if len(set(names)) == len(arguments):
                return Definition(name, names, statement.right, statement.left.span)
    return None


class Sorter:
    """`declared` holds the coordinates, unknowns, given constants and declared fields."""

    def __init__(
        self,
        statements: Sequence[Node],
        coordinates: Collection[str],
        fields: Collection[str],
        declared: Collection[str],
        constants: Collection[str],
    ) -> None:
        self._statements, self._coordinates, self._fields = statements, coordinates, fields
        self._declared, self._constants = declared, constants
        self._candidates = {i: found for i, statement in enumerate(statements) if (found := candidate(statement))}
        self._plain = {found.name: i for i, found in self._candidates.items() if not found.parameters}
        self._lefts = {found.name: i for i, found in self._candidates.items()}
        self._uses = [self._mentions(i, statement) for i, statement in enumerate(statements)]
        self._by_base: dict[str, list[tuple[int, Mention]]] = defaultdict(list)
        for index, uses in enumerate(self._uses):
            for mention in uses:
                self._by_base[mention.base].append((index, mention))

    def _mentions(self, index: int, statement: Node) -> list[Mention]:
        found = self._candidates.get(index)
        uses = mentions(found.body if found else statement, self._coordinates, self._declared)
        return list(uses)

    def definitions(self) -> dict[int, Definition]:
        """The definitions, by the index of their statement."""
        found = {i: one for i, one in self._candidates.items() if self._defines(i, one)}
        first: dict[str, Definition] = {}
        for one in found.values():
            if first.setdefault(one.name, one) is not one:
                cause = f"`{one.name}` is already defined on line {first[one.name].span.line}"
                raise CompileError(cause, one.span, "keep one definition; a condition needs a place, as in `at x = 0`")
        return found

    def _defines(self, index: int, one: Definition) -> bool:
        if one.name in self._constants:
            return True
        if one.name in self._fields or (one.parameters and one.name in self._declared):
            return False
        if one.name in self._declared:
            fix = "rename one of the two; a starting guess is `unknown a ~ 1`, and a place is `at x = 0`"
            raise CompileError(f"`{one.name}` is both declared and defined", one.span, fix)
        if one.parameters and one.name in FUNCTIONS:
            return self._overrides(index, one)
        if one.parameters and self._is_place(one):
            return False
        left = next(mentions(tree.Name(one.span, one.name), self._coordinates, self._declared))
        if left.base != one.name:
            return not self._is_derivative(index, left)
        return bool(self._fields) or not any(use.base == one.name and use.carries for use in self._uses[index])

    def _is_field(self, name: str) -> bool:
        if self._fields:
            return name in self._fields
        return name not in self._declared and any(use.carries for _, use in self._by_base[name])

    def _overrides(self, index: int, one: Definition) -> bool:
        """`sign(s) = tanh(50*s)` defines a function, but `laplace(u) = u` and `mean(p) = 0` do not."""
        left = list(mentions(self._statements[index], self._coordinates, self._declared))
        used = {use.base for use in self._uses[index]}
        return all(
            name in used
            and name not in self._plain
            and not self._is_field(name)
            and not any(use.base == name and use.carries for use in left)
            for name in one.parameters
        )

    def _is_place(self, one: Definition) -> bool:
        """`u(L, t) = 0`, for a defined `L`, is a condition on a field `u`."""
        left = next(mentions(tree.Name(one.span, one.name), self._coordinates, self._declared))
        fixed = [name == "pi" or name in self._plain or name in self._constants for name in one.parameters]
        if left.base in self._plain and left.base == one.name:
            return True
        return any(fixed) and (left.carries or self._is_field(left.base)) and not self._is_formula(one)

    def _is_formula(self, one: Definition) -> bool:
        """Whether the name is called as a function of something that is neither a coordinate nor a constant."""
        calls = (part for statement in self._statements for part in tree.walk(statement) if isinstance(part, tree.Call))
        return any(
            isinstance(argument, tree.Name) and self._is_field(argument.name) and argument.name not in self._plain
            for call in calls
            if isinstance(call.function, tree.Name) and call.function.name == one.name
            for argument in call.arguments
        )

    def _is_derivative(self, index: int, left: Mention) -> bool:
        """Whether the left side, such as `u_xx` or `L_x`, is a derivative rather than a plain name."""
        others = [(i, use) for i, use in self._by_base[left.base] if i != index or use.name != left.name]
        used = any(use.name == left.name for _, use in others)
        constant = not self._reaches(index, lambda name: name != "pi" and name not in FUNCTIONS)
        alone = not any(
            i != index and isinstance(statement, tree.Equation) and not statement.place and self._uses_derivative(i)
            for i, statement in enumerate(self._statements)
        )
        if not left.by and used and constant and not alone:  # a difference, such as ΔT = 10
            return False
        if left.base in self._fields:
            return True
        if left.base in self._declared:
            return False
        if left.base in self._lefts and not self._is_place(self._candidates[self._lefts[left.base]]):
            return self._reaches(self._lefts[left.base], self._is_field)
        if self._fields:
            return False
        if any(use.name == left.base or use.name not in self._plain for _, use in others):
            return True
        return not used and (alone or not constant)

    def _uses_derivative(self, index: int) -> bool:
        return index not in self._candidates or any(
            use.carries and use.name not in self._plain for use in self._uses[index]
        )

    def _reaches(self, index: int, wanted: Callable[[str], bool]) -> bool:
        """Whether a right side uses, directly or through definitions, an undefined name that is wanted."""
        pending, seen = [index], {index}
        while pending:
            current = pending.pop()
            for use in self._uses[current]:
                if use.base in self._candidates[current].parameters or use.name in self._constants:
                    continue
                source = self._lefts.get(use.name, self._lefts.get(use.base))
                if source is None or use.base in self._fields:
                    if wanted(use.base):
                        return True
                elif source not in seen:
                    seen.add(source)
                    pending.append(source)
        return False
