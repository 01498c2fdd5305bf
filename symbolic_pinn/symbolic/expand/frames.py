"""The orthonormal directions that vectors are written in: Cartesian, cylindrical or spherical."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.model import Coordinate
from symbolic_pinn.syntax import tree

_CARTESIAN = re.compile(r"[xyz]|x[0-9]+")
_THETA, _PHI = ("theta", "θ", "ϑ", "th"), ("phi", "φ", "ϕ")
_CURVED = ("r", "R", "rho", "ρ", *_THETA, *_PHI)


@dataclass(frozen=True)
class Frame:
    """`axes` holds each direction's coordinate, or None where nothing varies that way, as around a ring.

    `scales` are the lengths of unit steps in the coordinates. `volume` includes the angles that are left out.
    `misnamed` is a coordinate such as `r`, for which no line says what it measures.
    """

    system: Literal["cartesian", "cylindrical", "spherical"]
    axes: tuple[int | None, ...]
    scales: tuple[sympy.Expr, ...]
    volume: sympy.Expr = S.One
    misnamed: str | None = None

    @property
    def named(self) -> list[int]:
        """The directions that have a coordinate."""
        return [direction for direction, axis in enumerate(self.axes) if axis is not None]

    def require(self) -> None:
        if self.misnamed:
            cause = f"operators over space act on x, y, z or x1, x2, ..., and `{self.misnamed}` is none of these"
            raise CompileError(cause, fix=f"add a line `spherical {self.misnamed}` or `cylindrical {self.misnamed}`")
        if not self.axes:
            raise CompileError("there is no coordinate in space", fix="declare one, as in `x in [0, 1]`")


def read_frame(lines: Sequence[tree.SystemLine], coordinates: Sequence[Coordinate]) -> Frame:
    """The frame that a `spherical` or `cylindrical` line declares, or else the Cartesian one."""
    space = {c.name: axis for axis, c in enumerate(coordinates) if c.role == "space"}
    if not lines:
        return _cartesian(space)
    line = lines[-1]
    if len(lines) > 1:
        raise CompileError("there are two coordinate systems", line.span, "keep one")
    names = [name.name for name in line.coordinates]
    for name in line.coordinates:
        if name.name not in space or names.count(name.name) > 1:
            fix = f"list each once, and declare `{name.name} in [low, high]`"
            raise CompileError(f"`{name.name}` is not a further coordinate in space", name.span, fix)
    for other in space:
        if other not in names and (_CARTESIAN.fullmatch(other) or other in _CURVED):
            raise CompileError(f"this line leaves out `{other}`", line.span, "list every coordinate in space")
    if len(names) > 3 or names[0] in _THETA + _PHI:
        raise CompileError("expected the radius and at most two more coordinates", line.span, "start with the radius")
    return (_spherical if line.kind == "spherical" else _cylindrical)(names, space, line)


def _cartesian(space: dict[str, int]) -> Frame:
    names = sorted(filter(_CARTESIAN.fullmatch, space), key=lambda name: (len(name), name))
    others = [name for name in space if name in _CURVED or not names]
    return Frame("cartesian", tuple(space[n] for n in names), (S.One,) * len(names), misnamed=next(iter(others), None))


def _cylindrical(names: list[str], space: dict[str, int], line: tree.SystemLine) -> Frame:
    radius = variable(names[0])
    angles = [name for name in names[1:] if name in _THETA + _PHI]
    heights = [name for name in names[1:] if _CARTESIAN.fullmatch(name)]
    if len(angles) > 1 or len(heights) > 1 or len(angles) + len(heights) < len(names) - 1:
        raise CompileError("cannot tell the angle from the height", line.span, "name them `theta` and `z`")
    directions = [names[:1], angles] if angles and not heights else [names[:1], angles, heights]  # polar is a plane
    axes = tuple(space[found[0]] if found else None for found in directions)
    return Frame("cylindrical", axes, (S.One, radius, S.One)[: len(axes)], radius * (1 if angles else 2 * S.Pi))


def _spherical(names: list[str], space: dict[str, int], line: tree.SystemLine) -> Frame:
    if len(names) > 1 and (names[1] in _PHI or any(map(_CARTESIAN.fullmatch, names[1:]))):
        fix = "write `spherical r, theta, phi`, with theta measured from the pole and phi around it"
        raise CompileError("books disagree on which angle this is", line.span, fix)
    radius = variable(names[0])
    ring = radius * sympy.sin(variable(names[1])) if len(names) > 1 else radius
    axes = tuple(space[names[i]] if i < len(names) else None for i in range(3))
    return Frame("spherical", axes, (S.One, radius, ring), radius * ring * (4 * S.Pi, 2 * S.Pi, 1)[len(names) - 1])
