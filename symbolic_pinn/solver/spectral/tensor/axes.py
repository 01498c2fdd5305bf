"""Orthonormal bases along one axis of a box, on [-1, 1]: Legendre polynomials, or a real Fourier series."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import roots_legendre

from symbolic_pinn.solver.spectral.space.basis import derivative_matrix, gauss

_BANDS = 10  # of modes, so that a high degree is judged and enriched in proportion
_PROBES = 8  # the fewest points off the grid; there is one more for every third point of the grid
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples keep in step with no wave
_EXCESS = 1.8  # in the excess bandwidth formula for a plane wave's Legendre series (Song and Chew, 2001)

Rule1D = tuple[np.ndarray, np.ndarray]


class LegendreAxis:
    """The modes up to `degree`, with a rule of `points`. A `mirrored` axis has the even modes and half of the rule.

    `degrees` holds each mode's degree, in an order in which a higher degree only appends modes.
    """

    least_stride = 1

    def __init__(self, degree: int, points: int, mirrored: bool) -> None:
        self.degree, self.mirrored, self.degrees = degree, mirrored, self._degrees(degree, mirrored)
        self.size, self.stride = len(self.degrees), max(self.least_stride, round(degree / _BANDS))
        nodes, weights = self._rule(points + points % 2 * mirrored)
        self.rule: Rule1D = (nodes[nodes > 0], 2 * weights[nodes > 0]) if mirrored else (nodes, weights)
        count = _PROBES + len(self.rule[0]) // 3
        shares = (np.arange(count) + np.arange(1, count + 1) ** 2 * _GOLDEN % 1) / count
        self.probes: Rule1D = (shares if mirrored else 2 * shares - 1, np.full(count, 1 / count))
        self._tables: dict[tuple[bytes, int], np.ndarray] = {}

    @staticmethod
    def _degrees(degree: int, mirrored: bool) -> np.ndarray:
        return np.arange(0, degree + 1, 1 + mirrored)

    def _rule(self, points: int) -> Rule1D:
        return gauss(points)

    def _values(self, x: np.ndarray, order: int) -> np.ndarray:
        return legendre.legvander(x, self.degree) @ derivative_matrix(self.degree, order)[:, self.degrees]

    def table(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """(points, modes) values of a derivative."""
        if (key := (x.tobytes(), order)) not in self._tables:
            self._tables[key] = self._values(x, order)
        return self._tables[key]

    def derivative(self, order: int) -> np.ndarray:
        """The Galerkin matrix of a derivative."""
        series = derivative_matrix(self.degree, order)[np.ix_(self.degrees, self.degrees)]
        return series / np.sqrt(2 * self.degrees + 1.0)[:, None]

    def legendre_degrees(self, digits: float) -> np.ndarray:
        """The Legendre polynomials that hold the modes to so many digits."""
        return self.degrees

    def to_legendre(self, digits: float) -> np.ndarray | None:
        """The matrix to their coefficients, if one is needed."""
        return None

    @cached_property
    def depths(self) -> np.ndarray:
        """Each mode's band, counted down from the highest."""
        return (self.degrees[-1] - self.degrees) // self.stride

    @cached_property
    def to_probes(self) -> np.ndarray:
        """From values on the rule to those of their projection at the probes."""
        return self.table(self.probes[0]) @ (self.table(self.rule[0]).T * self.rule[1])


class FourierAxis(LegendreAxis):
    """The modes 1, cos(pi x), sin(pi x), cos(2 pi x), ..., whose degrees count half waves."""

    least_stride = 2

    @staticmethod
    def _degrees(degree: int, mirrored: bool) -> np.ndarray:
        return np.repeat(np.arange(0, degree + 1, 2), 2 - mirrored)[1 - mirrored :]

    @cached_property
    def _waves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each mode's wavenumber, quarter turns of phase, and amplitude."""
        sines = np.append(False, np.diff(self.degrees) == 0)
        return np.pi / 2 * self.degrees, -1 * sines, np.where(self.degrees, math.sqrt(2), 1.0)

    def _rule(self, points: int) -> Rule1D:
        return (2 * np.arange(points) + 1) / points - 1, np.full(points, 1 / points)

    def _values(self, x: np.ndarray, order: int) -> np.ndarray:
        waves, turns, amplitudes = self._waves
        return amplitudes * waves**order * np.cos(np.outer(x, waves) + np.pi / 2 * (turns + order))

    def derivative(self, order: int) -> np.ndarray:
        waves, turns, _ = self._waves
        cosines = np.array([1.0, 0.0, -1.0, 0.0])[(turns + order - turns[:, None]) % 4]
        return np.equal.outer(waves, waves) * waves**order * cosines

    def legendre_degrees(self, digits: float) -> np.ndarray:
        return LegendreAxis._degrees(math.ceil(_bandwidth(self._waves[0], digits)[-1]), self.mirrored)

    def to_legendre(self, digits: float) -> np.ndarray:
        degrees = self.legendre_degrees(digits)
        nodes, weights = roots_legendre(degrees[-1] + 2)
        polynomials = legendre.legvander(nodes, degrees[-1])[:, degrees] * np.sqrt(2 * degrees + 1.0)
        matrix = (polynomials.T * weights / 2) @ self._values(nodes, 0)
        # Beyond a mode's own bandwidth are only rounding errors, which derivatives would magnify.
        return matrix * (degrees[:, None] <= _bandwidth(self._waves[0], np.finfo(float).precision + 1))


def _bandwidth(waves: np.ndarray, digits: float) -> np.ndarray:
    return waves + _EXCESS * (digits**2 * waves) ** (1 / 3)


@lru_cache(maxsize=32)
def axis_basis(degree: int, points: int, periodic: bool, mirrored: bool) -> LegendreAxis:
    return (FourierAxis if periodic else LegendreAxis)(degree, points, mirrored)
