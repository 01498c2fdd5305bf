"""What can be read from a `Form` before training: orders of derivatives, faces, and expressions at level fields."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import sympy
import torch

from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.solver.network.ansatz import Face
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms, nodes

MANY_AXES = 10  # from here on a network begins with a few sums of functions of one coordinate
MOST_INPUTS = 8  # of each further kind


def order_along(form: Form, axis: int, field: int | None = None) -> int:
    """The highest derivative along an axis in the equations."""
    jets = [jet for block in form.of_kind("equation") for expr in block.residuals for jet in nodes.jets(expr)]
    return max((jet.orders[axis] for jet in jets if field in (None, jet.field)), default=0)


def evaluated(form: Form, expr: sympy.Expr, points: np.ndarray, normals: np.ndarray | None = None) -> np.ndarray:
    """At the unknowns' first values, and with level fields. It is NaN for what needs more than that."""
    known = {c.symbol.name: points[:, axis] for axis, c in enumerate(form.coordinates)}
    known |= {atoms.normal(a).name: column for a, column in enumerate((0 * points if normals is None else normals).T)}
    known |= {symbol.name: value for symbol, value in form.vector.scalars(form.vector.start()).items()}
    known |= {j.symbol.name: form.scales.field_shift[j.field] * (not any(j.orders)) for j in nodes.jets(expr)}
    known[atoms.REGION.name] = places.region_of(form, points)
    if not (formula := Formula([sympy.sympify(expr)])).depends_only_on(known):
        return np.full(len(points), math.nan)
    like = torch.zeros(len(points), dtype=torch.float64, device="cpu")
    held = formula.trace({name: like + like.new_tensor(known[name]) for name in formula.names}, (), like)
    return formula.stacked(held, like)[:, 0].numpy()


def faces_of(form: Form, axes: Sequence[int]) -> list[Face]:
    coordinates = [(axis, form.coordinates[axis]) for axis in axes]
    return [(axis, end) for axis, c in coordinates if not c.periodic for end in (c.low, c.high)]
