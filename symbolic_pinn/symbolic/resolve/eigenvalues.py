"""The `eigenvalue` line: an unknown with a value for each mode, and for each value of the other parameters."""

from collections.abc import Mapping
from dataclasses import replace

from symbolic_pinn.errors import CompileError
from symbolic_pinn.syntax import tree


def imaginary_name(name: str) -> str:
    """The unknown that holds the imaginary part of an eigenvalue of complex fields."""
    return f"{name}_imag"


def with_eigenvalue(
    unknowns: Mapping[str, tree.UnknownLine],
    parameters: Mapping[str, tree.ParameterLine],
    fields: Mapping[str, tree.FieldLine],
) -> dict[str, tree.UnknownLine]:
    """The unknowns, with the eigenvalue one of each listed parameter. Its own arguments are kept as `eigen`."""
    found = dict(unknowns)
    lines = [line for line in unknowns.values() if line.eigen is not None]
    if len(lines) > 1:
        fix = "for several modes, write `parameter mode in {1, 2, 3}` and `eigenvalue E(mode)`"
        raise CompileError("a problem has one eigenvalue", lines[1].span, fix)
    for line in lines:
        for argument in line.parameters:
            if argument.name not in parameters:
                fix = f"list the modes, as in `parameter {argument.name} in {{1, 2, 3}}`"
                raise CompileError(f"`{argument.name}` is not a parameter", argument.span, fix)
        names = dict.fromkeys([*(argument.name for argument in line.parameters), *parameters])
        listed = tuple(tree.Name(line.span, name) for name in names if not parameters[name].ends)
        found[line.name] = own = replace(line, parameters=listed, eigen=tuple(p.name for p in line.parameters))
        if any(field.complex for field in fields.values()):
            if (name := imaginary_name(line.name)) in found:
                raise CompileError(f"`{name}` names the eigenvalue's imaginary part", found[name].span, "rename it")
            found[name] = replace(own, name=name, guess=tree.Number(line.span, "0"))
    return found
