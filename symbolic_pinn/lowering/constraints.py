"""Residual blocks that share their points, lowered together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.model import Observation


class Constraint:
    """Blocks of one kind on one place. With `divided`, each residual is divided by its divisor."""

    def __init__(self, model: Form, blocks: Sequence[Block], divided: bool = False) -> None:
        self.model, self.blocks, self.first = model, blocks, blocks[0]
        self.kind, self.group, self.place = self.first.kind, self.first.group, self.first.place
        self.labels = tuple(block.name.partition(" ")[0] for block in blocks for _ in block.residuals)
        self.spans = tuple(block.span for block in blocks for _ in block.residuals)
        near = tuple(
            expr / block.divisors[i] if divided and block.divisors else expr
            for block in blocks
            for i, expr in enumerate(block.residuals)
        )
        self.sides: tuple[tuple[sympy.Expr, ...], ...] = (
            (near,) if self.first.opposite is None else (near, self.first.opposite)
        )
        if (load := self.first.load) and not load.position.is_number:
            # The points follow the load, and this term carries the gradient of that.
            symbols = [coordinate.symbol for coordinate in model.coordinates]
            moved = load.position - symbols[load.axis]
            self.sides = tuple(
                tuple(e + moved * total_derivative(e, load.axis, symbols) for e in s) for s in self.sides
            )

    @cached_property
    def lowered(self) -> list[Lowered]:
        made: dict[tuple[sympy.Expr, ...], Lowered] = {side: Lowered(self.model, side) for side in set(self.sides)}
        return [made[side] for side in self.sides]

    @property
    def observation(self) -> Observation:
        assert self.first.observation
        return self.first.observation

    @property
    def index(self) -> int:
        """The position of the load or the observation in the form, or the periodic axis."""
        if self.first.load:
            return self.model.loads.index(self.first.load)
        return self.model.observations.index(self.observation) if self.kind == "data" else self.first.axis or 0

    def sizes(self) -> list[float]:
        return [size for block in self.blocks for size in self.model.sizes(block)]


def constraints_of(form: Form, divided: bool = False) -> list[Constraint]:
    groups: dict[object, list[Block]] = {}
    for block in form.blocks:
        alone = block.opposite is not None or block.kind == "data"
        groups.setdefault(block if alone else (block.kind, block.place), []).append(block)
    return [Constraint(form, blocks, divided) for blocks in groups.values()]
