"""The `Form`: what a problem means, settled once for the torch loss and both solvers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.ir.blocks import Block, Kind
from symbolic_pinn.ir.complementarity import in_one_unit
from symbolic_pinn.ir.jumps import follows_fields, jumps_in
from symbolic_pinn.ir.nonlocal_terms import NonlocalTerm, nonlocal_terms
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.model import Context, Observation, Place
from symbolic_pinn.symbolic.scaling.scales import Scales


@dataclass(frozen=True, eq=False, kw_only=True)
class Form(Context):
    """Residual blocks over a context.

    `determined` says that the conditions alone fix the fields for any value of the unknowns. Otherwise readings
    stand in for conditions, or spare conditions fix the unknowns. `gauged` are the fields that have a gauge block.
    """

    blocks: tuple[Block, ...]
    scales: Scales
    vector: ParameterVector
    determined: bool = True
    gauged: tuple[int, ...] = ()
    members: Any = None  # of a problem with parameters, as in `Model`
    thin: tuple[int, ...] = ()  # the axes whose intervals start from no thickness

    def of_kind(self, *kinds: Kind) -> list[Block]:
        return [block for block in self.blocks if block.kind in kinds]

    @cached_property
    def observations(self) -> tuple[Observation, ...]:
        return tuple(block.observation for block in self.blocks if block.observation)

    @cached_property
    def continuous(self) -> tuple[sympy.Expr, ...]:
        """What has one value on both sides of an interface, and of a load but for its jump."""
        return next((block.opposite or () for block in self.of_kind("interface", "jump")), ())

    @cached_property
    def nonlocal_terms(self) -> tuple[NonlocalTerm, ...]:
        return nonlocal_terms(self, (expr for block in self.blocks for expr in block.residuals))

    @cached_property
    def expressions(self) -> list[sympy.Basic]:
        """Everything that the equations and conditions evaluate, the tests of their places included."""

        def tests(place: Place) -> list[sympy.Basic]:
            return [place.where, *(test for other in place.without for test in tests(other))]

        blocks = self.of_kind("equation", "boundary", "initial", "gauge")
        found = [part for block in blocks for part in (*block.residuals, *tests(block.place))]
        return found + [part for term in self.nonlocal_terms for part in (term.operand, *tests(term.place))]

    @cached_property
    def moving(self) -> list[int]:
        """The unknowns that move a jump. A derivative taken point by point misses their effect."""
        if not self.unknowns:
            return []
        exprs = [*self.expressions, *(expr for each in self.observations for expr in each.outputs)]
        nodes = [*(load.position for load in self.loads), *(node for expr in exprs for node in jumps_in(self, expr))]
        symbols = {symbol for node in nodes for symbol in node.free_symbols}
        return [index for index, unknown in enumerate(self.unknowns) if unknown.symbol in symbols]

    @cached_property
    def has_free_jump(self) -> bool:
        """Whether a term jumps at a place that the fields decide."""
        symbols = [term.symbol for term in self.nonlocal_terms]
        exprs = [expr for block in self.of_kind("equation", "boundary") for expr in block.residuals]
        return any(follows_fields(self, expr, symbols) for expr in exprs)

    def sizes(self, block: Block) -> list[float]:
        """The characteristic size of each residual of a block, as `for_loss` gives it."""
        scales, block = self.scales, block.stated or block
        if block.kind == "orthogonality":
            return [1.0] * len(block.residuals)
        if block.observation:
            return [float(block.observation.values.std()) or scales.size(block.residuals[0])]
        if block.kind == "gauge":
            return [float(scales.field_scale[field]) for field in self.gauged]
        if block.kind in ("interface", "jump"):
            axes = self.space if block.axis is None else [block.axis]
            normal = {atoms.normal(axis): sympy.Integer(axis in axes) for axis in range(len(self.coordinates))}
            return [scales.size(expr.xreplace(normal)) for expr in self.continuous]
        return [scales.size(expr, block.place) for expr in self.for_loss(block)]

    def for_loss(self, block: Block) -> tuple[sympy.Expr, ...]:
        """A block's residuals as a least-squares loss takes them: over their divisors, and each in one unit."""
        found, known = block.residuals, np.isfinite(self.high - self.low).all()
        if known and block.kind in ("equation", "boundary"):
            found = tuple(in_one_unit(self, self.scales, expr, block.place) for expr in found)
        return tuple(expr / by for expr, by in zip(found, block.divisors, strict=True)) if block.divisors else found
