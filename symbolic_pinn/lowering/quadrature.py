"""The quadrature rules of a problem's nonlocal terms, and their refinement for a network.

Cells are bisected where two Gauss rules disagree. An integral that varies only in time is computed at Chebyshev
points and interpolated (Trefethen, "Approximation Theory and Approximation Practice", 2013), on panels that are
bisected until the last coefficients are small.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from symbolic_pinn.errors import ConvergenceWarning
from symbolic_pinn.geometry import Samples
from symbolic_pinn.ir.stencils import Cell, CompositeRule
from symbolic_pinn.lowering.lowered import LoweredSum
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.symbolic.model import Context

Summands = Callable[[Samples], np.ndarray]  # the (cases, terms, nodes) products that a rule would add up

PANEL = 20  # Chebyshev points on a panel
TRAINING, REPORTING = 2**19, 2**22  # budgets of inner points: for a term of a step, and for a value that is asked for
_POINTS = chebyshev.chebpts1(PANEL)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_POINTS, PANEL - 1))
_ONE_NODE = Samples(np.empty((1, 0)), np.ones(1))
_SEARCH = 512  # a first search takes up to one in this many of the budget's points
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


class CellSums(NamedTuple):
    """By cell: the count of nodes, and (cases, terms) sums, gaps between two rules and sums of absolute values."""

    counts: np.ndarray
    values: np.ndarray
    gaps: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, cells: Sequence[Cell], found: Mapping[Cell, tuple[Any, ...]]) -> CellSums:
        return cls(*map(np.array, zip(*(found[cell] for cell in cells), strict=True)))

    def shares(self, errors: np.ndarray) -> np.ndarray:
        """The worst of (..., cases, terms) errors, each as a share of its integral's size."""
        totals = self.sizes.sum(axis=0)
        return (errors / (np.maximum(totals, _FAINT * totals.max(axis=0)) + 1e-300)).max(axis=(-2, -1))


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
            self._rules[term] = self._joined(term.rule, term.cells)
        return self._rules[term]

    def _joined(self, rule: CompositeRule, cells: Sequence[Cell]) -> Samples:
        parts = [_nodes(rule, self.model, cell, self._finer) for cell in cells]
        return parts[0].join(parts[1:])

    def refine(self, term: LoweredSum, summands: Summands, sites: int, goal: QuadratureGoal) -> None:
        """Finds the rule that is to be used at `sites` points.

        The search starts from smaller cells than the term's own where the budget allows, to see narrower peaks.
        """
        if (rule := term.rule) is None:
            return
        cells, found = term.cells, self._measured(rule, term.cells, summands)
        first = CellSums.of(cells, found)
        growth = max(2, len(rule.split(cells[0])))
        for _ in range(int(math.log(max(1, goal.budget / _SEARCH / sites / max(1, first.counts.sum())), growth))):
            cells = [part for cell in cells for part in rule.split(cell)]
        for _ in range(_ROUNDS):
            found |= self._measured(rule, [cell for cell in cells if cell not in found], summands)
            sums = CellSums.of(cells, found)
            errors, allowed = sums.shares(sums.gaps), max(goal.at(sums.counts.sum() * sites), rule.attainable)
            if not errors.sum() > allowed:  # nor where a value is undefined
                break
            worst = zip(cells, errors >= _WORST_SHARE * errors.max(), strict=True)
            cells = [part for cell, bad in worst for part in (rule.split(cell) if bad else [cell])]
        if errors.sum() > _POOR:
            message = f"an integral is uncertain by about {errors.sum():.0%}: its integrand is too rough or singular"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        enough = sums.shares(np.abs(first.values.sum(axis=0) - sums.values.sum(axis=0))) <= goal.tolerance
        self._rules[term] = self._joined(rule, term.cells if enough else cells)

    def _measured(self, rule: CompositeRule, cells: Sequence[Cell], summands: Summands) -> dict[Cell, tuple[Any, ...]]:
        """For each cell, its entries of `CellSums`."""
        if not cells:
            return {}
        parts = [_nodes(rule, self.model, cell, finer) for cell in cells for finer in (0, -1)]
        ends = np.cumsum([len(part.weights) for part in parts])
        values = np.split(summands(parts[0].join(parts[1:])), ends[:-1], axis=-1)
        return {
            cell: (own.shape[-1], own.sum(-1), np.abs(own.sum(-1) - check.sum(-1)), np.abs(own).sum(-1))
            for cell, own, check in zip(cells, values[::2], values[1::2], strict=True)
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
def _nodes(rule: CompositeRule, context: Context, cell: Cell, finer: int) -> Samples:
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
