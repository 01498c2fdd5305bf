"""Picks the way to solve a model on cells: directly, with the physics as a constraint, or jointly with the readings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn import inference
from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.inference import ParameterVector
from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.inverse.all_at_once_solves import first_estimate, joint_predictions, refitted, solve_joint
from symbolic_pinn.solver.inverse.frequencies import tuned_starts
from symbolic_pinn.solver.inverse.reduced import ForwardModel, solve_constrained
from symbolic_pinn.solver.kernels import ParameterValues, given_functions
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.solver.spectral.direct import solve_direct
from symbolic_pinn.solver.spectral.discretisation import Discretisation
from symbolic_pinn.solver.spectral.linalg.threads import one_thread
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields
from symbolic_pinn.solver.spectral.statement import Statement
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.checks import posedness
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.model import Integral, Model, Observation, Place, Term, UnknownFunction
from symbolic_pinn.symbolic.probing import Probe
from symbolic_pinn.symbolic.scaling import scales
from symbolic_pinn.symbolic.structure import all_jets

_FEW_READINGS = 20_000
_EXACT = 1e-6


class Driver:
    def __init__(self, model: Model, request: SolveOptions, layout: ParameterVector | None = None) -> None:
        given, self.given, self.readings = given_functions(model), model, model.observations
        self.request, self.scales, start = request, scales.estimate(model, given), request.start
        layout = (
            start.layout
            if start
            else layout or ParameterVector.of(model, _ranges(model, self.scales), self.scales.unknowns)
        )
        model = _constraints_as_readings(ParameterValues(model, layout, layout.start(), given))
        analysis = posedness.analyse(Probe(model))
        observed = {jet.field for each in model.observations for jet in atoms.jets_in(each.expr) if not any(jet.orders)}
        floating = [field for field in analysis.floating if field not in observed]
        self.model = model = _levelled(model, floating)
        gaps = posedness.analyse(Probe(model)).gaps if floating else analysis.gaps
        fitted = bool(model.unknowns) or any(isinstance(entry, UnknownFunction) for entry in model.functions)
        self.joint = bool(gaps and model.observations) or (
            fitted and (analysis.spare > 0 or analysis.surplus or not model.observations)
        )
        self.disc = Discretisation(Statement(model, with_data=self.joint), request, self.scales)
        if self.joint and (moving := self.disc.breakpoints.moving):  # it would stay at its start, and look converged
            raise IllPosedError(
                f"`{model.unknowns[moving[0]].name}` places a load or a step, which can be fitted only to readings "
                "and where the conditions alone fix the fields",
                model.unknowns[moving[0]].span,
                "state exactly the conditions that the fields need, or spread the load over a narrow Gaussian",
            )
        self.setting = ParameterValues(model, layout, start.parameters if start else layout.start(), given)
        self.slabs: Sequence[Slab] = start.fields.slabs if start and isinstance(start.fields, SpectralFields) else ()

    def solve(self) -> SolveResult:
        with one_thread(), np.errstate(all="ignore"):  # trial steps may overflow, and are then rejected
            outcome = self._solved()
        if (fit := outcome.fit) and len(self.model.observations) > len(self.readings):
            noise = {each.label: fit.noise[each.label] for each in self.readings}
            residuals = fit.residuals[: sum(len(each.values) for each in self.readings)]
            return replace(outcome, fit=replace(fit, noise=noise, residuals=residuals))
        return outcome

    def _solved(self) -> SolveResult:
        setting, slabs, search = self.setting, self.slabs, True
        if sum(len(each.values) for each in self.readings) > 2 * _FEW_READINGS and not self.request.start:
            first = Driver(_thinned(self.given), replace(self.request, keep=None), setting.layout).solve()
            assert isinstance(first.fields, SpectralFields)
            setting, slabs, search = setting.at(first.parameters), first.fields.slabs, False
            if self.joint:
                return refitted(self.disc, setting, first)
        if self.joint:
            return solve_joint(self.disc, setting, slabs)
        if self.model.observations:
            return solve_constrained(
                self.disc, setting, self._starts() if search else [setting.parameters], slabs, search
            )
        return solve_direct(self.disc, setting, slabs)

    def _starts(self) -> list[np.ndarray]:
        starts, model = [self.setting.parameters], self.model
        starts += tuned_starts(self.disc.statement.expressions, self.setting)
        if (
            len(model.coordinates) > 1
            or not self.setting.layout.size
            or self.request.start
            or self.disc.breakpoints.moving
        ):
            return starts
        disc = Discretisation(Statement(model, with_data=True), self.request, self.scales)
        try:
            return [*(first_estimate(disc, self.setting.at(start)) for start in starts), *starts]
        except Undefined:
            return starts

    def profile(self, fit: inference.Fit, name: str, level: float) -> tuple[float, float]:
        with one_thread(), np.errstate(all="ignore"):
            if self.joint:
                predict = joint_predictions(self.disc, self.setting, self.slabs[0])
            else:
                predict = ForwardModel(self.disc, self.setting, self.slabs).predict
            observations, tol = self.model.observations, self.request.tol
            return inference.profile_interval(predict, self.setting.layout, observations, fit, name, level, tol=tol)


def _thinned(model: Model) -> Model:
    """A random share of very many readings, on which the search runs."""
    share, rng = _FEW_READINGS / sum(len(each.values) for each in model.observations), np.random.default_rng(0)

    def some(each: Observation) -> Observation:
        count = len(each.values)
        rows = np.sort(rng.choice(count, max(int(share * count), min(count, 100)), replace=False))
        sigma = None if each.sigma is None else each.sigma[rows]
        return replace(each, points=each.points[rows], values=each.values[rows], sigma=sigma)

    return replace(model, observations=tuple(map(some, model.observations)))


def _constraints_as_readings(setting: ParameterValues) -> Model:
    """A condition on the unknowns alone, such as k(0) = 1, is a reading with next to no noise."""
    model, kept, readings = setting.model, [], []
    for term in model.conditions:
        if all_jets(model, term.residual):
            kept.append(term)
            continue
        varies = any(c.symbol in term.residual.free_symbols for c in model.coordinates)
        points = places.sample(model, term.place, 32 if varies else 1, np.random.default_rng(0)).points
        reader = Reader(SpectralFields(model, []), setting, 1e-6)
        size = np.abs(reader.read(sympy.Add.make_args(term.residual), points, slopes=False)).max() or 1.0
        zeros, label = np.zeros(len(points)), f"the condition on line {term.span.line if term.span else 0}"
        readings.append(Observation(term.residual, label, points, zeros, zeros + _EXACT * size, span=term.span))
    return replace(model, conditions=tuple(kept), observations=(*model.observations, *readings))


def _levelled(model: Model, fields: Sequence[int]) -> Model:
    """Gives a mean of zero to fields, such as a pressure, whose level has no effect on the others."""
    integrals = [Integral(atoms.Jet(field, (0,) * len(model.coordinates)).symbol) for field in fields]
    symbols = (atoms.integral(len(model.integrals) + index) for index in range(len(fields)))
    conditions = [Term(sympy.S(symbol), Place(), "boundary") for symbol in symbols]
    return replace(model, integrals=(*model.integrals, *integrals), conditions=(*model.conditions, *conditions))


def _ranges(model: Model, found: scales.Scales) -> dict[str, list[tuple[float, float]]]:
    """The interval that each argument of each unknown function is expected to span."""

    def interval(argument: sympy.Expr) -> tuple[float, float]:
        if jet := atoms.jet_of(argument):
            shift = 0.0 if any(jet.orders) else found.field_shift[jet.field]
            scale = found.size(argument) if any(jet.orders) else found.field_scale[jet.field]
            return shift - scale, shift + scale
        return next((c.low, c.high) for c in model.coordinates if c.symbol == argument)

    functions = (entry for entry in model.functions if isinstance(entry, UnknownFunction))
    return {function.name: [interval(argument) for argument in function.arguments] for function in functions}
