"""What a deep network takes from the equation: further inputs, and conditions that it meets by construction."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import Tensor, nn

from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.networks.field import FieldNetwork, Normalization, Pins
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.model import Context, Place

FIRST_INSTANT = 1e-14  # of the time span: it keeps the root of time differentiable at the start
_CORE = 1e-7  # of the domain: the same for the distance from a corner
_SERIES_PAIRS = 120  # half of the inputs that a series aims at
Face = tuple[int, float]  # an axis, and one of its ends


@dataclass(frozen=True)
class Ansatz:
    """Plain data, which a saved file holds. Positions and widths are in the user's units.

    | attribute | gives the network |
    |---|---|
    | `time` | the input sqrt(t) along this axis, for a start that clashes with the boundary |
    | `layers` | for each (axis, position, width), the boundary layer erf(distance / (width sqrt(t))) |
    | `steps` | for each (axis, centre, width), a tanh across a narrow feature or a boundary layer |
    | `ramps` | for each (axis, position, power), the truncated power that a jump in the equation leaves |
    | `corners` | for each (axis, position, axis, position), the direction and the log of the distance from there |
    | `poles` | for each (size, core, axis, position, ...), the potential of a point source there, and its gradient |
    | `degree` | Legendre polynomials or harmonics of each coordinate up to this degree, as its only inputs |
    | `faces` | for each (field, axis, end), the given value there (Lagaris, Likas and Fotiadis, 1998) |
    """

    time: int | None = None
    layers: tuple[tuple[int, float, float], ...] = ()
    steps: tuple[tuple[int, float, float], ...] = ()
    ramps: tuple[tuple[int, float, int], ...] = ()
    corners: tuple[tuple[int, float, int, float], ...] = ()
    degree: int = 0
    faces: tuple[tuple[int, int, float], ...] = ()
    poles: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Ansatz:
        values: dict[str, Any] = {k: tuple(map(tuple, v)) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(**values)

    def width(self, frame: Normalization) -> int:
        """The number of inputs."""
        plain = self.degree * len(frame.centre) if self.degree else len(frame.centre) + len(frame.periodic)
        single = (self.time is not None) + len(self.layers) + len(self.steps) + len(self.ramps)
        return plain + single + 3 * len(self.corners) + sum(len(pole) // 2 for pole in self.poles)


def given_value(residual: sympy.Expr) -> tuple[int, sympy.Expr] | None:
    """(field, g) for a condition that says field = g."""
    jets = nodes.jets(residual)
    if len(jets) != 1 or any(jets[0].orders) or jets[0].pinned:
        return None
    slope = partial_derivative(residual, jets[0].symbol)
    return (jets[0].field, -residual.xreplace({jets[0].symbol: 0}) / slope) if slope.is_number and slope else None


def covers(model: Context, place: Place, face: Face) -> bool:
    """Whether a place is all of a face of the box, but for its edges."""
    if place.where is not sympy.true or place.on is not None:
        return False
    if any(
        other.where is not sympy.true or other.on is not None or covers(model, other, face) for other in place.without
    ):
        return False
    return place.pinned == (face,) or (place.boundary and not place.pinned and face[0] in model.space)


def _conditions(model: Any) -> list[tuple[Place, sympy.Expr]]:
    """Those of a `Form`, or of the `Model` that a saved file gives."""
    if hasattr(model, "blocks"):
        return [(block.place, expr) for block in model.of_kind("boundary", "initial") for expr in block.residuals]
    return [(term.place, term.residual) for term in model.conditions]


def value_on(model: Context, field: int, face: Face) -> sympy.Expr | None:
    """The value that a condition gives a field on a whole face."""
    for place, residual in _conditions(model):
        if covers(model, place, face) and (given := given_value(residual)) and given[0] == field:
            return given[1].xreplace({model.coordinates[face[0]].symbol: sympy.Rational(face[1])})
    return None


def lift(model: Context, field: int, faces: Sequence[Face]) -> sympy.Expr:
    """A function with the given values on these faces, by transfinite interpolation (Gordon and Hall, 1973)."""
    total = sympy.S.Zero
    for axis in sorted({axis for axis, _ in faces}, key=lambda axis: axis != model.time):
        c, ends, before = model.coordinates[axis], [end for along, end in faces if along == axis], total
        for end in ends:
            other = sympy.Rational(c.low + c.high - end)
            share = 1 if len(ends) == 1 else (c.symbol - other) / (sympy.Rational(end) - other)
            gap = value_on(model, field, (axis, end)) - before.xreplace({c.symbol: sympy.Rational(end)})
            total += share * gap
    return total


def usual_degree(axes: int) -> int:
    """That of a `series` whose sums are trained."""
    return 2 * min(max(_SERIES_PAIRS // axes, 1), 4)


def series(frame: Normalization, scaled: Tensor, degree: int) -> Tensor:
    """Harmonics of the periodic coordinates and then Legendre polynomials of the others, degree by degree."""
    periodic = list(frame.periodic)
    straight, found = [axis for axis in range(scaled.shape[1]) if axis not in periodic], []
    if periodic:
        angles = math.pi * scaled[:, periodic]
        found += [(torch.sin, torch.cos)[n % 2]((1 + n // 2) * angles) for n in range(degree)]
    if straight:
        x = scaled[:, straight]
        before, now = torch.ones_like(x), x
        for n in range(1, degree + 1):
            found.append(now / n)
            before, now = now, ((2 * n + 1) * x * now - n * before) / (n + 1)
    return torch.cat(found, 1)


class AnsatzNetwork(FieldNetwork):
    """A field with built-in faces is their `lift`, plus the body's output times a factor that vanishes on them."""

    def __init__(
        self,
        body: nn.Module,
        frame: Normalization,
        pins: Sequence[Pins],
        locate: Callable[[Tensor], Tensor] | None,
        ansatz: Ansatz,
        model: Context,
    ) -> None:
        super().__init__(body, frame, pins, locate)
        self.ansatz, self._names = ansatz, [c.symbol.name for c in model.coordinates]
        self._faces = [[(a, end) for f, a, end in ansatz.faces if f == field] for field in range(len(frame.scale))]
        self._lifts = Formula([lift(model, field, faces) for field, faces in enumerate(self._faces)])

    def inputs(self, points: Tensor) -> Tensor:
        ansatz, frame = self.ansatz, self.frame
        found = [series(frame, frame.scaled(points), ansatz.degree) if ansatz.degree else frame.encode(points)]

        def distance(axis: int, position: float, width: float) -> Tensor:
            return (points[:, axis : axis + 1] - position) / width

        if (time := ansatz.time) is not None:
            share = distance(time, frame.centre[time] - frame.radius[time], 2 * frame.radius[time])
            root = torch.sqrt(share + FIRST_INSTANT + 1e-15 * abs(frame.centre[time]) / frame.radius[time])
            found += [2 * root - 1, *(torch.erf(distance(*layer) / root) for layer in ansatz.layers)]
        found += [torch.tanh(distance(*step)) for step in ansatz.steps]
        for axis, position, power in ansatz.ramps:
            past = distance(axis, position, frame.radius[axis])
            found.append(torch.where(past > 0, past**power, 0.0))
        for first, here, second, there in ansatz.corners:
            size = min(frame.radius[first], frame.radius[second])
            offset = torch.cat([distance(first, here, size), distance(second, there, size)], 1)
            square = offset.square().sum(1, keepdim=True) + _CORE**2
            found += [offset * square.rsqrt(), square.log() / 8]
        for size, core, *place in ansatz.poles:
            axes = [int(axis) for axis in place[::2]]
            offset = (points[:, axes] - points.new_tensor(place[1::2])) / size
            square = offset.square().sum(1, keepdim=True) + (core / size) ** 2
            if len(axes) == 1:
                found += [square.sqrt() * (size / frame.radius[axes[0]]), offset * square.rsqrt()]
            elif len(axes) == 2:
                found += [square.log() / math.log(4 * frame.radius[axes[0]] / size) - 1, offset / square]
            else:
                found += [square.rsqrt(), offset * square**-1.5]
        return found[0] if len(found) == 1 else torch.cat(found, 1)

    def outputs(self, raw: Tensor, points: Tensor) -> Tensor:
        if not self.ansatz.faces:
            return super().outputs(raw, points)
        columns, frame = points.unbind(1), self.frame
        held = self._lifts.trace(dict(zip(self._names, columns, strict=True)), (), columns[0])
        factors, offsets, one = [], [], torch.ones_like(columns[0])
        for faces, output, scale, shift in zip(self._faces, self._lifts.outputs, frame.scale, frame.shift, strict=True):
            distances = [self._distance(columns[axis], axis, end) for axis, end in faces]
            factors.append(functools.reduce(operator.mul, distances, scale * one))
            offsets.append(one * (held[output] if faces else shift))
        return torch.stack(offsets, 1) + torch.stack(factors, 1) * raw

    def _distance(self, column: Tensor, axis: int, end: float) -> Tensor:
        """It is 0 on the face and about 1 in the middle of its axis, and rises as steeply as a layer there."""
        inward = self.frame.centre[axis] - end
        widths = [math.copysign(width, inward) for *face, width in self.ansatz.steps if face == [axis, end]]
        return torch.tanh((column - end) / widths[0]) if widths else (column - end) / inward
