"""How wrong an iterate is, from the linearised error equation on fresh points with more features than it has.

The correction that those features can make is the error, as far as they can tell. It is scaled up by the share of the
residual that they leave unexplained, and by how far the fields could move without any row noticing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.inference import Fit, summarize
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.networks.derivatives import Slots
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.budget import WorkBudget
from symbolic_pinn.solver.network.coefficients import MANY_AXES
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.jacobian import Columns, block_rows
from symbolic_pinn.solver.network.passes import Passes
from symbolic_pinn.solver.network.rows import (
    DampedCholesky,
    Normal,
    Rows,
    Sheet,
    column_sizes,
    normal_equations,
    symmetric,
)
from symbolic_pinn.solver.network.sampling import Drawn
from symbolic_pinn.solver.network.weighting import FINE
from symbolic_pinn.symbolic.expr.atoms import Jet

_SAFETY = 1.2
_MANY_AXES_SAFETY = 4.0  # in many dimensions few features see little, and rare points hold much of the error
# A linearisation holds only for small errors, so an estimate of `_SMALL` is doubled, and larger ones at most tripled.
_SMALL, _MOST_NONLINEAR = 0.05, 3.0
_STRATIFIED = 4.0  # the least by which even points on a line beat random ones as a quadrature
_DAMPINGS = (1e-14, 1e-12, 1e-9, 1e-6)  # beside a unit diagonal; the first that round-off allows is used
_CONSTANT = 1e-7  # a field that varies by less than this share of its size is judged by its size
_COMPONENT = 0.3  # a vector's component is measured against at least this share of the largest
# The move of an unknown, in standard errors, that counts as none. Where readings stand in for a whole function, such as
# an initial profile, every further feature follows some more of the noise, and moves the estimates a little.
_SETTLED = {False: 0.05, True: 0.3}
_DRAWS = 64  # that stand for the uncertainty which no parameter holds; they give a standard error to 9%
_SINGULAR = 1e6  # a gain that only the damping limits; near it, no residual is small enough


class Assessment(NamedTuple):
    """`error` is relative, for the worst field, and `worst` is the point where that field is most wrong.

    `loose` says that the rows leave the fields nearly free. `response` and `variations` are as in TrainedNetwork.
    """

    error: float
    field: int = 0
    worst: np.ndarray | None = None
    loose: bool = False
    settled: bool = False
    fit: Fit | None = None
    response: np.ndarray | None = None
    variations: np.ndarray | None = None
    unseen: str = ""  # what no network's points or features could see


class Inverse:
    """Solves with a Gram matrix, with the least damping that round-off allows."""

    def __init__(self, gram: Tensor) -> None:
        for damping in _DAMPINGS:
            self.damping = damping * column_sizes(gram)
            self.factor = DampedCholesky(gram, self.damping)
            if not self.factor.failed:
                break

    def __call__(self, right: Tensor) -> Tensor:
        return self.factor(right)


class ErrorEquation:
    """The linearisation at an iterate. `points` are even points of the domain, at which errors are measured.

    After `assess`, `drift` holds weights of the tangents that stand for the error, and `errors` and `spreads` hold each
    field's absolute error and what it is measured against. `least_spreads` raises the latter.
    """

    def __init__(
        self, iterate: Trainable, tangents: Sequence[Passes], rows: Rows, points: Tensor, budget: WorkBudget
    ) -> None:
        self.iterate, self.points, self.budget = iterate, points, budget
        self.columns = Columns(tangents, iterate.extras, iterate.layout.size)
        self.readings = [sheet for sheet in rows.sheets if sheet.is_data]
        self.laws = Rows.of([sheet for sheet in rows.sheets if not sheet.is_data], 0 * rows.prior)
        self.physics = self.whole = self.data = self._normal(self.laws)
        self.band = 0.0  # the fields' standard error at fixed unknowns, relative to their spread
        self.fitted = bool(iterate.layout.size or iterate.model.observations)
        self.open_ended = not iterate.model.determined and len(iterate.model.coordinates) > 1
        if self.fitted:
            self.data = self._normal(Rows(self.readings, rows.prior, 0))
            self.whole = Normal(*(a + b for a, b in zip(self.physics, self.data, strict=True)))  # type: ignore

    def _normal(self, rows: Rows) -> Normal:
        normal = normal_equations(rows.linearised(self.iterate, self.columns, self.budget))
        return normal._replace(gram=symmetric(normal.gram))

    def assess(self, tol: float, least_spreads: np.ndarray | float, held: bool, crowded: Drawn | None) -> Assessment:
        """With `held`, the error is that of the fields at the present values of the unknowns.

        It is also measured on the `crowded` points, which reach thin layers that even points miss.
        """
        self._crowded = crowded
        if not math.isfinite(self.whole.loss) or (inverse := Inverse(self.whole.gram)).factor.failed:
            return Assessment(math.inf)
        self.inverse, self.correction = inverse, self._within_bounds(-inverse(self.whole.gradient), inverse)
        if held:
            inner, response = self.inner_inverse()
            change = -inner(self.whole.gradient[: len(response)])
            self.correction = torch.nn.functional.pad(change, (0, self.iterate.layout.size))
        found = self._of_fields(least_spreads)
        if not self.fitted:
            return found._replace(settled=True)
        found = self._with_unknowns(found, tol)
        if self.open_ended and tol < found.error < self.band and not held:
            # Further features then only follow the noise. What is left is the distance from an exact solution.
            self.correction = -inverse(self.physics.gradient)
            found = found._replace(error=min(found.error, self._of_fields(least_spreads).error))
        return found

    def loss_with(self, columns: Tensor) -> float:
        """The least loss that a correction in these columns alone could reach."""
        gradient = self.whole.gradient[columns]
        left = self.whole.loss - float(gradient @ Inverse(self.whole.gram[columns][:, columns])(gradient))
        return max(left, 1e-10 * self.whole.loss, 1e-300) if math.isfinite(left) else self.whole.loss

    def _within_bounds(self, correction: Tensor, inverse: Inverse) -> Tensor:
        """The best correction among those that stop, at their bounds, the unknowns that this one takes past them."""
        layout, p, slopes = self.iterate.layout, self.iterate.parameters(), self.iterate.slopes()
        first = len(correction) - layout.size
        target = p + on_host(slopes @ correction[first:])
        excess = target - np.clip(target, layout.low, layout.high)
        stopped = np.flatnonzero(excess).tolist()
        if not stopped:
            return correction
        sizes = slopes[stopped].norm(dim=1)
        pulls = torch.nn.functional.pad(slopes[stopped] / sizes[:, None], (first, 0)).T
        moves = inverse(pulls)
        return correction - moves @ torch.linalg.solve(pulls.T @ moves, correction.new_tensor(excess[stopped]) / sizes)

    def field_rows(self, jet: Jet, points: Tensor) -> Tensor:
        """The derivatives of a jet by the tangents' weights."""
        return torch.cat([tangent.jet_rows(points, jet) for tangent in self.columns.tangents], 1)

    def _of_fields(self, least_spreads: np.ndarray | float) -> Assessment:
        physics, correction, model = self.physics, self.correction, self.iterate.model
        moved = max(float(correction @ physics.gram @ correction), 1e-300)
        left = max(physics.loss + 2 * float(correction @ physics.gradient) + moved, 0.0)
        # If each further correction removed the same share of the residual, they would add up to this many times one.
        reach = _SAFETY * (1 + math.sqrt(left / (left + moved))) * (left + moved) / moved
        reach = min(reach, 3 * _SAFETY * math.sqrt(1 + left / moved))
        reach *= _MANY_AXES_SAFETY if len(model.coordinates) >= MANY_AXES else 1
        jets = [Jet(field, (0,) * len(model.coordinates)) for field in range(len(model.fields))]
        self.spreads = np.maximum(self._spreads(on_host(self.iterate.passes.jets(self.points, jets))), least_spreads)
        self.drift, found = reach * correction[: self.columns.weights], []
        for jet, spread in zip(jets, self.spreads, strict=True):
            self.budget.check()
            rows = self.field_rows(jet, self.points) / spread
            change = rows @ correction[: rows.shape[1]]
            seen = reach * max(float(change.square().mean().sqrt()), self._where_crowded(jet) / spread)
            gain, direction = _largest_gain(rows, self.inverse, physics.gram)
            unseen = gain * math.sqrt(physics.loss / max(self.laws.count, 1))
            unseen /= _STRATIFIED if len(model.coordinates) == 1 else 1
            unseen += min(gain * spread / model.scales.field_scale[jet.field] / _SINGULAR, 1e3) ** 3
            error = max(seen, unseen) if math.isfinite(seen + unseen) else math.inf
            self.drift += unseen * direction * (unseen > seen)
            found.append(Assessment(error, jet.field, on_host(self.points[change.abs().argmax()]), unseen > 3 * seen))
        self.errors = np.array([each.error for each in found]) * self.spreads
        worst = max(found, key=lambda assessment: assessment.error)
        return worst._replace(error=worst.error * min(1 + worst.error / _SMALL, _MOST_NONLINEAR))

    def _where_crowded(self, jet: Jet) -> float:
        """The root mean square of the correction to a field, by the crowded points."""
        if self._crowded is None:
            return 0.0
        points, importance = self._crowded.draw.points, self._crowded.importance
        weights = self.correction[: self.columns.weights]
        change = torch.cat([self.field_rows(jet, some) @ weights for some in points.split(len(self.points))])
        return math.sqrt(float(importance @ change.square() / importance.sum()))

    def unexplained(self) -> float:
        """The loss as a share of that of level fields. Where it is large, no features have begun to answer a source."""
        levels = self.iterate.model.scales.field_shift

        def level(points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None) -> list[Tensor]:
            return [points.new_full(points.shape[:1], 0.0 if channel else levels[field]) for field, channel in slots]

        state = self.iterate.state()._replace(read=level)
        sums = sum((sheet.rows(state).square().sum() for sheet in self.laws.sheets), self.points.new_zeros(1))
        first = float(distributed.total(sums))
        return min(self.physics.loss / first, 1.0) if first > _CONSTANT**2 else 0.0

    def _spreads(self, values: np.ndarray) -> np.ndarray:
        """Standard deviations. The components of a vector, and the parts of a complex field, share theirs."""
        model = self.iterate.model
        spreads, sizes, expected = values.std(axis=0), np.abs(values).max(axis=0), model.scales.field_scale
        parts = [(i, i + 1) for i, field in enumerate(model.fields) if field.name.startswith("re(")]
        for group in map(list, model.vectors.values()):
            spreads[group] = np.maximum(spreads[group], _COMPONENT * spreads[group].max())
        for pair in map(list, parts):
            spreads[pair] = spreads[pair].max()
        constant = spreads < _CONSTANT * np.maximum(sizes, expected)
        return np.where(constant, np.where(sizes > _CONSTANT * expected, sizes, expected), spreads)

    def inner_inverse(self) -> tuple[Inverse, Tensor]:
        """For the columns but the unknowns', with how those columns follow the unknowns while the physics holds."""
        gram, inner = self.whole.gram, len(self.whole.gram) - self.iterate.layout.size
        inverse = Inverse(gram[:inner, :inner])
        return inverse, -inverse(gram[:inner, inner:]) if self.iterate.layout.size else gram[:inner, inner:]

    def _with_unknowns(self, found: Assessment, tol: float) -> Assessment:
        """With the physics as a constraint, the fields follow the unknowns; the readings then see only those."""
        iterate, layout, (inverse, response) = self.iterate, self.iterate.layout, self.inner_inverse()
        if inverse.factor.failed:
            return Assessment(math.inf)
        inner, slopes, p = len(response), iterate.slopes(), iterate.parameters()
        absorbed = float(inverse(self.data.gram[:inner, :inner]).trace()) if iterate.model.observations else 0.0
        along = torch.cat([response, torch.eye(layout.size).to(response)]) @ torch.linalg.inv_ex(slopes).inverse
        table, observations = self.reduced(self.readings, along), iterate.model.observations
        fit = summarize(layout, observations, p, table[:, 0], table[:, 1:], used_freedom=max(absorbed, 0.0), tol=tol)
        scalars = np.eye(len(layout.names), layout.size)
        share = min(tol, FINE) if observations else tol
        allowed = np.maximum(share * np.abs(scalars @ p), _SETTLED[self.open_ended] * fit.stderr_of(scalars))
        settled = bool((np.abs(scalars @ on_host(slopes @ self.correction[inner:])) <= allowed).all())
        weights, variations = self.columns.weights, None
        moves = along[:weights]
        if observations and (iterate.extras or not iterate.model.determined):
            draws = self._draws(inverse, len(table) - max(absorbed, 0.0) - layout.size)
            still = (0,) * len(iterate.model.coordinates)
            for field, spread in enumerate(self.spreads):
                changes = self.field_rows(Jet(field, still), self.points) @ draws[:weights]
                self.band = max(self.band, float(changes.square().sum(1).mean().sqrt()) / spread)
            moves, variations = (
                torch.cat([moves, draws[:weights]], 1),
                on_host(draws[weights:]) if iterate.extras else None,
            )
        found = found._replace(response=on_host(moves) if moves.shape[1] else None, variations=variations)
        return found._replace(settled=settled, fit=replace(fit, settled=settled))

    def _draws(self, inverse: Inverse, freedom: float) -> Tensor:
        """A root of the inner columns' covariance at fixed unknowns, from fits to random noise (Bardsley et al., 2014).

        The weights of the user's modules have a prior of deviation 1, so what no reading sees gets a wide band.
        """
        generator = torch.Generator().manual_seed(distributed.rank())
        noise, first = math.sqrt(self.data.loss / max(freedom, 1.0)), self.columns.weights
        gram = self.whole.gram[: len(inverse.damping), : len(inverse.damping)].clone()
        gram.diagonal()[first:] += noise**2

        def normal(rows: int) -> Tensor:
            return torch.randn(rows, _DRAWS, generator=generator, dtype=gram.dtype).to(gram) / math.sqrt(_DRAWS)

        pull = gram.new_zeros(len(gram), _DRAWS)
        for block, roots, _ in self.readings:
            rows = block_rows(block, self.iterate, self.columns, roots)[1][:, 0, : len(gram)]
            pull += noise * rows.T @ normal(len(rows))
        pull[first:] += noise**2 * normal(len(gram) - first) * (distributed.rank() == 0)
        return Inverse(gram)(distributed.total(pull))

    def reduced(self, readings: Sequence[Sheet], along: Tensor) -> np.ndarray:
        """(readings, 1 + directions): each one's misfit in its own units, then its derivatives along the directions."""
        mine: list[list[np.ndarray]] = [[] for _ in self.iterate.model.observations]
        for block, roots, _ in readings:
            assert block.readings is not None
            values, rows = block_rows(block, self.iterate, self.columns, torch.ones_like(roots))
            table = torch.cat([values, rows[:, 0] @ along], 1) / block.readings[:, 1:]
            mine[block.constraint.index].append(on_host(table))
        by_observation = zip(*distributed.gather(mine), strict=True)
        parts = [part for shares in by_observation for share in shares for part in share]
        return np.concatenate([np.empty((0, 1 + along.shape[1])), *parts])


def _largest_gain(rows: Tensor, inverse: Inverse, physics: Tensor) -> tuple[float, Tensor]:
    """The most that a field can change, in root mean square, when the physics' rows change by 1, and how it does.

    This is a power iteration. The damping counts among those rows, so a direction that nothing sees has a huge gain.
    """
    change, gain = torch.arange(len(rows)).to(rows).square().cos(), 0.0
    for _ in range(3):
        pull = inverse(torch.nn.functional.pad((change / change.norm()) @ rows, (0, len(physics) - rows.shape[1])))
        direction = inverse(physics @ pull + inverse.damping * pull)[: rows.shape[1]]
        change = rows @ direction
        gain = math.sqrt(float(change.norm()) / len(rows))
    return gain, (direction / change.square().mean().sqrt()).nan_to_num(0.0, 0.0, 0.0)
