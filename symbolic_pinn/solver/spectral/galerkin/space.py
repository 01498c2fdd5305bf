"""The discrete space: on each element, the polynomials of one total degree, in a basis that is orthonormal there."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import lapack

from symbolic_pinn.solver.spectral.galerkin.geometry import Geometry
from symbolic_pinn.solver.spectral.galerkin.integrand import Orders
from symbolic_pinn.solver.spectral.galerkin.tables import BasisTable
from symbolic_pinn.solver.spectral.linalg import deadline
from symbolic_pinn.solver.spectral.space.basis import Basis, derivative_matrix, gauss
from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.solver.spectral.space.solution import Partition
from symbolic_pinn.symbolic.model import Place

_TWO_DEGREES = 100.0  # the factor on a cut element's condition that is left for a check's further degrees
_REGULAR = 1e-15
_POWER_STEPS = 6  # for the constant of a cut element's trace inequality


@cache
def total_degree(dimension: int, degree: int, points: int) -> Basis:
    """Modes in order of their degree, so that those of a lower degree come first, and `points` Gauss points an axis."""
    modes = sorted(
        (mode for mode in product(range(degree + 1), repeat=dimension) if sum(mode) <= degree),
        key=lambda m: (sum(m), m),
    )
    return Basis((degree,) * dimension, np.array(modes), points)


@cache
def _reference_derivative(basis: Basis, orders: Orders) -> np.ndarray:
    """(modes, modes): from coefficients on the reference cube to those of a derivative."""
    norms = np.sqrt(2 * np.arange(basis.degrees[0] + 1) + 1.0)[:, None]
    factors = (
        (derivative_matrix(basis.degrees[0], n) / norms)[np.ix_(m, m)]
        for n, m in zip(orders, basis.modes.T, strict=True)
    )
    return math.prod(factors, start=np.ones((1, 1)))


class Orthonormal(NamedTuple):
    """A cut element's basis: the maps from and to Legendre coefficients on its frame, and its highest degree."""

    from_legendre: np.ndarray
    to_legendre: np.ndarray
    degree: int


class Space:
    """Coefficients are (..., elements, modes), and their squares add up to a function's mean square on an element.

    A thin cut element holds fewer degrees than the basis. It takes `spare` more in a check, which would otherwise
    be the same solve again.
    """

    def __init__(
        self, geometry: Geometry, elements: Elements, basis: Basis, loads: list[float], spare: int = 0
    ) -> None:
        self.spare = spare
        self.geometry, self.elements, self.basis, self.loads = geometry, elements, basis, loads
        self.count, self.modes, self.degree = len(elements), basis.size, basis.degrees[0]
        self.partition, self.stretch = (
            Partition(elements, basis.modes, geometry.folding),
            2 / (elements.high - elements.low),
        )
        self.mode_degrees = basis.modes.sum(axis=1)
        inside = geometry.on(elements, basis, Place())
        inside = inside._replace(group=inside.elements)
        self.volumes = np.bincount(inside.elements, inside.weights, self.count)
        sizes = np.bincount(inside.elements, inside.weights * (inside.points**geometry.powers).prod(axis=1), self.count)
        self.shares = sizes / sizes.sum()
        self.cut = np.flatnonzero(elements.cut)
        self._bases = [self._orthonormal(element, inside) for element in self.cut.tolist()]
        self._position = np.cumsum(elements.cut) - 1
        self.degrees = np.full(self.count, self.degree)
        self.degrees[self.cut] = [each.degree for each in self._bases]
        self.inside = BasisTable(inside, self.count, self._values_at, ~elements.cut)
        self._derivatives: dict[Orders, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._find_faces()

    def _find_faces(self) -> None:
        faces = self.geometry.element_faces(self.elements, self.basis, self.loads)
        self.traces = traces = self.table(faces.nodes)
        position = np.empty(len(faces.opposite), dtype=int)
        position[traces.source[traces.real]] = np.flatnonzero(traces.real)
        self.opposite = position[faces.opposite[traces.source]]
        self.kind, self.side, self.loaded, self.mirrored = (each[..., traces.source] for each in faces[2:])

    def table(self, nodes: CollocationPoints) -> BasisTable:
        return BasisTable(nodes, self.count, self._values_at)

    def _legendre(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return self.elements.features(self.basis, points, owners).matrix((0,) * self.basis.dimension)

    def _values_at(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        values = self._legendre(points.reshape(-1, points.shape[2]), np.repeat(owners, points.shape[1]))
        values = values.reshape(*points.shape[:2], -1)
        for group in np.flatnonzero(self.elements.cut[owners]):
            deadline.check()
            values[group] = values[group] @ self._bases[self._position[owners[group]]].to_legendre
        return values

    def _orthonormal(self, element: int, inside: CollocationPoints) -> Orthonormal:
        key = (
            self.basis,
            self.spare,
            self.elements.region[element],
            self.elements.low[element].tobytes(),
            self.elements.high[element].tobytes(),
        )
        if key not in self.geometry.bases:
            deadline.check()
            rows = inside.elements == element
            weighted = (
                self._legendre(inside.points[rows], inside.elements[rows])
                * np.sqrt(inside.weights[rows] / self.volumes[element])[:, None]
            )
            top = np.asfortranarray(_REGULAR * np.eye(self.modes))
            triangle = lapack.dtpqrt(0, min(32, self.modes), top, weighted, overwrite_a=True)[0]
            triangle *= np.sign(np.diag(triangle))[:, None]
            inverse = lapack.dtrtri(triangle)[0]
            conditions = np.linalg.norm(inverse, axis=0)
            sound, usable = (
                int(self.mode_degrees[conditions > limit].min(initial=self.degree + 1)) - 1
                for limit in (self.geometry.condition / _TWO_DEGREES, self.geometry.condition)
            )
            degree = min(sound + self.spare, usable)
            kept = self.mode_degrees <= degree
            self.geometry.bases[key] = Orthonormal(triangle * kept[:, None], inverse * kept, degree)
        return self.geometry.bases[key]

    @cached_property
    def _to_legendre(self) -> np.ndarray:
        return np.array([each.to_legendre for each in self._bases]).reshape(-1, self.modes, self.modes)

    @cached_property
    def _from_legendre(self) -> np.ndarray:
        return np.array([each.from_legendre for each in self._bases]).reshape(-1, self.modes, self.modes)

    def derivative(self, orders: Orders) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A derivative's matrix on the reference cube, its factor on each element, and its matrix on cut ones."""
        if orders not in self._derivatives:
            reference, factors = _reference_derivative(self.basis, orders), (self.stretch**orders).prod(axis=1)
            cut = self._from_legendre @ (reference @ self._to_legendre) * factors[self.cut, None, None]
            self._derivatives[orders] = reference, factors[:, None], cut
        return self._derivatives[orders]

    def differentiated(self, coefficients: np.ndarray, orders: Orders, transposed: bool = False) -> np.ndarray:
        """The (states, elements, modes) coefficients of a derivative, or the transpose of that map."""
        if not any(orders):
            return coefficients
        reference, factors, cut = self.derivative(orders)
        result = (coefficients.reshape(-1, self.modes) @ (reference if transposed else reference.T)).reshape(
            coefficients.shape
        ) * factors
        if len(cut):
            result[:, self.cut] = (coefficients[:, self.cut].swapaxes(0, 1) @ (cut if transposed else cut.mT)).swapaxes(
                0, 1
            )
        return result

    def derivative_blocks(self, orders: Orders) -> np.ndarray:
        """(elements, modes, modes)."""
        reference, factors, cut = self.derivative(orders)
        blocks = reference * factors[..., None]
        blocks[self.cut] = cut
        return blocks

    def basis_values(self, values: np.ndarray, owners: np.ndarray, orders: Orders) -> np.ndarray:
        """A derivative of the basis functions, from their (groups or 1, points, modes) values in those elements."""
        if not any(orders):
            return values
        (reference, factors, cut), is_cut = self.derivative(orders), self.elements.cut[owners]
        reference, factors, cut = (
            each.astype(values.dtype, copy=False)
            for each in (reference, factors[owners], cut[self._position[owners[is_cut]]])
        )
        if is_cut.all():
            return values @ cut
        found = (values.reshape(-1, self.modes) @ reference).reshape(values.shape) * factors[:, None]
        if is_cut.any():
            found[is_cut] = values[is_cut] @ cut
        return found

    @cached_property
    def penalty(self) -> np.ndarray:
        """The constant of the inverse trace inequality at each face point: if cut, by power iteration."""
        traces = self.traces
        found = (self.degree + 1) ** 2 * (np.abs(traces.normals) * self.stretch[traces.elements]).sum(axis=1) / 2
        if len(self.cut):
            vectors = np.random.default_rng(0).normal(size=(1, self.count, self.modes))
            for _ in range(_POWER_STEPS):
                vectors /= np.linalg.norm(vectors, axis=2, keepdims=True) + 1e-300
                vectors = traces.tested(traces.values(vectors) * traces.weights)
            constants = np.linalg.norm(vectors[0], axis=1) / self.volumes
            found = np.where(self.elements.cut[traces.elements], constants[traces.elements], found)
        return found

    def legendre_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        """(..., elements, fields, modes) on the elements' frames."""
        if not len(self.cut):
            return coefficients
        result = coefficients.copy()
        result[..., self.cut, :, :] = coefficients[..., self.cut, :, :] @ self._to_legendre.mT
        return result

    def _overlaps(self, other: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Boxes that each lie in one element of this space and one of the other: those elements, and the corners."""
        elements = self.elements
        if self.basis.dimension > 1 or len(self.cut) or other.elements is elements:
            return (
                np.arange(self.count),
                other.elements.find(elements.anchor, elements.region),
                elements.low,
                elements.high,
            )
        edges = np.unique([*elements.low[:, 0], *other.elements.low[:, 0], elements.high[-1, 0]])[:, None]
        mine, theirs = (
            np.searchsorted(each.low[:, 0], edges[:-1, 0], side="right") - 1 for each in (elements, other.elements)
        )
        return mine, theirs, edges[:-1], edges[1:]

    def transfer_from(self, other: Space) -> Callable[[np.ndarray], np.ndarray]:
        """Projects (..., elements, fields, modes) coefficients from a coarser space, or from any on a line."""
        mine, parents, low, high = self._overlaps(other)
        if other.elements is self.elements:
            matrices = np.eye(self.modes, other.modes)
        else:
            nodes, weights = gauss(max(self.degree, other.degree) + 1)
            places = low[..., None] + (nodes + 1) / 2 * (high - low)[..., None]
            own, theirs = (
                legendre.legvander((places - s.elements.low[e, :, None]) * s.stretch[e, :, None] - 1, s.degree)
                * np.sqrt(2 * np.arange(s.degree + 1) + 1)
                for s, e in ((self, mine), (other, parents))
            )
            along = (own.mT * weights * ((high - low) * self.stretch[mine] / 2)[..., None, None]) @ theirs
            pairs = enumerate(zip(self.basis.modes.T, other.basis.modes.T, strict=True))
            matrices = math.prod(
                (along[:, axis, new[:, None], old] for axis, (new, old) in pairs), start=np.ones((1, 1))
            )
        starts = np.flatnonzero(np.diff(mine, prepend=-1))

        def transfer(coefficients: np.ndarray) -> np.ndarray:
            result = other.legendre_coefficients(coefficients)[..., parents, :, :] @ matrices.mT
            result = np.add.reduceat(result, starts, axis=-3) if len(mine) > self.count else result
            result[..., self.cut, :, :] = result[..., self.cut, :, :] @ self._from_legendre.mT
            return result

        return transfer
