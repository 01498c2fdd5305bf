"""The level sets of shapes in plain torch operations, so that an exported network can tell its materials apart."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.geometry.box import Box
from symbolic_pinn.geometry.polygon import Polygon
from symbolic_pinn.geometry.primitives import Cylinder, Ellipse, HalfSpace, Implicit
from symbolic_pinn.geometry.quadrature.scattered import directions
from symbolic_pinn.geometry.shape import Difference, Intersection, Shape, Union
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.symbolic.passes.level_sets import SpatialFormula

_LOOK = 1e-4  # how far around a point to look for a shape's inside, as a share of its size
_ULPS = 4  # the rounding error of a level


def nearest(shapes: Sequence[Shape], points: Tensor) -> Tensor:
    """The index of the shape that each point is in, or is nearest to."""
    size = max(float(shape.magnitude.max()) for shape in shapes)
    steps = points.new_tensor(_LOOK * size * directions(points.shape[1]))
    around = points[:, None] + steps
    # Where two faces coincide the level is 0 with no inside nearby, so a shape with an inside wins a tie.
    lead = _ULPS * torch.finfo(points.dtype).eps * size
    scores = [level(shape, points) - lead * (level(shape, around).amin(1) < -lead).to(points) for shape in shapes]
    return torch.stack(scores, 1).argmin(1)


def level(shape: Shape, points: Tensor) -> Tensor:
    """Negative at the (..., dimension) points inside the shape, and positive outside."""
    new = points.new_tensor
    match shape:
        case Union():
            return reduce(torch.minimum, [level(part, points) for part in shape.parts])
        case Intersection():
            return reduce(torch.maximum, [level(part, points) for part in shape.parts])
        case Difference():
            return torch.maximum(level(shape.parts[0], points), -level(shape.parts[1], points))
        case Box():
            return torch.maximum(new(shape.low) - points, points - new(shape.high)).amax(-1)
        case Ellipse():
            return (_length((points - new(shape.centre)) / new(shape.radii)) - 1) * min(shape.radii)
        case HalfSpace():
            return (points * new(shape.normal)).sum(-1) - shape.offset
        case Cylinder():
            height, offsets = math.dist(shape.p, shape.q), points - new(shape.p)
            axis = (new(shape.q) - new(shape.p)) / height
            along = (offsets * axis).sum(-1)
            return torch.stack(
                [_length(offsets - along[..., None] * axis) - shape.radius, -along, along - height]
            ).amax(0)
        case Polygon():
            return _polygon(new(shape.points), points)
        case Implicit() if isinstance(source := getattr(shape.function, "__self__", None), SpatialFormula):
            formula = Formula([source.program.steps[source.program.outputs[0]].node])
            if formula.depends_only_on(names := [symbol.name for symbol in source.symbols]):
                known = dict(zip(names, points.unbind(-1), strict=True))
                return formula.trace(known, (), points[..., 0])[formula.outputs[0]]
    raise UsageError("the edge of a material depends on a table, so it cannot be exported", fix="write it as a formula")


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1).sqrt()


def _polygon(start: Tensor, points: Tensor) -> Tensor:
    """The distance to the nearest edge, negative where a ray crosses the edges an odd number of times."""
    stop, offsets = start.roll(-1, 0), points[..., None, :] - start
    edges = stop - start
    along = ((offsets * edges).sum(-1) / edges.square().sum(-1)).clamp(0, 1)
    left = edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0] > 0
    above_start, above_stop = (points[..., 1:] >= ends[:, 1] for ends in (start, stop))
    crossings = ((above_start ^ above_stop) & ~(left ^ above_start)).long().sum(-1)
    return _length(offsets - along[..., None] * edges).amin(-1) * (1 - 2 * (crossings % 2))
