"""An ODE whose switches are held in given modes, and its stage equations while it slides."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.surfaces import Surfaces, sliding_equations
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values
from symbolic_pinn.solver.spectral.hidden import narrow_functions
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.stages import Stages
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Field


class Switches:
    """All that can change within a step of an ODE without a stage seeing it.

    `surfaces` lists those of the equations, which are the first `active`, and then those of the events' tests.
    `kernel` gives their levels, and then the argument of each function in `narrow`, which may have a narrow peak.
    """

    def __init__(self, system: OdeSystem) -> None:
        self.system, form = system, system.form
        own, tested = Surfaces(form, "mode"), Surfaces(form, "test")
        self.equations = [own.frozen(expr) for expr in system.kernel.exprs]
        self.tests = Program([tested.frozen(event.test, given=True) for event in form.events])
        self.resets = [Kernel(form, event.values) for event in form.events]
        self.surfaces, self.active = own.found + tested.found, len(own.found)
        levels = [surface.level for surface in self.surfaces]
        nodes = [step.node for step in Program(self.equations).steps if step.operands and jets_in(step.node)]
        nodes += [step.node for step in Program(levels).steps if step.operands]
        self.narrow = list(dict.fromkeys(each for node in nodes for each in narrow_functions(node, form.functions)))
        self.kernel = Kernel(form, [*levels, *(function.argument for function, _ in self.narrow)])
        self._systems: dict[tuple[int, ...], FrozenSystem] = {}

    def frozen(self, modes: Values, sliding: tuple[int, ...]) -> FrozenSystem:
        """The system that reads its modes from a mapping, which the caller may go on changing."""
        if sliding not in self._systems:
            self._systems[sliding] = FrozenSystem(self, sliding)
        system = copy.copy(self._systems[sliding])
        system.modes = modes
        return system


class FrozenSystem(OdeSystem):
    """One more unknown for each surface in `sliding`. Where a held formula is undefined, the true one takes over."""

    modes: Values

    def __init__(self, switches: Switches, sliding: Sequence[int]) -> None:
        natural, form = switches.system, switches.system.form
        surfaces, orders = [switches.surfaces[index] for index in sliding], natural.unknowns.order.tolist()
        equations = sliding_equations(switches.equations, surfaces, orders, form.coordinates[0].symbol)
        spans = [*natural.spans, *[None] * len(sliding)]
        blocks = tuple(Block("equation", (expr,), span=span) for expr, span in zip(equations, spans, strict=True))
        fields = (*form.fields, *[Field("share", (0,))] * len(sliding))
        super().__init__(
            replace(form, fields=fields, blocks=blocks, scales=form.scales.extended([1.0] * len(sliding))), ()
        )
        self._natural = None if sliding else natural

    def bound(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> Values:
        return super().bound(times, jets, setting) | self.modes

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        found = super().residual(times, jets, setting)
        if self._natural and not np.isfinite(found).all():
            return np.where(np.isfinite(found), found, self._natural.residual(times, jets, setting))
        return found

    def jacobians(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        found = super().jacobians(times, jets, setting)
        if (
            self._natural
            and not self.linear
            and not (defined := np.isfinite(super().residual(times, jets, setting))).all()
        ):
            return np.where(defined[..., None], found, self._natural.jacobians(times, jets, setting))
        return found


class SlidingStages(Stages):
    """Hides the further unknowns from the integrator. `shares` holds their values at the last step's stages."""

    def __init__(self, inner: Stages, count: int, tolerance: float) -> None:
        super().__init__(inner.system, inner.setting, inner.tableau)
        self.shares, self._tolerance = np.full((inner.tableau.stages, count), 0.5), np.full(count, tolerance)

    def solve(self, start: float, end: float, state: np.ndarray, tolerance: np.ndarray) -> np.ndarray | None:
        guess = np.clip(self.shares[-1], 0.0, 1.0)
        jets = super().solve(start, end, self._padded(state, guess), np.append(tolerance, self._tolerance))
        if jets is None:
            return None
        self.shares = jets[0, :, len(tolerance) :]
        return jets[..., : len(tolerance)]

    def sensitivities(self, start: float, end: float, jets: np.ndarray, state: np.ndarray) -> np.ndarray:
        found = super().sensitivities(start, end, self._padded(jets, self.shares), self._padded(state, 0.0))
        return found[..., : jets.shape[-1]]

    def noise(self, times: np.ndarray, jets: np.ndarray) -> np.ndarray:
        return super().noise(times, self._padded(jets, self.shares))[: jets.shape[-1]]

    def _padded(self, jets: np.ndarray, shares: Any) -> np.ndarray:
        more = np.zeros((*jets.shape[:-1], len(self._tolerance)))
        more[0] = shares
        return np.concatenate([jets, more], axis=-1)
