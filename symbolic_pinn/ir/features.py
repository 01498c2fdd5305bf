"""The switches and narrow features of a `Form`: of each block, and of the whole problem."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.symbolic.expr.program import Function, Program
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.features.found import Features
from symbolic_pinn.symbolic.model import Place

Scalars = Mapping[sympy.Basic, float]


class FormFeatures:
    """`scalars` are the unknowns' values, and `functions` evaluate `form.functions`; by default only tables do.

    A block's boxes are flat along the axes that its place pins: a hot spot at the start has no extent in time.
    """

    def __init__(self, form: Form) -> None:
        self.form = form
        self._finders: dict[Block, FeatureFinder] = {}

    def of(
        self, block: Block, scalars: Scalars | None = None, functions: Sequence[Function | None] | None = None
    ) -> Features:
        """Those of a block's own expressions and of its place."""
        if block not in self._finders:
            self._finders[block] = FeatureFinder(self.form, block.residuals, block.place)
        return self._finders[block](scalars, functions)

    def __call__(
        self, scalars: Scalars | None = None, functions: Sequence[Function | None] | None = None, initial: bool = True
    ) -> Features:
        """Those of the equations, the conditions and their integrals, with a break at each load.

        Without `initial`, those that hold at one time alone are left out.
        """
        form = self.form
        finders = [finder for place, finder in self._by_place.items() if initial or form.time not in dict(place.pinned)]
        extent = np.array([form.low, form.high])
        known = set(scalars or ())  # a load that moves with a parameter breaks no axis at one place
        loads = [load for load in form.loads if not form.parameters or load.position.free_symbols <= known]
        positions = Program([load.position for load in loads])(scalars or {})
        at_loads = Features.of(extent, [(load.axis, np.array([at])) for load, at in zip(loads, positions, strict=True)])
        return Features.joined(extent, [at_loads, *(finder(scalars, functions) for finder in finders)])

    @cached_property
    def _by_place(self) -> dict[Place, FeatureFinder]:
        return {
            place: FeatureFinder(self.form, exprs, place) for place, exprs in expressions_by_place(self.form).items()
        }


def expressions_by_place(form: Form) -> dict[Place, list[sympy.Basic]]:
    """The residuals of the equations and the conditions, and the operands of their integrals."""
    found: dict[Place, list[sympy.Basic]] = {}
    for block in form.of_kind("equation", "boundary", "initial", "jump"):
        place = Place() if block.kind == "jump" else block.place
        found.setdefault(place, []).extend(block.residuals)
    for term in nonlocal_terms(form, [expr for exprs in found.values() for expr in exprs]):
        found.setdefault(term.place, []).append(term.operand)
    return found


@lru_cache(maxsize=8)
def features_of(form: Form) -> FormFeatures:
    """One finder for all the parts of a solver, so that each search is made once."""
    return FormFeatures(form)
