"""One problem and one request, with what every stage of a deep solve shares."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from symbolic_pinn.errors import NonFiniteError, UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.lowering.constraints import Constraint, constraints_of
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.network import frame_of
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.quadrature import Quadratures
from symbolic_pinn.lowering.sampling import require_domain
from symbolic_pinn.networks.field import FieldNetwork
from symbolic_pinn.solver.network import choices
from symbolic_pinn.solver.network.assessment import Assessment, Assessor
from symbolic_pinn.solver.network.gauss_newton import GaussNewton, Rows
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.network import TrainedNetwork
from symbolic_pinn.solver.network.sampling import Drawn, PointSampler
from symbolic_pinn.solver.network.weighting import Weighting
from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Place, UserFunction

_JUDGED_WEIGHTS = 6000  # the most weights of the iterate's own that serve as features in judging it
_GUESS_STEPS = 15


class TrainingProblem:
    def __init__(self, model: Form, request: SolveOptions) -> None:
        require_domain(model, "solving")
        self.model, self.request, self.device = model, request, choices.device_of(request.device)
        self.rng = np.random.default_rng(request.seed)
        self.scales, self.frame = model.scales, frame_of(model, model.scales)
        self.layout = request.start.layout if request.start else model.vector
        self.pieces = Subdomains(model, lambda: self._latest.parameters().tolist())
        self._settings = {fine: Quadratures(self.pieces, fine) for fine in (False, True)}
        built_in = request.start is None and not isinstance(request.network, nn.Module)
        self.constraints = [c for c in constraints_of(model, divided=True) if not (built_in and c.kind == "periodic")]
        self.weighting = Weighting(self.constraints, request.weights, request.tol)
        if not self.weighting.roots():
            raise UsageError("every term has weight 0", fix="give at least one of them a weight above 0")

    def default_network(self, rung: int, sharp: bool = False) -> FieldNetwork:
        return choices.default_network(self.frame, self.pieces, rung, self.device, self.request.seed + rung, sharp)

    def iterate_of(self, net: nn.Module, parameters: np.ndarray, modules: Mapping[str, nn.Module]) -> Trainable:
        """The iterate from now on. `modules` replace the user's own, by name."""
        entries = (UserFunction(f.name, modules[f.name]) if f.name in modules else f for f in self.model.functions)
        if isinstance(net, FieldNetwork) and net.locate is not None:
            net.locate = self.pieces
        self._latest = Trainable(
            replace(self.model, functions=tuple(entries)), self.layout, net, parameters, self.device
        )
        return self._latest

    def first_iterate(self) -> Trainable:
        request, start = self.request, self.request.start
        parameters = self.layout.start() if start is None else start.parameters
        if start is not None and isinstance(start.fields, TrainedNetwork):
            iterate = self.iterate_of(copy.deepcopy(start.fields.net), parameters, start.fields.functions)
            self._measure(iterate)
            return iterate
        if request.network is None:
            net: nn.Module = self.default_network(0)
        else:
            net = choices.chosen_network(request.network, self.frame, self.pieces, request.seed)
        return self.started(self.iterate_of(net, parameters, {}))

    def started(self, iterate: Trainable) -> Trainable:
        """Fits the network to the `guess` lines. If the equations are undefined there, it tries other levels."""
        guesses = {index: field.guess for index, field in enumerate(self.model.fields) if field.guess is not None}
        if guesses and iterate.tangent:
            self._fit(iterate, guesses)
        first_error = None
        for level in (
            (0.0, 0.5, -0.5) if iterate.tangent and not isinstance(self.request.network, nn.Module) else (0.0,)
        ):
            try:
                if level:
                    self._fit(
                        iterate, {i: shift + level * self.frame.scale[i] for i, shift in enumerate(self.frame.shift)}
                    )
                self._measure(iterate)
                return iterate
            except NonFiniteError as error:
                first_error = first_error or error
        assert first_error is not None
        raise first_error

    def _fit(self, iterate: Trainable, shapes: Mapping[int, object]) -> None:
        still = (0,) * len(self.model.coordinates)
        exprs = tuple(Jet(field, still).symbol - shape for field, shape in shapes.items())
        wanted = Constraint(self.model, [Block("equation", exprs)])
        roots = {wanted: 1 / self.scales.field_scale[list(shapes)]}
        sampler, optimizer = PointSampler(roots, self._settings[False], iterate, self.rng), GaussNewton(iterate)
        sheets = sampler.sheets(sampler.even(*self.counts(iterate)), optimizer.small_blocks)
        for _ in range(_GUESS_STEPS):
            optimizer.step(Rows(sheets, iterate.vector.new_zeros(self.layout.size)))

    def _measure(self, iterate: Trainable) -> None:
        """Checks that every row is finite. An equation's source counts towards its size, as sharp fields need."""
        state = iterate.state()
        for found, _ in self.sampler(iterate).even(256, 64):
            block = BlockTensors(found.take(slice(1024)), self._settings[False], iterate.vector)
            values = np.abs(on_host(block.values(state)))
            if not np.isfinite(values).all() and (error := block.explain(state)):
                raise error
            if found.constraint.group == "pde":
                sizes = self.weighting.sizes[found.constraint]
                np.maximum(sizes, np.quantile(values, 0.75, axis=0), out=sizes)

    def sampler(self, iterate: Trainable, judging: bool = False) -> PointSampler:
        return PointSampler(self.weighting.roots(judging), self._settings[judging], iterate, self.rng)

    def _counts(self, weights: int, given: int | None) -> tuple[int, int]:
        equations = max((len(c.labels) for c in self.constraints if c.group == "pde"), default=1)
        faces = sum(c.group in ("boundary", "initial") for c in self.constraints)
        return choices.point_counts(weights, equations, faces, len(self.model.coordinates), given)

    def counts(self, iterate: Trainable) -> tuple[int, int]:
        """Points for the equations and for each other place, in training."""
        weights = len(iterate.vector)
        return self._counts(weights if self.request.network is None else min(weights, 2000), self.request.points)

    def check_points(self, iterate: Trainable) -> list[Drawn]:
        """Points that are never trained on."""
        return self.sampler(iterate).even(*self.counts(iterate))

    def tangents(self, iterate: Trainable) -> Sequence[FieldNetwork]:
        """The networks whose weights are the features for judging. The last is not the iterate's."""
        roomy = len(iterate.vector) <= _JUDGED_WEIGHTS * (1 if iterate.vector.is_cpu else 2)
        own = iterate.tangent if roomy else None
        spare = choices.spare_network(self.frame, self.pieces, own, self.request.seed + 100).to(iterate.vector)
        return [spare] if own is None else [own, spare]

    def assess(self, iterate: Trainable) -> Assessment:
        tangents, sampler = self.tangents(iterate), self.sampler(iterate, judging=True)
        weights = sum(tensor.numel() for tangent in tangents for tensor in tangent.weights())
        sheets = sampler.sheets(sampler.even(*self._counts(math.ceil(1.5 * weights), None)), bool(iterate.extras))
        points = places.sample(self.model, Place(), 2048, self.rng).points
        assessor = Assessor(iterate, tangents, points, self.request.tol)
        return assessor(Rows(sheets, self.weighting.prior(iterate, judging=True)))
