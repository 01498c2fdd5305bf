"""Picks the scheme that suits a problem's structure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares import LeastSquares
from symbolic_pinn.solver.spectral.scheme import Scheme, Unsupported
from symbolic_pinn.solver.spectral.space.fields import SpectralFields
from symbolic_pinn.solver.spectral.statement import Statement
from symbolic_pinn.solver.spectral.time.evolution import Evolution
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm, looks_ahead, remembers, with_channels
from symbolic_pinn.symbolic.expr.atoms import jets_in


def with_best_scheme(
    form: Form, budget: Budget, start: SolveResult | None, solve: Callable[[Scheme], SolveResult]
) -> SolveResult:
    """The result of the first scheme that can take the problem."""
    for scheme in schemes(form, budget, start):
        with suppress(Unsupported):
            return solve(scheme)
    raise AssertionError("least squares takes any problem")


def schemes(form: Form, budget: Budget, start: SolveResult | None = None) -> Iterator[Scheme]:
    """The schemes for a problem whose conditions fix its fields, best first. Least squares can take any."""
    stepped = with_channels(form) if remembers(form) and not looks_ahead(form) else form
    if (time := _start_of_ode(stepped)) is not None:
        system = OdeSystem(stepped, stepped.of_kind("boundary", "initial"))
        yield Evolution(stepped, budget, Breakpoints(stepped), system, 0, time)
    slabs = start.fields.slabs if start and isinstance(start.fields, SpectralFields) else ()
    yield LeastSquares(Discretisation(Statement(form), budget), slabs, start.parameters if start else None)


def _start_of_ode(form: Form) -> float | None:
    """The end of a lone axis at which all conditions stand, if the problem is an initial-value ODE."""
    if len(form.coordinates) > 1 or form.coordinates[0].periodic or form.regions:
        return None
    if nonlocal_terms(form, [expr for block in form.blocks if block.kind != "data" for expr in block.residuals]):
        return None
    equations, conditions = form.of_kind("equation"), form.of_kind("boundary", "initial")
    pins = {block.place.pinned for block in conditions}
    if causal := isinstance(form, ChannelForm) or bool(form.events):
        pins.add(((0, form.low[0]),))
    residuals = [expr for block in equations for expr in block.residuals]
    if len(pins) != 1 or len(residuals) != len(form.fields) or any(block.place.where != True for block in equations):  # noqa: E712
        return None
    orders = [
        max((jet.orders[0] for jet in jets_in(*residuals) if jet.field == f), default=0) for f in range(len(residuals))
    ]
    if not (any(orders) or causal) or any(
        jet.orders[0] > orders[jet.field] for block in conditions for jet in jets_in(*block.residuals)
    ):
        return None
    if form.time is None and sum(len(block.residuals) for block in conditions) < sum(orders):
        return None  # regularity at the other end, as at the centre of a sphere, is the missing condition
    return next((time for _, time in pins.pop() if time in (form.low[0], form.high[0])), None)
