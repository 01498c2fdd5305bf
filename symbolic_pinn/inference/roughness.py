"""Wider bands where an unknown function is rougher than elsewhere, as at a jump.

The prior is stationary, so it spreads a jump's roughness over the whole range. The estimate shows where that belongs:
whitened by the prior it should look like noise, and at a jump it has a burst instead. The variance there is raised by
the burst's local energy, which is the squared envelope of its monogenic signal (Felsberg and Sommer, 2001).
"""

from __future__ import annotations

import math

import numpy as np

from symbolic_pinn.inference import linalg
from symbolic_pinn.ir.expansion import CosineExpansion
from symbolic_pinn.ir.unknowns import ParameterVector

_POINTS = 4  # for each term, at which the envelope is read
_SEEN = 0.2  # of the largest: where the expected energy is lower, the readings could not show a burst
_CHANCE = 4.0  # times its median: an energy that noise passes on a sixteenth of the range
_GAIN = 2.0  # a kernel that was chosen for the whole range underrates the tail of a jump by about this factor
_MOST = 0.25  # of the estimate's range: two such deviations cover any jump, of which at most half is missed
_RIDGE = 1e-3  # keeps a projection off the combinations of terms that vanish within the range


def with_local_roughness(
    layout: ParameterVector, p: np.ndarray, prior: np.ndarray, chosen: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """The `root` of a covariance, with more variance at each burst. `chosen` is the root under `prior` alone."""
    columns, unseen = [root], chosen @ chosen.T * prior**2  # the identity less the resolution matrix
    for index, where in layout.slices.items():
        basis, scaled = layout.bases[index], prior[where, None] * chosen[where]
        points = _grid(basis)
        features = basis.features((0,) * points.shape[1], points)
        seen, bursts = _bursts(basis, points, (prior * p)[where], np.eye(basis.size) - scaled @ scaled.T)
        if not bursts.any():
            continue
        centred = features[seen] - features[seen].mean(axis=0)  # the level may trade with another unknown
        typical = np.median(linalg.norms(centred @ unseen[where] @ root, 1))
        room = math.sqrt(max((_MOST * np.ptp(centred @ p[where])) ** 2 - typical**2, 0.0))
        peak = min(_GAIN * typical * linalg.norms(bursts, 1).max(), room)
        gram = features.T @ features + _RIDGE**2 * len(points) * np.eye(basis.size)
        # Only what the readings do not see is added, so the bands of the fields hardly change.
        added = unseen[:, where] @ np.linalg.solve(gram, features.T @ bursts)
        columns.append(added * peak / max(linalg.norms(features @ added[where], 1).max(), 1e-300))
    return linalg.compress(np.hstack(columns).T).T


def _grid(basis: CosineExpansion) -> np.ndarray:
    count = len(basis.ranges)
    along = math.ceil((_POINTS * basis.size) ** (1 / count))
    lines = [np.linspace(low, high, along) for low, high in basis.ranges]
    return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, count)


def _bursts(
    basis: CosineExpansion, points: np.ndarray, whitened: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points that the readings see, and (points, 1 + arguments) signals that hold the energy beyond chance.

    `covariance` is what `whitened` would have if the prior were right. The energy is a multiple of its median.
    """
    count, rates = len(basis.ranges), np.linalg.norm(basis.frequencies, axis=1)
    units, halves = np.eye(count, dtype=int), np.ptp(basis.ranges, axis=1) / 2
    slopes = [half * basis.features(tuple(unit), points) for unit, half in zip(units, halves, strict=True)]
    # A filter and its Riesz transform. The root of the frequency sharpens a burst without drowning it in noise.
    filters = np.stack([basis.features((0,) * count, points) * rates, *slopes], axis=1) / np.sqrt(1 + rates)
    expected = np.sum(filters @ covariance * filters, axis=(1, 2))
    seen = expected > _SEEN * expected.max()
    signal = filters @ whitened / np.sqrt(np.where(seen, expected, np.inf))[:, None]
    energy = np.sum(signal**2, axis=1) + 1e-300
    usual = np.median(energy[seen]) if seen.any() else math.inf
    return seen, signal * np.sqrt(np.maximum(1 / usual - _CHANCE / energy, 0.0))[:, None]
