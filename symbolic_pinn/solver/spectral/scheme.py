"""What a discretisation offers to the error estimate and to fits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from symbolic_pinn.inference import Fit
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolvedFields
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.symbolic.scaling.scales import Scales

BACKWARD = (
    "the equation runs diffusion backwards, so the least detail grows without bound. "
    "Check its signs, and at which end of time the conditions stand."
)
UNBALANCED = (
    "the equations and conditions cannot all hold. "
    "Check that sources and boundary fluxes balance, and that no condition is one too many."
)
_RATIOS = 0.25, 0.7  # the least and the largest ratio of two errors that their scores are trusted to show
_LARGE_GAP = 0.1  # approximations this far apart are not yet converging at any rate
_FAR = 0.5  # a relative change of a parameter
_CONSTANT = 1e-12  # a field whose spread is below this share of its size is constant
_PASSED_ON = 100.0  # the most by which one field's relative error grows in another, as in a pressure
_OWN_NOISE = 1e-9  # of its expected scale: how much a constant field may vary where no other one disturbs it
_LEVEL = 1e-5  # the least share of its size by which such a field is measured


class Unsupported(Exception):
    """The problem lies outside what a scheme can discretise, so the next scheme takes it."""


class Approximation(Protocol):
    """Fields for one value of the parameters. `score` is the scheme's own indicator of their error.

    `trouble` says why they miss their target, and `reach` is the share of the domain that was solved.
    """

    @property
    def setting(self) -> ParameterValues: ...
    @property
    def trouble(self) -> str: ...
    @property
    def reach(self) -> float: ...
    @property
    def score(self) -> float: ...
    @property
    def losses(self) -> Mapping[str, float]: ...
    def fields(self) -> SolvedFields: ...


@dataclass(frozen=True)
class Pair:
    """Two approximations to compare. `fine` is None where `coarse` already failed.

    `returned` takes its place in the result where a fit has moved it since.

    `allowance` is the difference that noise in the readings accounts for. `drift` is how far the estimates moved, as
    a multiple of what they may. `floor` is the error that rounding in readings without noise is amplified to.
    """

    coarse: Any
    fine: Any
    fit: Fit | None = None
    allowance: float = 0.0
    drift: float = 0.0
    floor: float = 0.0
    returned: Approximation | None = None


class ErrorEstimate(NamedTuple):
    """The finer approximation's error, and by what factor it or the evidence for it misses the tolerance.

    `field` and `point` say where it is largest. `flaw` says why agreement proves nothing here, if it does not, and
    with `final` no finer solve would change that.
    """

    error: float
    excess: float
    field: str = ""
    point: np.ndarray | None = None
    flaw: str = ""
    final: bool = False


class Scheme(Protocol):
    """A discretisation that adapts itself. `moving` are the unknowns that move a jump, which sensitivities miss."""

    form: Form
    budget: Budget

    @property
    def moving(self) -> list[int]: ...

    @property
    def evolves(self) -> bool:
        """Whether errors are carried along an axis, and may grow."""

    def first_target(self, tol: float) -> float:
        """The score that is likely to give an error within the tolerance."""

    def solve(self, setting: ParameterValues, target: float, sensitivities: bool = False) -> Approximation:
        """Adapts until the score meets the target, starting from what the last solve found."""

    def enriched(self, coarse: Any, target: float, sensitivities: bool = False) -> Approximation | None:
        """A solve of higher degree, if `coarse` is worth judging and there is time."""

    def moved(self, fine: Any, setting: ParameterValues, target: float) -> Approximation:
        """An enriched approximation again, with sensitivities, for parameters near its own."""

    def estimate(self, pair: Pair) -> ErrorEstimate: ...

    def tightened(self, target: float, coarse: Any, factor: float) -> float:
        """The next target, for an error that is `factor` times the last."""


def finer_error(gap: float, coarse: float, fine: float) -> float:
    """The error of the finer of two approximations, by Richardson's argument at the rate that their scores show."""
    ratio = min(max(fine / max(coarse, 1e-300), _RATIOS[0]), _RATIOS[1])
    return max(float(gap) * max(ratio / (1 - ratio), min(gap / _LARGE_GAP, 2.0)), 1e-15)


def far_apart(old: ParameterValues, new: ParameterValues, moving: list[int]) -> bool:
    """Whether a mesh for one set of parameters is no guide for the other."""
    change, sizes = np.abs(new.parameters - old.parameters), np.maximum(np.abs(old.parameters), np.abs(new.parameters))
    return bool((change > _FAR * sizes)[: len(new.layout.names)].any() or change[moving].any())


def noise_shares(scales: Scales, passed_on: np.ndarray | float) -> np.ndarray:
    """The share of its scale by which each field might vary if it were constant, where the others err by `passed_on`.

    A forced field is constant only by coincidence, so what is small beside its scale may be all of its true variation.
    """
    unforced = np.array([index not in scales.forced for index in range(len(scales.field_scale))])
    return np.maximum(passed_on * unforced, _OWN_NOISE)


def relative_gaps(
    gaps: np.ndarray, deviation: np.ndarray, sizes: np.ndarray, scales: Scales, expected: np.ndarray | None = None
) -> np.ndarray:
    """Each field's difference over its standard deviation.

    One that varies by no more than its error is taken to be constant, if noise can explain that much, and is measured
    by its `sizes`. A high level must not hide a poor solution, so the `expected` variation counts where that is less.
    """
    expected = scales.field_scale if expected is None else expected
    level = deviation <= _CONSTANT * sizes
    varies = (deviation > 2 * gaps) & ~level
    others = np.where(varies, gaps / (deviation + 1e-300), 0.0).max(axis=-1, keepdims=True)
    constant = level | (~varies & (deviation <= noise_shares(scales, _PASSED_ON * others) * expected))
    sizes = np.clip(expected, _LEVEL * sizes, sizes)
    return np.nan_to_num(gaps / np.where(constant, np.maximum(sizes, deviation), deviation), nan=np.inf)
