"""Picks the scheme that suits a problem's structure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.ir.obstacles import obstacles_of
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.steady import Steady
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.kernels.fields import kernels_of
from symbolic_pinn.solver.spectral.kernels.system import with_kernels
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.scheme import LeastSquares
from symbolic_pinn.solver.spectral.least_squares.statement import Statement
from symbolic_pinn.solver.spectral.line.discretiser import LineDiscretiser
from symbolic_pinn.solver.spectral.line.system import LineSystem
from symbolic_pinn.solver.spectral.modes.scheme import LowestModes
from symbolic_pinn.solver.spectral.modes.shapes import one_mode
from symbolic_pinn.solver.spectral.obstacles.boundary import BoundaryContact
from symbolic_pinn.solver.spectral.obstacles.newton import ContactStages, SteadyContact
from symbolic_pinn.solver.spectral.obstacles.ode import PenalisedOde
from symbolic_pinn.solver.spectral.obstacles.system import ContactSystem, without_obstacles
from symbolic_pinn.solver.spectral.scheme import Scheme, Unsupported
from symbolic_pinn.solver.spectral.space.fields import SpectralFields
from symbolic_pinn.solver.spectral.symmetry.rotation import radial
from symbolic_pinn.solver.spectral.tensor.discretiser import TensorDiscretiser
from symbolic_pinn.solver.spectral.tensor.system import TensorSystem
from symbolic_pinn.solver.spectral.time.constraints import index_reduced
from symbolic_pinn.solver.spectral.time.evolution import Evolution
from symbolic_pinn.solver.spectral.time.initial import InitialValues
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm, looks_ahead, remembers
from symbolic_pinn.solver.spectral.time.past.rewriting import with_channels
from symbolic_pinn.solver.spectral.time.shooting import Shooting
from symbolic_pinn.symbolic.expr.atoms import jets_in

_SHOCKS = 5e-3  # the least first tolerance where shocks may form, so that a run that is stopped has a result
_CONTACT_DEGREE = 3  # along a free boundary, where second derivatives jump, small elements beat a high degree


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
    if form.spectrum:
        yield _lowest_modes(form, budget)
        return
    stepped = with_channels(form) if remembers(form) and not looks_ahead(form) else radial(form)
    if (time := _start_of_ode(stepped)) is not None:
        stepped = index_reduced(stepped, time)
        conditions = stepped.of_kind("boundary", "initial")
        system = PenalisedOde(stepped, 1.0) if obstacles_of(stepped) else OdeSystem(stepped, conditions)
        yield Evolution(stepped, budget, Breakpoints(stepped), lambda _: system, 0, time)
    elif 1 <= len(form.space) <= 3 and (time := _start_of_pde(stepped)) is not None:
        with suppress(Unsupported):
            yield from (_method_of_lines(each, budget, time) for each in _discretisers(stepped, budget))
    elif form.time is None and (1 if kernels_of(form) or obstacles_of(form) else 2) <= len(form.space) <= 3:
        with suppress(Unsupported):
            yield from (_steady(stepped, each, budget) for each in _discretisers(stepped, budget))
    else:
        with suppress(Unsupported):
            yield Shooting(form, budget)
    slabs = start.fields.slabs if start and isinstance(start.fields, SpectralFields) else ()
    scheme = BoundaryContact if len(form.space) > 1 and obstacles_of(form) else LeastSquares
    yield scheme(Discretisation(Statement(form), budget), slabs, start.parameters if start else None)


def _discretiser(form: Form, budget: Budget) -> Discretiser:
    """Its form has a further field for each kernel in space, and leaves obstacles to its systems."""
    kernels = len(kernels_of(form))
    system: Callable[..., GalerkinSystem] | None
    form, system = with_kernels(form) if kernels else (form, None)
    (free, obstacles), degree = without_obstacles(form), None
    if obstacles:
        system = partial(ContactSystem, obstacles=obstacles, free=system or GalerkinSystem, stages=ContactStages)
        degree = _CONTACT_DEGREE if len(form.space) > 1 else None
    return Discretiser(
        WeakForm(free if obstacles else form), Breakpoints(form), budget.request.tol, system, degree, kernels
    )


def _discretisers(form: Form, budget: Budget) -> Iterator[Discretiser]:
    general = _discretiser(form, budget)
    if general.system is None:
        with suppress(Unsupported):
            if not general.weak.viscous:  # one element cannot hold a shock
                yield TensorDiscretiser(general, budget.request.tol, TensorSystem)
        if len(form.space) == 1 and form.time is not None:
            yield LineDiscretiser(general, budget.request.tol, LineSystem)
    yield general


def _method_of_lines(discretiser: Discretiser, budget: Budget, start: float) -> Evolution:
    weak, breakpoints, form = discretiser.weak, discretiser.breakpoints, discretiser.weak.form
    assert form.time is not None
    initial = InitialValues(form, form.time, form.of_kind("initial"))
    if not weak.order or any(jet.orders[form.time] > weak.order for jet in initial.kernel.jets):
        raise Unsupported
    first = partial(GalerkinSystem.first, discretiser, initial)
    return Evolution(form, budget, breakpoints, first, form.time, start, discretiser.aim)


def _steady(form: Form, discretiser: Discretiser, budget: Budget) -> Steady:
    if not (discretiser.weak.elliptic or kernels_of(form)):
        raise Unsupported
    return (SteadyContact if without_obstacles(form)[1] else Steady)(discretiser, budget)


def _lowest_modes(form: Form, budget: Budget) -> LowestModes:
    with suppress(Unsupported):
        if len(form.space) <= 3:
            discretiser = _discretiser(one_mode(form), budget)
            if max((order for _, _, order in discretiser.weak.cauchy), default=1) % 2:
                return LowestModes(form, discretiser, budget)
    fix = "write it with an even order in at most three dimensions, and with its conditions on the boundary"
    raise UsageError(
        "this eigenproblem has no weak form that the solver can use", form.of_kind("equation")[0].span, fix
    )


def _start_of_pde(form: Form) -> float | None:
    """The end of time at which conditions give the fields' values point by point, if there is one."""
    initial = form.of_kind("initial")
    pins = {block.place.pinned for block in initial}
    if form.time is None or form.coordinates[form.time].periodic or len(pins) != 1 or len(pin := pins.pop()) != 1:
        return None
    symbols = {symbol for block in initial for expr in block.residuals for symbol in expr.free_symbols}
    local = not any(jet.orders[axis] for block in initial for jet in jets_in(*block.residuals) for axis in form.space)
    plain = local and symbols.isdisjoint(term.symbol for term in form.nonlocal_terms)
    return pin[0][1] if plain and pin[0][1] in (form.low[form.time], form.high[form.time]) else None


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
