"""Which lines of the form `left = right` are definitions, and which are equations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.symbolic.resolve.mentions import Mention, mentions
from symbolic_pinn.symbolic.resolve.vocabulary import DEFINABLE, FUNCTIONS, INFINITY
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


@dataclass(frozen=True)
class Definition:
    """`name = body`, or `name(parameters) = body`."""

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
        case tree.Application(function=tree.Name(name=name), arguments=arguments, place=None):
            names = tuple(argument.name for argument in arguments if isinstance(argument, tree.Name))
            if len(set(names)) == len(arguments):
                return Definition(name, names, statement.right, statement.left.span)
    return None


class Sorter:
    """`declared` holds the coordinates, the declared fields and unknowns, and the names that the caller gave."""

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
        self._plain = {found.name for found in self._candidates.values() if not found.parameters}
        self._lefts = {i: self._mentions(tree.Name(one.span, one.name))[0] for i, one in self._candidates.items()}
        self._uses = [
            self._mentions(self._candidates[i].body if i in self._candidates else statement)
            for i, statement in enumerate(statements)
        ]
        self._by_base: dict[str, list[tuple[int, Mention]]] = defaultdict(list)
        for index, uses in enumerate(self._uses):
            for mention in uses:
                self._by_base[mention.base].append((index, mention))
        self._carriers = {left.base for left in self._lefts.values() if left.carries and self._is_named_apart(left)}
        self._carriers |= {
            use.base for uses in self._uses for use in uses if use.carries and use.name not in self._plain
        }
        self._sources = {one.name: i for i, one in self._candidates.items() if not self._is_place(i)}

    def _mentions(self, node: Node) -> list[Mention]:
        return list(mentions(node, self._coordinates, self._declared))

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
        if one.parameters and one.name in FUNCTIONS and one.name not in DEFINABLE:
            return self._overrides(index, one)
        if self._is_place(index):
            return False
        if self._lefts[index].carries:
            return not self._is_derivative(index)
        return bool(self._fields) or not any(use.base == one.name and use.carries for use in self._uses[index])

    def _is_field(self, name: str) -> bool:
        return name in self._fields if self._fields else name in self._carriers and name not in self._declared

    def _is_named_apart(self, left: Mention) -> bool:
        """Whether the base of a left side such as `u_xx` is also used alone, or with a suffix that nothing defines."""
        return any(use.name == left.base or use.name not in self._plain for _, use in self._by_base[left.base])

    def _overrides(self, index: int, one: Definition) -> bool:
        """`sign(s) = tanh(50*s)` defines a function, but `laplace(u) = u` and `mean(p) = 0` do not."""
        used = {use.base for use in self._uses[index]} - self._plain
        free = all(name in used and not self._is_field(name) for name in one.parameters)
        return free and not any(
            use.carries for use in self._mentions(self._statements[index])[1 : 1 + len(one.parameters)]
        )

    def _is_place(self, index: int) -> bool:
        """`u(L, t) = 0`, for a defined `L`, is a condition on a field `u` or on an expression of fields."""
        one, left = self._candidates[index], self._lefts[index]
        if one.parameters and (one.name in self._plain or "inf" in one.parameters):
            return True
        values = {*one.parameters}.difference(self._coordinates, self._fields)
        fixed = any(name in ("pi", *INFINITY) or name in self._plain or name in self._declared for name in values)
        return fixed and (left.carries or self._is_field(left.base)) and not self._takes_a_field(one.name)

    def _takes_a_field(self, name: str) -> bool:
        """Whether a call such as `k(u)` or `k'(u)` shows the name to be a function."""
        for call in (
            part for line in self._statements for part in tree.walk(line) if isinstance(part, tree.Application)
        ):
            function = call.function.operand if isinstance(call.function, tree.Prime) else call.function
            arguments = [argument.name for argument in call.arguments if isinstance(argument, tree.Name)]
            fields = [argument for argument in arguments if self._is_field(argument) and argument not in self._plain]
            if fields and isinstance(function, tree.Name) and function.name == name:
                return True
        return False

    def _is_derivative(self, index: int) -> bool:
        """Whether a left side such as `u_xx`, `L_x` or `ΔT` is a derivative rather than a plain name."""
        left = self._lefts[index]
        used = any(i != index and use.name == left.name for i, use in self._by_base[left.base])
        if not left.by and used and self._is_spare_constant(index):
            return False
        if left.base in self._declared:
            return left.base in self._fields
        if left.base in self._sources:
            return self._reaches(self._sources[left.base], self._is_field)
        if self._fields:
            return False
        return self._is_named_apart(left) or not (used or self._is_spare_constant(index))

    def _is_spare_constant(self, index: int) -> bool:
        """Whether the right side is a constant, and some other line can be the equation."""
        others = (i for i, line in enumerate(self._statements) if isinstance(line, tree.Equation) and not line.place)
        return self._is_constant(index) and any(i != index and self._may_be_equation(i) for i in others)

    def _may_be_equation(self, index: int) -> bool:
        left = self._lefts.get(index)
        return left is None or (left.carries and (self._is_field(left.base) or not self._is_constant(index)))

    def _is_constant(self, index: int) -> bool:
        return not self._reaches(index, lambda name: name != "pi" and (name not in FUNCTIONS or name in DEFINABLE))

    def _reaches(self, index: int, wanted: Callable[[str], bool]) -> bool:
        """Whether a right side uses, directly or through definitions, an undefined name that is wanted."""
        pending, seen = [index], {index}
        while pending:
            current = pending.pop()
            for use in self._uses[current]:
                if use.base in self._candidates[current].parameters or use.name in self._constants:
                    continue
                source = self._sources.get(use.name, self._sources.get(use.base))
                if source is None or use.base in self._fields:
                    if wanted(use.base):
                        return True
                elif source not in seen:
                    seen.add(source)
                    pending.append(source)
        return False
