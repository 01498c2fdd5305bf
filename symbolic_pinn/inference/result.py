"""The result of a fit: estimates, their uncertainty, and what a reader should be warned of."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.inference import linalg
from symbolic_pinn.inference.covariance import Posterior
from symbolic_pinn.inference.formatting import format_estimate
from symbolic_pinn.ir.unknowns import ParameterVector

_SHOWN = 8  # values in one note
_SLIVER = 1e-3  # of a standard error, of an unknown's effect and of its size: nearer than this is on the bound


def quantile(level: float, freedom: float) -> float:
    """The half-width, in standard errors, of Student's two-sided interval."""
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise UsageError(f"the level {level!r} is not between 0 and 1", fix="for a 95% interval, pass 0.95")
    return float(stdtrit(min(max(freedom, 0.5), 1e9), (1 + level) / 2))


@dataclass(frozen=True)
class Estimate:
    """One scalar unknown. `freedom` belongs to its standard error, and is infinite where the noise was stated."""

    name: str
    value: float
    stderr: float
    identifiable: bool = True
    at_bound: bool = False
    freedom: float = math.inf
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval, cut to the unknown's bounds."""
        half = quantile(level, self.freedom) * self.stderr
        return max(self.value - half, self.low), min(self.value + half, self.high)

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        remark = " (not determined by the data)" if not self.identifiable else " (on its bound)" * self.at_bound
        return format_estimate(self.value, self.stderr) + f" {self.unit}".rstrip() + remark


@dataclass(frozen=True)
class Optimum:
    """A local maximum of the likelihood, with the value of each scalar unknown there."""

    log_likelihood: float
    values: dict[str, float]

    def as_rival(self, count: int) -> str:
        """The note on a fit that is about as good as the best. It shows some of the first `count` values."""
        shown = [f"{name} = {value:.4g}" for name, value in self.values.items()][:count]
        values = ", ".join(shown[:_SHOWN]) + ", …" * (len(shown) > _SHOWN)
        return (
            f"a second, separate fit is about as good: {values}; the standard errors do not cover it, "
            "so choose between the two with a guess or bounds"
        )


@dataclass(frozen=True, eq=False)
class Fit:
    """`residuals` are predictions minus readings, and `freedom` is their degrees of freedom.

    `noise` is each label's standard deviation (the root mean square, where it differs from row to row).
    `prior * parameters` are the rows that the chosen smoothness adds to the residuals over their noise.
    `freedoms` belong to the scalars' standard errors; 0 means that the noise could not be estimated.
    `complexity` counts the parameters and the estimated noises, and a function by its effective degrees of freedom.
    """

    layout: ParameterVector
    parameters: np.ndarray
    settled: bool
    posterior: Posterior
    prior: np.ndarray
    residuals: np.ndarray
    noise: dict[str, float]
    freedom: float
    freedoms: np.ndarray
    notes: list[str]
    log_likelihood: float = math.nan
    complexity: float = 0.0
    others: tuple[Optimum, ...] = ()  # the other optima that the search met, best first
    glitches: dict[str, str] = field(default_factory=dict)  # by label, the notes on outliers among `notes`
    doubtful: bool = False  # whether the residuals speak against the fit
    unresolved: tuple[int, ...] = ()  # the unknown functions that need more terms
    rival: str = ""  # the note, among `notes`, on one of them that is as good

    def with_optima(self, others: Sequence[Optimum], rival: str) -> Fit:
        """Only a fit that searches meets other optima; this also hands them on to a refinement."""
        return replace(self, others=tuple(others), rival=rival, notes=[rival] * bool(rival) + self.notes)

    def holding(self, entries: Sequence[int], parameters: np.ndarray) -> Fit:
        """The fit with some entries replaced by certain values. The others keep their uncertainty."""
        free, posterior = np.ones((self.layout.size, 1)), self.posterior
        free[list(entries)] = 0
        root = posterior.root * free
        root = root.tocsr() if linalg.is_sparse(root) else root
        return replace(self, parameters=parameters, posterior=replace(posterior, root=root, null=posterior.null * free))

    @property
    def optima(self) -> list[Optimum]:
        own = {name: estimate.value for name, estimate in self.estimates.items()}
        others = (Optimum(each.log_likelihood, {name: each.values[name] for name in own}) for each in self.others)
        return [Optimum(self.log_likelihood, own), *others]

    @property
    def aic(self) -> float:
        return 2 * self.complexity - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.complexity * math.log(max(len(self.residuals), 1)) - 2 * self.log_likelihood

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        layout, p, posterior = self.layout, self.parameters, self.posterior
        spreads, loose = linalg.norms(posterior.root, 1), posterior.loose
        stderrs = np.where(loose | ((self.freedoms == 0).any() & (spreads > 0)), np.inf, spreads)
        slivers = _SLIVER * np.minimum(spreads, posterior.units)
        slivers, estimates = np.minimum(slivers, _SLIVER * layout.sizes(p)), {}
        for i, unknown in enumerate(layout.unknowns[: layout.shown]):
            low, high = layout.limits(i, p)
            estimates[unknown.name] = Estimate(
                unknown.name,
                float(p[i]),
                float(stderrs[i]),
                identifiable=not loose[i],
                at_bound=bool(0 <= min(p[i] - low, high - p[i]) <= slivers[i]),
                freedom=float(self.freedoms[i]),
                low=unknown.low,
                high=unknown.high,
            )
        return estimates

    def stderr_of(self, gradient: np.ndarray) -> np.ndarray:
        """Standard errors of quantities with these (..., size) gradients; infinite for those left undetermined."""
        gradient = np.asarray(gradient, dtype=float)
        stderr = self.posterior.stderr(gradient)
        # Where a quantity is fixed, as on a boundary, its gradient is round-off and has no meaningful direction.
        reach = np.linalg.norm(gradient * self.posterior.units, axis=-1)
        stderr = np.where(np.isinf(stderr) & (reach < 1e-7 * reach.max(initial=0.0)), 0.0, stderr)
        return np.where(stderr > 0, np.inf, stderr) if (self.freedoms == 0).any() else stderr

    @cached_property
    def covariance(self) -> np.ndarray:
        """Infinite between parameters that an undetermined direction moves together."""
        root, tied = self.posterior.root, _cosines(self.posterior.null * self.posterior.loose[:, None])
        return np.where(abs(tied) > 1e-3, np.copysign(np.inf, tied), linalg.dense(root @ root.T))

    @cached_property
    def correlation(self) -> np.ndarray:
        loose = self.posterior.loose[:, None]
        matrix = _cosines(self.posterior.null * loose) + _cosines(self.posterior.root * ~loose)
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("parameters", "prior", "residuals", "freedoms")}
        arrays |= vars(self.posterior)
        if linalg.is_sparse(root := arrays["root"]):
            arrays |= {"root": root.data, "root_indices": root.indices, "root_indptr": root.indptr}
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    def metadata(self) -> dict[str, Any]:
        names = ("settled", "noise", "freedom", "notes", "log_likelihood", "complexity")
        return {name: getattr(self, name) for name in names} | {"others": [vars(each) for each in self.others]}

    @classmethod
    def restore(cls, layout: ParameterVector, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> Fit:
        root = arrays["root"]
        if "root_indices" in arrays:
            from scipy import sparse

            root = sparse.csr_array((root, arrays["root_indices"], arrays["root_indptr"]), shape=(layout.size,) * 2)
            root.check_format()
        return cls(
            layout,
            arrays["parameters"],
            bool(metadata["settled"]),
            Posterior(root, arrays["null"], arrays["units"]),
            arrays["prior"],
            arrays["residuals"],
            dict(metadata["noise"]),
            float(metadata["freedom"]),
            arrays["freedoms"],
            list(metadata["notes"]),
            float(metadata["log_likelihood"]),
            float(metadata["complexity"]),
            tuple(Optimum(**each) for each in metadata["others"]),
        )


def _cosines(rows: linalg.Matrix) -> np.ndarray:
    rows = rows * (1 / linalg.column_norms(rows.T))[:, None]
    return np.clip(linalg.dense(rows @ rows.T), -1, 1)
