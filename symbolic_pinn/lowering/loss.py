"""The mean squared errors of a whole problem, and their weighted sum."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import GROUPS
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import Inputs, Quadratures
from symbolic_pinn.lowering.collocation import BlockTensors, Draw, draw
from symbolic_pinn.lowering.constraints import Constraint, constraints_of
from symbolic_pinn.symbolic.model import Context

Weights = Mapping[str, float] | str | None

INTERIOR, BOUNDARY = 1024, 256  # points for the equations, and for each other constraint


class WeightedBlock(NamedTuple):
    """A block, and for each of its expressions the root of its weight."""

    block: BlockTensors
    roots: Tensor


def require_domain(model: Context, purpose: str) -> None:
    missing = [c.name for c in model.coordinates if not math.isfinite(c.high - c.low)]
    if missing:
        raise UsageError(
            f"{purpose} needs a domain, but {missing[0]} has no range",
            fix=f"add a line such as {missing[0]} in [0, 1], or call residual() with your own points",
        )


def weights_by_expression(constraints: Sequence[Constraint], weights: Weights) -> list[list[float]]:
    """The user's weight for each expression of each constraint: its group's times its label's."""
    if not (weights is None or weights == "auto" or isinstance(weights, Mapping)):
        raise UsageError(f"weights is {weights!r}", fix='pass "auto", or a dict such as {"data": 10}')
    given = weights if isinstance(weights, Mapping) else {}
    names = [*GROUPS, *dict.fromkeys(label for c in constraints for label in c.labels if label)]
    for name, weight in given.items():
        if name not in names:
            raise UsageError(f"there is no term {name!r} to weight", fix=f"choose from {', '.join(names)}")
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
            raise UsageError(f"the weight of {name!r} is {weight!r}", fix="pass a plain number, 0 or more")
    return [
        [given.get(c.group, 1.0) * (given.get(label, 1.0) if label and label != c.group else 1.0) for label in c.labels]
        for c in constraints
    ]


class Loss:
    """Holds the collocation points, and their tensors for the dtype and device last used."""

    def __init__(self, form: Form, setting: Quadratures) -> None:
        require_domain(form, "a loss")
        self.setting, self.constraints = setting, constraints_of(form, divided=True)
        self.interior, self.boundary = INTERIOR, BOUNDARY
        self.rng = np.random.default_rng(0)
        self._draws: list[Draw] = []
        self._blocks: tuple[object, list[BlockTensors]] = (None, [])
        self._parts: tuple[object, list[WeightedBlock]] = (None, [])

    @cached_property
    def _sizes(self) -> list[list[float]]:
        return [constraint.sizes() for constraint in self.constraints]

    def resample(self) -> None:
        self._draws = [
            draw(c, self.interior if c.group == "pde" else self.boundary, self.rng) for c in self.constraints
        ]
        self._blocks, self._parts = (None, []), (None, [])

    def parts(self, like: Tensor, weights: Weights) -> list[WeightedBlock]:
        """The blocks that have a weight above 0."""
        if not self._draws:
            self.resample()
        factors = weights_by_expression(self.constraints, weights)
        where = (like.dtype, like.device, self.setting.pieces.positions())
        with torch.inference_mode(False):
            if self._blocks[0] != where:
                self._blocks = (where, [BlockTensors(found, self.setting, like) for found in self._draws])
            if self._parts[0] != (key := (where, factors, weights == "auto")):
                self._parts = (key, self._weighted(like, factors, weights == "auto"))
        return self._parts[1]

    def _weighted(self, like: Tensor, factors: list[list[float]], scaled: bool) -> list[WeightedBlock]:
        blocks, totals = self._blocks[1], dict.fromkeys(GROUPS, 0)
        members = [block.count if block.constraint.kind == "data" else bool(block.count) for block in blocks]
        for block, count in zip(blocks, members, strict=True):
            totals[block.constraint.group] += count * len(block.constraint.labels)
        parts = []
        for index, (block, count) in enumerate(zip(blocks, members, strict=True)):
            if count and any(factors[index]):
                shares = np.array(factors[index]) * count / totals[block.constraint.group]
                # Roots are applied before squaring, so that residuals in large units do not overflow float32.
                roots = np.sqrt(shares) / (self._sizes[index] if scaled else 1.0)
                parts.append(WeightedBlock(block, like.new_tensor(roots)))
        return parts


def mean_squares(parts: Sequence[WeightedBlock], state: Inputs) -> dict[str, Tensor]:
    """The weighted mean square of each group that has any part."""
    found: dict[str, Tensor] = {}
    for block, roots in parts:
        group, term = block.constraint.group, (block.values(state) * roots).square().sum() / block.count
        found[group] = found[group] + term if group in found else term
    if found and not torch.compiler.is_compiling() and not torch.isfinite(torch.stack([*found.values()])).all():
        for block, _ in parts:
            if error := block.explain(state):
                raise error
    return {group: found[group] for group in GROUPS if group in found}
