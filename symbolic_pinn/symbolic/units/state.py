"""What the dimensional analysis of a text has found so far."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.symbolic.expand.frames import Frame
from symbolic_pinn.symbolic.resolve.names import Names
from symbolic_pinn.symbolic.units.columns import ColumnUnits
from symbolic_pinn.symbolic.units.dimensions import PURE, Dimension
from symbolic_pinn.symbolic.units.measures import (
    EITHER,
    TEMPERATURE_ONLY,
    Measure,
    MeasureAlgebra,
    derived,
    each,
    stand_in,
)
from symbolic_pinn.symbolic.units.registry import Unit
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


@dataclass(eq=False)
class UnitState:
    """`given` names the functions from Python, and `declared` the units of `unknown` lines.

    `fixed` are the unknowns that the caller gave values, and `bare` those of them whose values have no unit.
    `temperatures` are the names that are set to a temperature somewhere, and so are no differences.
    """

    names: Names
    frame: Frame
    space: list[str]
    algebra: MeasureAlgebra
    columns: ColumnUnits
    given: Collection[str]
    declared: dict[str, Unit]
    fixed: Collection[str]
    bare: set[str] = field(default_factory=set)
    temperatures: set[str] = field(default_factory=set)
    values: dict[tuple[object, ...], Measure] = field(default_factory=dict)  # of definitions, by name and arguments
    work: int = 0

    @property
    def axes(self) -> list[str]:
        """The coordinates in space and time."""
        return [name for name in self.names.coordinates if name not in self.names.parameters]

    def spend(self, span: Span) -> None:
        self.work += 1
        limits.enforce(self.work, limits.WORK, "checking the units takes too many steps", "use fewer definitions", span)

    def in_unit(self, unit: Unit, sample: float) -> Measure:
        return Measure(
            unit.dimension, sample, frozenset(), TEMPERATURE_ONLY if unit.offset else EITHER, bool(unit.offset)
        )

    def variable(self, name: str) -> Measure:
        """A coordinate, a field, an unknown or a function from Python."""
        names, axes = self.names, [name] * (name in self.names.coordinates)
        if line := names.fields.get(name) or names.unknowns.get(name):
            own = [parameter.name for parameter in line.parameters]
            whole = (name in names.fields and not own) or any(each in names.fields for each in own)
            axes = self.axes if whole else own
        if name in self.declared:
            return replace(self.in_unit(self.declared[name], stand_in(name)), axes=frozenset(axes))
        shifts = TEMPERATURE_ONLY if name in self.temperatures else EITHER
        return Measure(Dimension.variable(name), stand_in(name), frozenset(axes), shifts)

    def equate(self, name: str, value: Measure, node: Node) -> None:
        self.algebra.equal(self.variable(name), value, f"`{name}`", node)
        self.note_temperature(name, value)

    def note_temperature(self, name: str, value: Measure) -> None:
        if value.celsius and value.shifts & EITHER == TEMPERATURE_ONLY:
            self.temperatures.add(name)

    def is_bare(self, name: str, value: Measure, node: Node) -> bool:
        """Whether a value that is given for an unknown is a number in the unknown's own unit."""
        pure = value.dimension is None or not self.algebra.solver.reduced(value.dimension)
        scaled = name in self.declared and not self.declared[name].dimension  # in %, say, beside a name that is not
        telling = (tree.Measured, tree.Name) if scaled else tree.Measured
        return pure and not value.items and not any(isinstance(part, telling) for part in tree.walk(node))

    def overridden(self, name: str, value: Measure) -> Measure:
        """An unknown that the caller has fixed at this value."""
        body = self.names.definitions[name].body
        if not self.is_bare(name, value, body):
            self.equate(name, value, body)
            return value
        self.bare.add(name)
        sample = self.declared[name].to_si(value.sample) if name in self.declared else value.sample
        return replace(self.variable(name), sample=sample, axes=value.axes)

    def spanned(self, count: int) -> list[str]:
        """The coordinates of a shape's points, which may lie in a cross-section."""
        section = [name.name for line in self.names.lines(tree.RegionLine) for name in line.coordinates]
        return section if len(section) == count else self.space

    def over_space(self, value: Measure, order: int, node: Node) -> Measure:
        """A derivative by an operator such as `grad`, for which all directions must be lengths of one kind."""
        directions = zip(self.frame.axes, self.frame.scales, strict=True)
        lengths = [self.names.coordinates[axis] for axis, scale in directions if axis is not None and scale == 1]
        for other in lengths[1:]:
            kinds = Dimension.variable(lengths[0]), Dimension.variable(other)
            if not self.algebra.solver.equate(*kinds):
                first, second = map(self.algebra.describe, kinds)
                cause = f"the directions differ in dimension: `{lengths[0]}` is {first}, but `{other}` is {second}"
                raise CompileError(cause, node.span, "give both intervals their units, as in `[0, 20[cm]]`")
        step = Dimension.variable(lengths[0]) ** order if lengths else PURE
        return each(lambda p: derived(None if p.dimension is None else p.dimension / step, f"∇{order}", [p]), value)

    def extent(self, place: tree.PlaceClause | None) -> Dimension:
        """The dimension of a volume, an area or a length that is integrated over."""
        sites, frame = place.sites if place else (), self.frame
        pinned = {site.subject.source for site in sites if site.value is not None}
        free = [Dimension.variable(name) for name in self.space if name not in pinned]
        if frame.system != "cartesian":  # every direction is a length, also those that have no coordinate
            free = [Dimension.variable(self.names.coordinates[frame.axes[0] or 0])] * (len(frame.axes) - len(pinned))
            free = free[: len(free) - _per_length(frame)]
        return math.prod(free[1:] if len(pinned) < len(sites) else free, start=PURE)


def _per_length(frame: Frame) -> bool:
    """Whether integrals are per unit of an axial length that has no coordinate."""
    return frame.system == "cylindrical" and len(frame.axes) == 3 and frame.axes[2] is None
