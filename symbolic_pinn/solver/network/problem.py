"""One problem and one request, with what every way of training a network on them shares."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import sympy
from torch import Tensor, nn

from symbolic_pinn.errors import NonFiniteError, UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.features import features_of
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.lowering.constraints import Constraint, constraints_of
from symbolic_pinn.lowering.functions import trainable
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.network import frame_of
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.quadrature import QuadratureGoal, Quadratures
from symbolic_pinn.lowering.sampling import require_domain
from symbolic_pinn.networks.field import Piecewise
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.network import choices, singularities
from symbolic_pinn.solver.network.assessment import Assessment, ErrorEquation
from symbolic_pinn.solver.network.budget import WorkBudget, cost_of_draws, cost_of_step
from symbolic_pinn.solver.network.hazards import LINEAR, Hazards
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.passes import Passes
from symbolic_pinn.solver.network.pool import PointPool
from symbolic_pinn.solver.network.result import TrainedNetwork
from symbolic_pinn.solver.network.rows import Rows
from symbolic_pinn.solver.network.sampling import Counts, PointSampler
from symbolic_pinn.solver.network.sums import given_sums
from symbolic_pinn.solver.network.weighting import Weighting, term_sizes
from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Place, UserFunction

_JUDGED_WEIGHTS = 5000  # the most weights of the iterate's own that serve as features in judging it
_MOST_BOXES = 200  # narrow features of one constraint that get points of their own
_BAND_GROWTH = 1.3  # as a wide layer doubles
_OVERSIZED = 30.0  # the most by which an equation's size may exceed that of its linearised terms
_DOUBTED = 1e-2  # the estimate below which hazards are looked for, whatever the tolerance
_INNER_POINTS = 2**14  # of a nonlocal term in one block


class Candidate(NamedTuple):
    """A judged network. `tangents` are the networks whose weights `assessment.response` moves."""

    net: nn.Module
    parameters: np.ndarray
    modules: Mapping[str, nn.Module]
    tangents: Sequence[nn.Module]
    assessment: Assessment
    converged: bool


class TrainingProblem:
    """`tol` is the error sought here, and `least_spreads` bounds from below what errors are relative to.

    `targets` give the values that some constraints should have, as at the start of a later window in time.
    """

    def __init__(self, model: Form, request: SolveOptions) -> None:
        require_domain(model, "solving")
        for event in model.events:
            fix = 'use method="spectral", which locates events'
            raise UsageError(f"a network cannot be trained through the event `{event.text}`", event.span, fix)
        self.model, self.request, self.device = model, request, choices.device_of(request.device)
        self.budget = WorkBudget(request, (0.1 if len(model.coordinates) == 1 else 1) * (1 + 99 * self.on_gpu))
        self.frame = frame_of(model, model.scales)
        self.sums = given_sums(model, self.frame)
        self.layout = request.start.layout if request.start else model.vector
        self.first_parameters = self.layout.start() if request.start is None else request.start.parameters
        self.constraints = constraints_of(model, divided=True)
        self.weighting = Weighting(self.constraints, request.weights, request.tol)
        self.tol = self.weighting.tolerance(request.tol)
        if not self.weighting.roots():
            raise UsageError("every term has weight 0", fix="give at least one of them a weight above 0")
        self.targets: dict[Constraint, Callable[[Tensor], Tensor]] = {}
        self._bands: dict[int, float] = {}  # by the number of weights
        self.held = False  # whether the unknowns are held at trial values
        self.least_spreads: np.ndarray | float = 0.0
        self.form, self.newest = model, list[Trainable]()  # the whole problem, and the last iterate of it in any fork
        self.has_trained_functions = any(map(trainable, model.functions))
        self._finder, self.sharp = features_of(model), singularities.Singularities.of(model)
        self._bind(np.random.default_rng(request.seed))
        self.find_features(self.first_parameters)

    @property
    def on_gpu(self) -> bool:
        return self.device.type != "cpu"

    def _bind(self, rng: np.random.Generator) -> None:
        self.rng, self.pieces = rng, Subdomains(self.model, lambda: self._latest.parameters().tolist())
        self._settings = {fine: Quadratures(self.pieces, fine) for fine in (False, True)}

    def fork(self) -> TrainingProblem:
        """A copy for one way of training, with its own weights and random numbers."""
        other = copy.copy(self)
        other.weighting = self.weighting.copied()
        other._bind(np.random.default_rng(self.rng.integers(2**62)))
        return other

    def find_features(self, parameters: np.ndarray) -> None:
        """The narrow features at these values of the unknowns. `sure` is False if one could not be followed."""
        values = ParameterValues(self.model, self.layout, parameters)
        found, small = self._finder(values.scalars), singularities.small_materials(self.model)
        self.features, self.boxes = replace(found, boxes=np.concatenate([found.boxes, small])), {}
        self.sure = found.complete
        sharp, self._sources = self.sharp, small
        for c in self.constraints if len(self.features.boxes) or sharp.layers or sharp.diffusing else ():
            if c.kind in ("equation", "boundary", "initial"):
                own = np.concatenate([self._finder.of(block, values.scalars).boxes for block in c.blocks])
                if c.kind == "equation":
                    self._sources = np.concatenate([self._sources, own[:_MOST_BOXES]])
                boxes = singularities.graded_boxes(self.model, sharp, c.place, np.concatenate([small, own]))
                self.boxes[c] = boxes[:: len(boxes) // _MOST_BOXES + 1]

    def iterate_of(
        self,
        net: nn.Module,
        parameters: np.ndarray | None = None,
        modules: Mapping[str, nn.Module] | None = None,
        fixed: bool = False,
    ) -> Trainable:
        """The iterate from now on. `modules` replace the user's own, by name."""
        given = modules or {}
        entries = (UserFunction(f.name, given[f.name]) if f.name in given else f for f in self.model.functions)
        if isinstance(net, Piecewise) and net.locate is not None:
            net.locate = self.pieces
        start = self.first_parameters if parameters is None else parameters
        self._latest = Trainable(
            replace(self.model, functions=tuple(entries)), self.layout, net, start, self.device, fixed
        )
        if self.model is self.form:
            self.newest[:] = [self._latest]
        return self._latest

    def successor(self, net: nn.Module, old: Trainable) -> Trainable:
        """The iterate of another network, with the old one's unknowns."""
        return self.iterate_of(net, old.parameters(), self.modules_of(old))

    def modules_of(self, iterate: Trainable) -> dict[str, nn.Module]:
        return {self.model.functions[index].name: module for index, module in iterate.modules.items()}

    def started(self, iterate: Trainable, fit: Callable[[Rows], None], counts: Counts) -> Trainable:
        """Fits the network to the `guess` lines. If the equations are undefined there, it tries other levels."""
        guesses = {index: field.guess for index, field in enumerate(self.model.fields) if field.guess is not None}
        if guesses:
            fit(self._rows_towards(guesses, iterate, counts))
        first_error = None
        for level in (0.0,) if isinstance(self.request.network, nn.Module) else (0.0, 0.5, -0.5):
            try:
                if level:
                    levels = np.add(self.frame.shift, level * np.array(self.frame.scale))
                    fit(self._rows_towards(dict(enumerate(levels.tolist())), iterate, counts))
                self.measure(iterate)
                return iterate
            except NonFiniteError as error:
                first_error = first_error or error
        assert first_error is not None
        raise first_error

    def _rows_towards(self, shapes: Mapping[int, sympy.Expr | float], iterate: Trainable, counts: Counts) -> Rows:
        still = (0,) * len(self.model.coordinates)
        exprs = tuple(Jet(field, still).symbol - shape for field, shape in shapes.items())
        roots = {Constraint(self.model, [Block("equation", exprs)]): 1 / self.model.scales.field_scale[list(shapes)]}
        sampler = PointSampler(self.model, roots, self._settings[False], self.rng, self.device)
        sheets = sampler.sheets(sampler.even(counts), iterate, not iterate.passes.traceable)
        return Rows.of(sheets, iterate.vector.new_zeros(self.layout.size))

    def measure(self, iterate: Trainable) -> None:
        """Checks that every row is finite, and corrects the equations' sizes.

        A source counts towards them, as sharp fields need. A term such as exp(u) counts as it is at this iterate.
        """
        state = iterate.state()._replace(read=iterate.passes.reader)  # which refuses an unsound network
        for found, *_ in replace(self.sampler(iterate), boxes={}).even(Counts(128, 32)):
            block = BlockTensors(found.take(slice(1024)), self._settings[False], iterate.vector)
            values = np.abs(on_host(block.values(state)))
            if not np.isfinite(values).all() and (error := block.explain(state)):
                raise error
            if found.constraint.group == "pde":
                sizes = self.weighting.sizes[found.constraint]
                slopes = np.zeros_like(sizes) if block.batches[0].sums else term_sizes(block, state, self.model)
                np.minimum(sizes, _OVERSIZED * slopes, out=sizes, where=slopes > 0)
                np.maximum(sizes, np.quantile(values, 0.75, axis=0), out=sizes)
        self._refine_rules(iterate)

    def _refine_rules(self, iterate: Trainable) -> None:
        """Fits the quadrature of the nonlocal terms to the network."""
        roots = {c: np.ones(1) for c in self.constraints if any(term.rule for term in c.lowered[0].sums)}
        for fine, setting in self._settings.items() if roots else ():
            goal = QuadratureGoal(self.tol * (0.01 if fine else 0.03), _INNER_POINTS * (1 + 7 * fine))
            for found, *_ in PointSampler(self.model, roots, setting, self.rng, self.device).even(Counts(32, 32)):
                BlockTensors(found.take(slice(32)), setting, iterate.vector).refine(iterate.state(), goal)

    def sampler(self, iterate: Trainable, judging: bool = False) -> PointSampler:
        """Judging keeps the rows that the network should meet by construction, in case it does not."""
        roots = self.weighting.roots(judging)
        met = {c: choices.met_by(iterate.net, c) for c in roots}
        roots = {c: r * ~met[c] if c.kind == "periodic" or not judging else r for c, r in roots.items()}
        roots = {constraint: found for constraint, found in roots.items() if found.any()}
        setting, taper = self._settings[judging], partial(singularities.tapered, self.form, self.sharp, self._sources)
        sampler = PointSampler(self.model, roots, setting, self.rng, self.device, self.boxes, self.targets, taper)
        if choices.is_shallow(iterate.net):
            return replace(sampler, clustered=True)
        built_in = [c for c in roots if met[c].all()]
        return replace(sampler, corners=self.sharp.corners, met=built_in, sudden=bool(self.sharp.broken))

    @cached_property
    def equations(self) -> int:
        return max((len(c.labels) for c in self.constraints if c.group == "pde"), default=1)

    def counts(self, rows: float) -> Counts:
        """The points that give the equations about this many rows."""
        faces = sum(c.group in ("boundary", "initial") and c.kind != "periodic" for c in self.constraints)
        return choices.point_counts(math.ceil(rows / self.equations), faces, len(self.model.coordinates))

    def cost_of_judging(self, columns: int, rows_per_column: float) -> float:
        readings = sum(len(observation.values) for observation in self.model.observations)
        rows = math.ceil(1.3 * rows_per_column * columns) + readings
        draws = len(self.constraints) + sum(map(len, self.boxes.values()))
        return (1.5 + bool(readings)) * cost_of_step(rows, columns) + cost_of_draws(draws, self.model.shape is not None)

    def judged(
        self,
        iterate: Trainable,
        spare: nn.Module,
        rows_per_column: float,
        pool: int = 0,
        caution: Callable[[float], float] = lambda _: 1.0,
    ) -> tuple[Candidate, ErrorEquation]:
        """The verdict on an iterate, with the weights of `spare` as further features.

        With `pool`, each point is chosen among that many by its residual, so that a thin front gets its share.
        `caution` gives a factor for the linearised estimate.
        """
        own = iterate.passes.traceable and iterate.passes.size <= _JUDGED_WEIGHTS * (1 + self.on_gpu)
        tangents = [iterate.passes] * own + [Passes(spare.to(iterate.vector), self.model)]
        columns, p = sum(tangent.size for tangent in tangents), iterate.parameters()
        self.budget.spend(self.cost_of_judging(columns, rows_per_column))
        if self.layout.size:
            self.find_features(p)
        self._refine_rules(iterate)
        sampler, keeping, iterate.passes.keeping = self.sampler(iterate, True), iterate.passes.keeping, False
        counts = self.counts(max(rows_per_column * columns, 300))
        if pool:
            (candidates := PointPool(sampler, counts, pool)).weigh(sampler, iterate)
        drawn = candidates.choose(sampler, counts) if pool else sampler.even(counts)
        rows = Rows.of(sampler.sheets(drawn, iterate, bool(iterate.extras)), self.weighting.prior(iterate, True))
        points = iterate.vector.new_tensor(places.sample(self.model, Place(), 1024, self.rng).points)
        equation = ErrorEquation(iterate, tangents, rows, points, self.budget)
        whole = (each for each in drawn if (c := each.draw.constraint).group == "pde" and c.place == Place())
        crowded = next(whole, None) if pool or self.boxes else None
        found = equation.assess(self.tol, self.least_spreads, self.held, crowded)
        iterate.passes.keeping = keeping
        steady = found.fit is None or self.weighting.learn(found.fit)
        self.tol = self.tol if found.fit is None else self.weighting.tolerance(self.request.tol, equation.band)
        found = found._replace(error=found.error * caution(found.error))
        if found.error <= max(self.request.tol, _DOUBTED):
            found = self._doubted(found, iterate, equation)
        converged = found.error <= self.tol and not found.unseen and found.settled and steady and self.sure
        nets = [] if found.response is None else [tangent.net for tangent in tangents]
        return Candidate(iterate.net, p, self.modules_of(iterate), nets, found, converged), equation

    def hazards(self, equation: ErrorEquation) -> Hazards:
        iterate, points = equation.iterate, equation.points
        setting = ParameterValues(iterate.model, self.layout, iterate.parameters())
        return Hazards(self.model, setting, on_host(points), lambda jets: on_host(iterate.passes.jets(points, jets)))

    def _doubted(self, found: Assessment, iterate: Trainable, equation: ErrorEquation) -> Assessment:
        """What may be wrong though the estimate is small. A wide layer's band must have stopped growing with it."""
        hazards = self.hazards(equation)
        size = len(iterate.vector)
        before = self._bands[max(smaller)] if (smaller := [n for n in self._bands if 2 * n <= size]) else 0.0
        self._bands = {**self._bands, size: equation.band}
        growing = choices.is_shallow(iterate.net) and equation.band > _BAND_GROWTH * before + 1e-3 * self.tol
        settled = found.settled and not growing and not hazards.grazes(found.error, equation.spreads)
        error, span = found.error, self.form.high - self.form.low
        if hazards.amplified(error) > max(LINEAR, error):
            error, settled = max(error, LINEAR), False
        held = choices.half_waves(iterate.net)
        missed = max(hazards.growth_of_waves(span, held), hazards.resonance(span, held))
        error = max(error, min(math.sqrt(equation.physics.loss) * missed, 1.0))
        if self.model is self.form and not equation.fitted:
            error = max(error, equation.unexplained())
        return found._replace(error=error, unseen=hazards.obstacle(), settled=settled)

    def fields_of(self, candidate: Candidate) -> TrainedNetwork:
        net, p, modules, tangents, found, _ = candidate
        scalars = p[: len(self.layout.names)].tolist()
        return TrainedNetwork(self.form, net, scalars, modules, tangents, found.response, found.variations)

    def report(self, stage: str, iterate: Trainable, losses: Mapping[str, float]) -> None:
        best = self.request.best
        self.request.report(
            f"{stage}, {len(iterate.vector)} weights",
            fraction=self.budget.fraction,
            error=best.error_estimate if best and math.isfinite(best.error_estimate) else math.nan,
            losses=losses,
            unknowns=dict(zip(self.layout.names, iterate.parameters().tolist(), strict=False)),
        )
