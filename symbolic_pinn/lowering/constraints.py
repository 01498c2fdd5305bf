"""Residual blocks that share their points, lowered together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import sympy

from symbolic_pinn.geometry.shape import BLUR
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.jumps import with_jump_gradients
from symbolic_pinn.lowering.likelihood import DataTerm
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.model import Observation


class Constraint:
    """Blocks of one kind on one place. With `divided`, the residuals are those of `Form.for_loss`.

    `sides` holds the expressions, and for a block with an `opposite` those on its other side. `names`, `labels` and
    `spans` have an entry for each expression. With a `term`, the expressions are the parameters of its likelihood.
    """

    def __init__(self, model: Form, blocks: Sequence[Block], divided: bool = False) -> None:
        self.model, self.blocks, self.first = model, blocks, blocks[0]
        self.kind, self.group, self.place = self.first.kind, self.first.group, self.first.place
        self.names = tuple(block.name for block in blocks for _ in block.residuals)
        self.labels = tuple(name.partition(" ")[0] for name in self.names)
        self.spans = tuple(block.span for block in blocks for _ in block.residuals)
        self.axis = self.first.axis or 0
        self.ends = (model.coordinates[self.axis].low, model.coordinates[self.axis].high)
        self.magnitudes = [max(abs(c.low), abs(c.high)) if c.low <= c.high else 1.0 for c in model.coordinates]
        # Within rounding of an interface, a point counts as in the first material.
        self.blur = 3 * BLUR * max(self.magnitudes[axis] for axis in model.space) if self.kind == "interface" else 0.0
        self.index = self._index()
        near = tuple(expr for block in blocks for expr in (model.for_loss(block) if divided else block.residuals))
        self.term = DataTerm(self.observation) if self.kind == "data" and self.observation.noise else None
        if self.term:
            near, self.spans = self.term.exprs, self.spans * len(self.term.exprs)
        if model.moving and self.first.opposite is None:
            sizes = {
                model.unknowns[i].symbol: _size(model, model.vector.names[model.vector.ties.searchsorted(i)])
                for i in model.moving
            }
            near = tuple(with_jump_gradients(model, expr, sizes) for expr in near)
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

    def _index(self) -> int:
        """The position of the load or the observation in the form."""
        if self.first.load:
            return self.model.loads.index(self.first.load)
        return self.model.observations.index(self.observation) if self.kind == "data" else 0

    def sizes(self) -> list[float]:
        return [size for block in self.blocks for size in self.model.sizes(block)]


def _size(form: Form, name: str) -> float:
    return next(
        float(size)
        for n, size in zip(form.vector.names, form.vector.magnitudes, strict=True)
        if n.partition("(")[0] == name
    )


def sharing_points(blocks: Iterable[Block]) -> list[list[Block]]:
    """The blocks, grouped so that one pass through the network serves each group."""
    groups: dict[object, list[Block]] = {}
    for block in blocks:
        alone = block.opposite is not None or block.kind == "data"
        groups.setdefault(block if alone else (block.kind, block.place), []).append(block)
    return list(groups.values())


def constraints_of(form: Form, divided: bool = False) -> list[Constraint]:
    return [Constraint(form, blocks, divided) for blocks in sharing_points(form.blocks)]
