"""Nonlocal terms at a set of points: their operands are read at mapped points, weighted and summed.

The inner points are a rule's nodes at each of some sites. The sites are the points themselves, or fewer where the
points share their inner points or the sums can be interpolated in time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.geometry import Samples
from symbolic_pinn.lowering.formula import Formula, Function
from symbolic_pinn.lowering.host import as_tensor, is_constant, is_traced, on_host, untraced
from symbolic_pinn.lowering.lowered import LoweredSum
from symbolic_pinn.lowering.quadrature import PANEL, QuadratureGoal, Quadratures, interpolation, panel_points

_PROBES = 12  # the points at which a rule is tested
_ROUNDING = 1e-6  # how far, as a share of the time span, a point in float32 may lie beyond it


class Nodes(NamedTuple):
    """A rule as tensors. Its points are in float64, on the host."""

    points: Tensor
    weights: Tensor
    normals: Tensor | None

    @classmethod
    def of(cls, rule: Samples) -> Nodes:
        normals = None if rule.normals is None else as_tensor(rule.normals)
        return cls(as_tensor(rule.points), as_tensor(rule.weights), normals)


def _kept_rule(setting: Quadratures, term: LoweredSum) -> Nodes:
    return Nodes.of(setting.rule(term))


class NonlocalSum:
    """`fixed` holds what is known at the points alone, and `batch` makes the batch of the inner points.

    `nodes` and `weighted` are for trials: another rule than the setting's, and operands without their weights.
    """

    def __init__(
        self,
        term: LoweredSum,
        setting: Quadratures,
        points: Tensor,
        exact: Tensor,
        fixed: Mapping[str, Tensor],
        batch: Callable[..., Any],
        nodes: Nodes | None = None,
        weighted: bool = True,
    ) -> None:
        self.term, self.setting, self.points, self.exact, self._batch = term, setting, points, exact, batch
        self.nodes = untraced(_kept_rule, setting, term) if nodes is None else nodes
        self.sites, self._spread = self._sites(interpolate=nodes is None)
        fixed = {**fixed, **dict(zip(term.inner.axes, exact.unbind(1), strict=True))}
        self._inner = self._placed(fixed, ()) if term.fixed_points else None
        self._weights = self._weighted(fixed, ()) if term.fixed_weights and weighted else None

    def _sites(self, interpolate: bool) -> tuple[Tensor, Tensor | None]:
        """The sites, and the rows of them or the matrix that gives each point its value."""
        axes, exact = self.term.shared, self.exact
        if axes == []:
            return exact[:1], None
        if axes is None or self.term.rule is None or is_traced():
            return exact, None
        edges = self.setting.panels.get(self.term) if interpolate else None
        if edges is not None and not _within(edges, on_host(exact[:, axes[0]])):
            edges = None
        fewest = len(exact) if edges is None else PANEL * (len(edges) - 1)
        if is_constant(exact):
            _, first, back = np.unique(on_host(exact)[:, axes], axis=0, return_index=True, return_inverse=True)
            if len(first) < fewest:
                return exact[first.tolist()], as_tensor(back.ravel()).to(self.points.device)
        if edges is None or fewest >= len(exact):
            return exact, None
        return self._at_times(panel_points(edges)), interpolation(edges, exact[:, axes[0]]).to(self.points)

    def _at_times(self, times: np.ndarray) -> Tensor:
        """Sites that differ only in time. The map replaces their other coordinates."""
        return as_tensor(times)[:, None].expand(-1, self.points.shape[1])

    def _on_pairs(
        self, formula: Formula, rows: int, known: Mapping[str, Tensor], functions: Sequence[Function], like: Tensor
    ) -> Tensor:
        """A formula's (..., rows*nodes, outputs) values at each node of each of some points."""
        nodes, count = self.nodes.points.to(like), len(self.nodes.weights)
        inputs = {}
        for name in formula.names:
            if name in self.term.nodes:
                inputs[name] = nodes[:, self.term.nodes.index(name)].repeat(rows)
            else:
                value = known[name].to(like)
                inputs[name] = value.repeat_interleave(count, -1) if value.shape[-1:] == (rows,) else value
        column = like.new_zeros(rows * count)
        return formula.stacked(formula.trace(inputs, functions, column), column)

    def _placed(self, known: Mapping[str, Tensor], functions: Sequence[Function]) -> Any:
        term, rows = self.term, len(self.sites)
        sites = self.sites if term.fixed_points else self.points
        mapped = self._on_pairs(term.positions, rows, known, functions, sites)
        if mapped.dim() > 2:
            raise UsageError(
                "the place at which a field is read differs between the members of a batch",
                fix="give it one value, or make it a `parameter`",
            )
        columns = list(sites.repeat_interleave(len(self.nodes.weights), 0).unbind(1))
        for index, axis in enumerate(term.moved):
            columns[axis] = mapped[:, index]
        exact = torch.stack(columns, 1)
        carried = {name: mapped[:, len(term.moved) + i].to(self.points) for i, name in enumerate(term.carried)}
        normals = None if self.nodes.normals is None else self.nodes.normals.repeat(rows, 1)
        return self._batch(term.inner, self.setting, exact.to(self.points), exact, normals, None, carried)

    def _weighted(self, known: Mapping[str, Tensor], functions: Sequence[Function]) -> Tensor:
        rows = 1 if self.term.same_weights else len(self.points)
        like = self.exact if self.term.fixed_weights else self.points
        weights = self._on_pairs(self.term.weights, rows, known, functions, like)
        return (weights.unflatten(-2, (rows, -1)) * self.nodes.weights.to(like)[:, None]).to(self.points)

    def placed(self, known: Mapping[str, Tensor], functions: Sequence[Function]) -> tuple[Any, Tensor]:
        """The batch of the inner points, and the (..., points or 1, nodes, terms) weights."""
        inner = self._placed(known, functions) if self._inner is None else self._inner
        return inner, self._weighted(known, functions) if self._weights is None else self._weights

    def values(self, known: Mapping[str, Tensor], state: Any) -> Tensor:
        """(..., N, terms), or (..., 1, terms) where they are the same at every point."""
        inner, weights = self.placed(known, state.functions)
        return self.summed(inner.values(state), weights)

    def summed(self, operands: Tensor, weights: Tensor) -> Tensor:
        """The terms from their (..., inner points, terms) operands. It is linear, so it maps their Jacobian too."""
        by_site = operands.unflatten(-2, (len(self.sites), len(self.nodes.weights)))
        if self.term.same_weights:
            return self._at_points((by_site * weights).sum(-2))
        return (self._at_points(by_site.flatten(-2)).unflatten(-1, by_site.shape[-2:]) * weights).sum(-2)

    def _at_points(self, by_site: Tensor) -> Tensor:
        if self._spread is None:
            return by_site
        return self._spread @ by_site if self._spread.dim() == 2 else by_site.index_select(-2, self._spread)

    def refine(self, known: Mapping[str, Tensor], state: Any, goal: QuadratureGoal) -> None:
        """Leaves rules that suit the network in the setting, for a new `NonlocalSum` to take."""
        term, times = self.term, None
        if term.inner.sums:
            self.placed(known, state.functions)[0].refine(state, goal)
        if term.rule is None:
            return
        sites = len(self.sites)
        if term.smooth and term.shared:
            times = np.unique(on_host(self.exact[:, term.shared[0]]))
            sites = min(len(times), PANEL)
        rows = self._probes()
        points, exact = self.points[rows], self.exact[rows]
        few = {name: v[..., rows] if v.shape[-1:] == (len(self.points),) else v for name, v in known.items()}

        def summands(rule: Samples) -> np.ndarray:
            trial = NonlocalSum(term, self.setting, points, exact, few, self._batch, Nodes.of(rule))
            inner, weights = trial.placed(few, state.functions)
            operands = inner.values(state).unflatten(-2, (len(trial.sites), len(rule.weights)))
            operands = trial._at_points(operands.flatten(-2)).unflatten(-1, operands.shape[-2:])
            products = on_host(operands * weights)
            return products.reshape(np.prod(products.shape[:-2]), *products.shape[-2:]).swapaxes(1, 2)

        self.setting.refine(term, summands, sites, goal)
        if times is not None:
            self.setting.find_panels(term, lambda times: self._over_time(times, state), times, goal)

    def _probes(self) -> list[int]:
        """Rows that span the axes along which the terms vary."""
        if self.term.shared == [] and self.term.same_weights:
            return [0]
        points = on_host(self.exact).reshape(-1, *self.exact.shape)[0]
        axes = self.term.shared if self.term.shared and self.term.same_weights else range(points.shape[1])
        ranks = np.linspace(0, len(points) - 1, max(2, _PROBES // len(axes))).round().astype(int)
        return sorted({int(row) for axis in axes for row in np.argsort(points[:, axis], kind="stable")[ranks]})

    def _over_time(self, times: np.ndarray, state: Any) -> np.ndarray:
        """What would be interpolated, as (cases, times) shares of its size."""
        sites, term = self._at_times(times), self.term
        nodes = _kept_rule(self.setting, term)
        trial = NonlocalSum(
            term, self.setting, sites.to(self.points), sites, {}, self._batch, nodes, weighted=term.same_weights
        )
        operands = trial._inner.values(state).unflatten(-2, (len(times), len(nodes.weights)))  # type: ignore[union-attr]
        if term.same_weights:
            products = on_host(operands * trial._weights)
            values, sizes = products.sum(axis=-2, keepdims=True), np.abs(products).sum(axis=-2, keepdims=True)
        else:
            sizes = np.abs(values := on_host(operands))
        shares = values / (sizes.max(axis=(-3, -2), keepdims=True, initial=0.0) + 1e-300)
        return np.moveaxis(shares, -3, -1).reshape(-1, len(times))


def _within(edges: np.ndarray, times: np.ndarray) -> bool:
    slack = _ROUNDING * (edges[-1] - edges[0])
    return bool(((edges[0] - slack <= times) & (times <= edges[-1] + slack)).all())
