"""Obstacles in an initial-value ODE, which a penalty holds."""

from __future__ import annotations

from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.obstacles import penalised
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.symbolic.expr.algebra import rounded

_STIFFNESS = 10.0  # over the target of a run
_STIFFER = 100.0  # in the check; a mass that strikes an obstacle passes it by the root of the ratio less


class PenalisedOde(OdeSystem):
    """The penalty stiffens with the target, and again in the check, so that the error estimate includes its error."""

    def __init__(self, stated: Form, stiffness: float) -> None:
        self._stated, self._stiffness = stated, stiffness
        super().__init__(penalised(stated, rounded(stiffness)), stated.of_kind("boundary", "initial"))

    def restarted(self, target: float) -> PenalisedOde:
        return self if self._stiffness == _STIFFNESS / target else PenalisedOde(self._stated, _STIFFNESS / target)

    def enriched(self) -> PenalisedOde:
        return PenalisedOde(self._stated, _STIFFER * self._stiffness)
