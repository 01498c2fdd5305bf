"""Parameters that the caller sets to one value, which makes them constants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from symbolic_pinn.errors import UsageError
from symbolic_pinn.symbolic.resolve.definitions import candidate
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


def set_parameters(statements: Sequence[Node], constants: Mapping[str, Node]) -> tuple[list[Node], set[str]]:
    """The statements without the lines of those parameters, and their names. Only their own readings are kept."""
    names = {line.coordinate.name for line in statements if isinstance(line, tree.ParameterLine)} & set(constants)
    kept = [line for line in statements if not (isinstance(line, tree.ParameterLine) and line.coordinate.name in names)]
    for name in sorted(names):
        for line in (line for line in kept if _needs_list(line, name)):
            fix = f"list the one value, as in `parameter {name} in {{...}}`, and filter the data with `where`"
            raise UsageError(f"`{name}` cannot be set, since this line tells its experiments apart", line.span, fix)
        kept = [_own_rows(line, name) if isinstance(line, tree.Data) else line for line in kept]
    return kept, names


def _needs_list(line: Node, name: str) -> bool:
    if isinstance(line, tree.UnknownLine):
        return any(parameter.name == name for parameter in line.parameters)
    tested = (part.subject for part in tree.walk(line) if isinstance(part, tree.WordTest | tree.SiteClause))
    definition = candidate(line)
    reads = definition and name in definition.parameters and any(isinstance(p, tree.Text) for p in tree.walk(line))
    return bool(reads) or any(isinstance(subject, tree.Name) and subject.name == name for subject in tested)


def _own_rows(line: tree.Data, name: str) -> tree.Data:
    own = [binding for binding in line.bindings if isinstance(binding.left, tree.Name) and binding.left.name == name]
    column = own[0].right if own else tree.Text(line.span, name)
    test: Node = tree.Comparison(line.span, (column, tree.Name(line.span, name)), ("==",))
    where = tree.Logic(line.span, (line.where, test), ("and",)) if line.where else test
    return replace(line, bindings=tuple(b for b in line.bindings if b not in own), where=where, may_be_empty=True)
