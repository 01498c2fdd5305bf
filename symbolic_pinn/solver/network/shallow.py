"""One wide layer of sines, of which only the output layer is trained, and which grows where the residual asks.

The frequencies lie on the lattice of a box twice the domain's (Fourier extension; Boyd, 2002), so a smooth solution
converges geometrically, and a linear problem takes one step.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.network import dressed
from symbolic_pinn.networks.activations import Sine
from symbolic_pinn.networks.field import FieldNetwork
from symbolic_pinn.solver.network.assessment import ErrorEquation
from symbolic_pinn.solver.network.budget import cost_of_factoring
from symbolic_pinn.solver.network.gauss_newton import OutputNewton
from symbolic_pinn.solver.network.jacobian import Columns, block_rows
from symbolic_pinn.solver.network.problem import Candidate, TrainingProblem
from symbolic_pinn.solver.network.rows import Rows
from symbolic_pinn.solver.network.sampling import Counts
from symbolic_pinn.solver.network.schedule import Outlook, Progress
from symbolic_pinn.solver.network.weighting import group_losses

MOST_AXES = 4
_MOST_COLUMNS = 6500  # in judging, whose Gram matrix then takes a third of a gigabyte
_MOST_WAVES = {True: 300, False: 1100}  # along one axis: of time, where windows serve better, or of space
_ROWS = 1.8  # of the equations for each column
_STEPS = 25
_KEPT = 20_000_000  # the most features times points whose derivatives are kept between steps
_HOPELESS = 5.0  # an estimate, with all its caution, at which a nonlinear iterate is no start for a wider one
_WORTH = 0.3  # an axis grows if it gains this share of what the best axis gains
_EVIDENT = 0.25  # the least gain, as the logarithm of a ratio of losses, that is no chance
_MOST_TAIL = 4.0  # the largest factor for a slow rate
_UNSURE = 0.01  # the estimate from which a fast rate may be chance
_PRECISE = 1e-6  # the tolerance from which the normal equations may not do

Wave = tuple[int, ...]  # wavenumbers
Reach = tuple[int, ...]  # the largest wavenumber along each axis


class ShallowLadder:
    """The iterate and its wavenumbers: those within an ellipsoid in space, times all up to `reach` along other axes."""

    def __init__(self, task: TrainingProblem, reach: Reach | None = None, start: nn.Module | None = None) -> None:
        self.task, model = task, task.model
        self._spacing = np.array([math.pi if c.periodic else math.pi / 2 for c in model.coordinates])
        if start is not None and reach is None:
            reach = tuple(np.abs(self._waves_of(start)).max(axis=0).tolist())
        self.reach = reach or ((8, 4, 2, 2)[len(model.coordinates) - 1],) * len(model.coordinates)
        self.iterate = task.iterate_of(self._network(self._waves(self.reach), start))
        self._fresh = start is None
        self.wanted: list[int] = []  # the axes along which it should grow, the most urgent first
        self.decided = False  # whether the residual showed that
        self.error = math.nan  # as last judged
        self._estimates: dict[int, float] = {}  # of each rung, by its size

    def _waves(self, reach: Reach) -> list[Wave]:
        """One of each pair of opposite waves, but the constant."""
        space = self.task.model.space
        grid = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach))))
        grid = grid[len(grid) // 2 + 1 :]
        return list(map(tuple, grid[((grid / np.add(reach, 0.5))[:, space] ** 2).sum(axis=1) <= 1].tolist()))

    def _waves_of(self, net: nn.Module) -> list[Wave]:
        frequencies = net.body[0].weight[::2].cpu().numpy()  # type: ignore[index, union-attr]
        return list(map(tuple, np.rint(frequencies / self._spacing).astype(int).tolist()))

    def _network(self, waves: Sequence[Wave], like: Any = None, bias: bool = True) -> FieldNetwork:
        """A sine and a cosine of each wave, with the output weights that `like` has for them."""
        task, outputs = self.task, len(self.task.model.fields) * self.task.pieces.count
        first = nn.Linear(len(self._spacing), 2 * len(waves), device="meta")
        last = nn.Linear(2 * len(waves), outputs, bias, device="meta")
        frequencies, phases = np.repeat(waves * self._spacing, 2, axis=0), np.tile([0, math.pi / 2], len(waves))
        first.weight, first.bias = (nn.Parameter(torch.from_numpy(a), False) for a in (frequencies, phases))
        weight, level = np.zeros((outputs, len(waves), 2)), np.zeros(outputs)
        if like is not None:
            old, rows = like.body[2], {wave: row for row, wave in enumerate(self._waves_of(like))}
            pairs = np.array([(new, rows[wave]) for new, wave in enumerate(waves) if wave in rows])
            weight[:, pairs[:, 0]] = old.weight.detach().cpu().numpy().reshape(outputs, -1, 2)[:, pairs[:, 1]]
            level = old.bias.detach().cpu().numpy().copy()
        last.weight = nn.Parameter(torch.from_numpy(weight.reshape(outputs, -1)))
        last.register_parameter("bias", nn.Parameter(torch.from_numpy(level)) if bias else None)
        return dressed(nn.Sequential(first, Sine(), last), replace(task.frame, periodic=()), task.pieces)

    def _grown(self, axes: Sequence[int]) -> Reach:
        """Small networks grow faster, since their cost is Python's."""
        size, every = len(self.iterate.vector), len(self.reach)
        factor = (2.0 if size < 300 else 1.7 if size < 1000 else 1.45) ** (1 / every)
        return tuple(max(n + 1, round(n * factor)) if axis in axes else n for axis, n in enumerate(self.reach))

    def columns(self) -> int:
        """In judging this rung."""
        outputs = len(self.task.model.fields) * self.task.pieces.count
        return outputs * (2 * len(self._waves(self._grown(range(len(self.reach))))) + 1)

    def fits(self) -> bool:
        return self.columns() <= _MOST_COLUMNS * (1 + self.task.on_gpu) and (
            len(self.reach) > 1 or self.reach[0] <= _MOST_WAVES[self.task.model.time is not None]
        )

    def outlook(self) -> Outlook:
        """Before training and judging this rung."""
        return Outlook(2 * self.task.cost_of_judging(self.columns(), _ROWS), self.error, self.error / self.task.tol)

    def train(self) -> None:
        task, iterate = self.task, self.iterate
        counts = task.counts(max(_ROWS * len(iterate.vector), 150 * task.equations))
        optimizer = OutputNewton(iterate, task.budget, task.tol < _PRECISE)
        if self._fresh:
            task.started(iterate, lambda rows: None if optimizer.step(rows) else None, counts)
            self._fresh = False
        if task.model.time is None and not task.model.observations:
            self._ease()
        iterate.passes.keeping = counts.interior * len(iterate.net.body[0].weight) < _KEPT  # type: ignore
        drawn, losses = task.sampler(iterate).even(counts), dict[str, float]()
        while True:
            rows, positions = None, None
            for _ in range(_STEPS):
                if rows is None or positions != task.pieces.loads():
                    sheets = task.sampler(iterate).sheets(drawn, iterate, optimizer.small_blocks)
                    rows, positions = Rows.of(sheets, task.weighting.prior(iterate)), task.pieces.loads()
                if not optimizer.step(rows):
                    break
            losses = group_losses(sheets, iterate)
            task.report("output layer", iterate, losses)
            if not task.weighting.relax(losses, losses, True):
                return

    def _ease(self) -> None:
        """Fast waves make an elliptic equation's rows large, and its residual at their scale matters little.

        So its weight goes halfway to that which balances the rows' norms (Wang, Yu and Perdikaris, 2022).
        """
        task, iterate, eased = self.task, self.iterate, {}
        task.weighting.eased, sampler = {}, replace(task.sampler(iterate), boxes={})
        for found, *_ in sampler.even(Counts(24, 1)):
            if (constraint := found.constraint).group == "pde":
                block = BlockTensors(found, sampler.setting, iterate.vector)
                roots = iterate.vector.new_tensor(1 / task.weighting.sizes[constraint]).expand(block.count, -1)
                rows = block_rows(block, iterate, Columns.of(iterate), roots)[1]
                ratios = on_host(rows.square().sum(2).median(0).values) / (len(iterate.net.body[0].weight) / 2)  # type: ignore
                eased[constraint] = np.fmax(ratios, 1) ** 0.25
        task.weighting.eased = eased

    def judge(self) -> tuple[Candidate, ErrorEquation]:
        """The further features are those of the next rung, which shows along which axes they help."""
        own, axes = set(self._waves(self.reach)), range(len(self.reach))
        further = [wave for wave in self._waves(self._grown(axes)) if wave not in own]
        self.task.budget.spend((len(axes) > 1) * (len(axes) + 1) * cost_of_factoring(self.columns()))  # for `_gains`
        candidate, equation = self.task.judged(self.iterate, self._network(further, bias=False), _ROWS, 0, self._tail)
        self.wanted, self.decided, self.error = list(axes), False, candidate.assessment.error
        if not candidate.converged and len(axes) > 1 and math.isfinite(candidate.assessment.error):
            gains = self._gains(further, equation)
            if decided := bool(gains.max() > _EVIDENT):
                self.wanted = [int(a) for a in np.argsort(-gains) if gains[a] >= _WORTH * gains.max()]
            self.decided = decided
        return candidate, equation

    def _tail(self, estimate: float) -> float:
        """A factor for what all the rungs after the next would change, at the rate that the last two showed.

        Near a kink or a corner that rate is slow. A first rung is taken to be slow, but in a window of time.
        """
        size, before = len(self.iterate.vector), self._estimates.copy()
        self._estimates[size] = estimate
        if not (smaller := [n for n in before if n < size]):
            return _MOST_TAIL if self.task.model is self.task.form and not self.task.held else 1.0
        rate = max(estimate / (before[max(smaller)] + 1e-300), estimate / (estimate + _UNSURE))
        return 1 / max(1 - rate, 1 / _MOST_TAIL)

    def _gains(self, further: Sequence[Wave], equation: ErrorEquation) -> np.ndarray:
        """For each axis, the logarithm of the factor by which the loss rises without its further waves."""
        axes, first = range(len(self.reach)), self.iterate.passes.size
        outputs, gains = len(self.task.model.fields) * self.task.pieces.count, []
        for axis in [None, *axes]:
            kept = set(self._waves(self._grown([other for other in axes if other != axis])))
            used = np.ones(equation.columns.size, bool)
            used[first : equation.columns.weights] = np.tile(np.repeat([wave in kept for wave in further], 2), outputs)
            left = max(equation.laws.count - used.sum(), 1)  # any column fits some of the residual, by chance
            gains.append(math.log(equation.loss_with(torch.from_numpy(np.flatnonzero(used))) / left))
        return np.array(gains[1:]) - gains[0]

    def grow(self, error: float, axes: Sequence[int]) -> None:
        self.reach, old = self._grown(axes), self.iterate
        self._fresh = not error < _HOPELESS and not self.task.targets
        net = self._network(self._waves(self.reach), None if self._fresh else old.net)
        self.iterate = self.task.iterate_of(net) if self._fresh else self.task.successor(net, old)


def shallow(task: TrainingProblem, start: nn.Module | None = None) -> Progress:
    ladder, again = ShallowLadder(task, None, start), 0
    while ladder.fits():
        yield ladder.outlook()
        ladder.train()
        candidate, _ = ladder.judge()
        yield candidate
        # A fit whose fields are resolved may only need the weights that judging has just learnt.
        again = again + 1 if candidate.assessment.error <= task.tol and again < 2 else 0
        if not again:
            resolved = candidate.assessment.error <= task.tol  # then it is the band that needs more, along any axis
            ladder.grow(candidate.assessment.error, range(len(ladder.reach)) if resolved else ladder.wanted)
