"""The quadrature rules of a problem's nonlocal terms, and their refinement for a network.

Cells are bisected where two Gauss rules disagree. An integral that varies only in time is computed at Chebyshev
points and interpolated (Trefethen, "Approximation Theory and Approximation Practice", 2013), on panels that are
bisected until the last coefficients are small.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from symbolic_pinn.errors import ConvergenceWarning
from symbolic_pinn.geometry import Samples
from symbolic_pinn.ir.stencils import Cell, Rule
from symbolic_pinn.lowering.lowered import LoweredSum
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.symbolic.model import Context

PANEL = 20  # Chebyshev points on a panel
TRAINING, REPORTING = 2**19, 2**22  # budgets of inner points: for a term of a step, and for a value that is asked for
_POINTS = chebyshev.chebpts1(PANEL)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_POINTS, PANEL - 1))
_ONE_NODE = Samples(np.empty((1, 0)), np.ones(1))
_WORST_SHARE = 0.1  # a cell is split if its error is at least this share of the worst cell's
_ROUNDS = 60  # bisections beyond which a cell would be narrower than rounding
_FAINT = 1e-3  # an integral that is this small beside its largest value is measured against that
_POOR = 1e-2  # the estimated error that is accepted once the budget is spent


class QuadratureGoal(NamedTuple):
    """`tolerance` is sought while it is cheap. It loosens as the points near `budget`, since a kink never meets it."""

    tolerance: float
    budget: int

    @classmethod
    def of(cls, like: Tensor, budget: int) -> QuadratureGoal:
        return cls(max(1e-9, 40 * torch.finfo(like.dtype).eps), budget)

    def at(self, cost: int) -> float:
        return max(self.tolerance, _POOR * (cost / self.budget) ** 3)


class Quadratures:
    """The rules that the batches of one problem share. `fine` asks for better ones, to show the first ones' error."""

    def __init__(self, pieces: Subdomains, fine: bool = False) -> None:
        self.model: Context = pieces.model
        self.pieces, self._finer = pieces, int(fine)
        self.panels: dict[LoweredSum, np.ndarray | None] = {}  # the edges of those that have been found to serve
        self._rules: dict[LoweredSum, Samples] = {}

    def rule(self, term: LoweredSum) -> Samples:
        if term.rule is None:
            return _ONE_NODE
        if term not in self._rules:
            self._rules[term] = self._joined(term.rule, term.rule.cells(self.model))
        return self._rules[term]

    def _joined(self, rule: Rule, cells: Sequence[Cell]) -> Samples:
        parts = [_nodes(rule, self.model, cell, self._finer) for cell in cells]
        return parts[0].join(parts[1:])

    def refine(
        self, term: LoweredSum, summands: Callable[[Samples], np.ndarray], sites: int, goal: QuadratureGoal
    ) -> None:
        """`summands` gives (cases, terms, nodes) products for a rule, which is to be used at `sites` points."""
        if (rule := term.rule) is None:
            return
        cells, found = rule.cells(self.model), dict[Cell, tuple[int, np.ndarray, np.ndarray]]()
        for _ in range(_ROUNDS):
            found |= self._measured(rule, [cell for cell in cells if cell not in found], summands)
            counts, gaps, sizes = (np.array(each) for each in zip(*map(found.get, cells), strict=True))
            totals = sizes.sum(axis=0)
            errors = (gaps / (np.maximum(totals, _FAINT * totals.max(axis=0)) + 1e-300)).max(axis=(1, 2))
            cost = int(counts.sum()) * sites
            if not errors.sum() > max(goal.at(cost), rule.attainable):  # nor where a value is undefined
                break
            worst = errors >= _WORST_SHARE * errors.max()
            cells = [
                part for cell, bad in zip(cells, worst, strict=True) for part in (rule.split(cell) if bad else [cell])
            ]
        if errors.sum() > _POOR:
            message = f"an integral is uncertain by about {errors.sum():.0%}: its integrand is too rough or singular"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._rules[term] = self._joined(rule, cells)

    def _measured(
        self, rule: Rule, cells: Sequence[Cell], summands: Callable[[Samples], np.ndarray]
    ) -> dict[Cell, tuple[int, np.ndarray, np.ndarray]]:
        """For each cell: its nodes' count, the gap between its two rules, and the sum of absolute values."""
        parts = [_nodes(rule, self.model, cell, finer) for cell in cells for finer in (0, -1)]
        counts = [len(part.weights) for part in parts]
        values = np.split(summands(parts[0].join(parts[1:])), np.cumsum(counts)[:-1], axis=-1)
        return {
            cell: (count, np.abs(own.sum(axis=-1) - check.sum(axis=-1)), np.abs(own).sum(axis=-1))
            for cell, count, own, check in zip(cells, counts[::2], values[::2], values[1::2], strict=True)
        }

    def find_panels(
        self, term: LoweredSum, values: Callable[[np.ndarray], np.ndarray], times: np.ndarray, goal: QuadratureGoal
    ) -> None:
        """`values` gives (cases, times) numbers of size 1 or less, to be interpolated at `times`."""
        along = self.model.coordinates[(term.shared or [0])[0]]
        edges, self.panels[term] = np.array([along.low, along.high]), None
        while PANEL * (len(edges) - 1) < len(times):
            sites = panel_points(edges)
            coefficients = values(sites).reshape(-1, len(edges) - 1, PANEL) @ _TO_COEFFICIENTS.T
            tails = np.abs(coefficients[..., -2:]).max(axis=(0, 2)) * (np.histogram(times, edges)[0] > 0)
            rough = tails > min(goal.at(len(sites) * len(self.rule(term).weights)), _POOR)
            if not rough.any():
                self.panels[term] = edges
                return
            edges = np.sort([*edges, *((edges[:-1] + edges[1:]) / 2)[rough]])


@lru_cache(maxsize=4096)
def _nodes(rule: Rule, context: Context, cell: Cell, finer: int) -> Samples:
    return rule.nodes(context, cell, finer)


def panel_points(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1, None] + np.diff(edges)[:, None] * (_POINTS + 1) / 2).ravel()


def interpolation(edges: np.ndarray, times: Tensor) -> Tensor:
    """The (times, panel points) matrix that interpolates, differentiably by the times."""
    ends = times.new_tensor(edges)
    panel = (times[:, None] >= ends[1:-1]).sum(1)
    local = 2 * (times - ends[panel]) / (ends[panel + 1] - ends[panel]) - 1
    polynomials = [torch.ones_like(local), local]
    while len(polynomials) < PANEL:
        polynomials.append(2 * local * polynomials[-1] - polynomials[-2])
    weights = torch.stack(polynomials, 1) @ times.new_tensor(_TO_COEFFICIENTS)
    chosen = panel[:, None] == torch.arange(len(edges) - 1, device=times.device)
    return (chosen[:, :, None] * weights[:, None]).flatten(1)
