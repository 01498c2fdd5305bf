"""Where the misfit sits decides which cells to cut; the highest features' weights decide along which axes."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import numpy as np

from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.options import Solved
from symbolic_pinn.solver.spectral.space.basis import Basis, gauss
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.solver.spectral.space.mesh import Cutter, Mesh, snapped

_LONG = 0.6  # of its longest side: a cut cell is halved along each side that is longer
_ALSO = 0.3  # any other is cut along each axis that has this share of the worst one's tail
_WIDESPREAD = 0.7  # the share of the cells that must be flagged for a higher degree
_SLOW = 0.2  # the decay of the highest features, above which a cell may hold a singularity
_LEANS = {True: 0.33, False: 0.8}  # how one-sided the trouble must be for a cut off the middle, in such a cell or not
_DEEPER = 10.0, 300.0  # times the target: the scores from which a cell is cut once more towards that side
_SMALLEST = 1e-11  # a cell's size, relative to its position
_SMALLEST_AT_ZERO = {True: 1e-8, False: 1e-30}  # and to the domain, with a shape or without
_MARKED = 0.15  # of the largest blame, from which on an element is cut


def tails(slab: Slab, local: np.ndarray) -> np.ndarray:
    """(elements, axes): the scaled size of the highest features, shared out by their degree along each axis."""
    modes = (slab.basis.modes[slab.basis.shell] / np.array(slab.basis.degrees)) ** 4
    energy = ((slab.weights[:, :, slab.basis.shell] / local[..., None]) ** 2).sum(axis=1)
    return np.sqrt(energy @ (modes / modes.sum(axis=1, keepdims=True)))


@lru_cache(maxsize=64)
def _neighbours(basis: Basis, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of high features whose degrees differ by one along an axis."""
    index = {tuple(mode): i for i, mode in enumerate(basis.modes.tolist())}
    raised = basis.modes + np.eye(basis.dimension, dtype=int)[axis]
    pairs = [
        (i, index.get(tuple(mode), -1))
        for i, mode in enumerate(raised.tolist())
        if 2 * mode[axis] > basis.degrees[axis]
    ]
    first, second = np.array([pair for pair in pairs if pair[1] >= 0]).T
    return first, second


def _leanings(slab: Slab, local: np.ndarray) -> np.ndarray:
    """(elements, axes) from -1 to 1: the side to which the unresolved part lies. Weights of one sign say high."""
    scaled, columns = slab.weights / local[..., None], []
    for axis in range(slab.basis.dimension):
        first, second = (scaled[:, :, index] for index in _neighbours(slab.basis, axis))
        columns.append(
            2 * (first * second).sum(axis=(1, 2)) / np.maximum((first**2 + second**2).sum(axis=(1, 2)), 1e-300)
        )
    return np.array(columns).T


class Marks:
    """The `flagged` elements should be cut, along the axes that have the largest `tails`."""

    def __init__(self, disc: Discretisation, solved: Solved, target: float) -> None:
        self.disc, self.solved, self.target = disc, solved, target
        self.tails = tails(solved.slab, solved.local) + 1e-30
        cut, sizes = solved.slab.elements.cut, np.linalg.norm(self.tails, axis=1)
        if cut.any():
            self.tails[cut] = self._cut_tails()[cut]
        # Least squares spreads a misfit to innocent neighbours, whose own features have long since decayed.
        blame = (
            np.where(cut, solved.misfits, np.sqrt(solved.misfits * np.minimum(sizes, solved.misfits)))
            * solved.importance
        )
        self.scores = solved.misfits * solved.importance
        self.flagged = (blame >= _MARKED * blame.max()) & (self.scores > 0.5 * target / math.sqrt(len(cut)))
        self.flagged[self.scores.argmax()] = True
        # Each derivative that the equations take along an axis magnifies what is missing there.
        self.tails[~cut] *= 2.0 ** disc.statement.orders.max(axis=0)

    def _cut_tails(self) -> np.ndarray:
        """Weights say little where a frame reaches outside the material, so go by the cell's shape and the values."""
        solved, model, stage = self.solved, self.disc.model, self.solved.stage
        assert stage
        sizes = (stage.elements.mesh.highs - stage.elements.mesh.lows)[stage.elements.cell]
        found = (sizes > _LONG * sizes[:, model.space].max(axis=1, keepdims=True)) * solved.misfits[:, None]
        if model.time is not None:
            nodes, shares = gauss(order := stage.basis.order(model.time))
            rows = stage.elements.cut[stage.inside.elements]
            owners, degree = stage.inside.elements[rows][::order], stage.basis.degrees[model.time]
            values = stage.values(solved.slab.weights)[:, rows].reshape(len(solved.scales), -1, order)
            top = np.polynomial.legendre.legvander(nodes, degree)[:, -2:] * shares[:, None] * math.sqrt(2 * degree)
            squares = ((values @ top / solved.local[owners].T[..., None]) ** 2).sum(axis=(0, 2))
            counts = np.maximum(np.bincount(owners, minlength=len(sizes)), 1)
            found[:, model.time] = np.sqrt(np.bincount(owners, squares, len(sizes)) / counts)
        return found

    def share(self, axis: int) -> float:
        """The part of the score that comes from too few features along an axis."""
        total = np.maximum(np.linalg.norm(self.tails, axis=1), 1e-300)
        return float(np.linalg.norm(self.scores * self.tails[:, axis] / total))

    def smooth(self) -> bool:
        """Whether the misfit is everywhere and falls fast with the degree, so that more features beat more cells."""
        slab = self.solved.slab
        if slab.elements.cut.any() or self.flagged.mean() < _WIDESPREAD:
            return False
        return not self._slow[self.flagged].any()

    @cached_property
    def _slow(self) -> np.ndarray:
        """The elements whose highest features are not much smaller than the next highest, as near a singularity."""
        slab = self.solved.slab
        energy = ((slab.weights / self.solved.local[..., None]) ** 2).sum(axis=1)
        return energy[:, slab.basis.shell].sum(axis=1) > _SLOW**2 * energy[:, slab.basis.inner_shell].sum(axis=1)

    def refined(self, knots: list[np.ndarray], frozen: int | None = None) -> Mesh:
        """The mesh with the wanted cuts, except along the axis `frozen`."""
        elements, mesh = self.solved.slab.elements, self.solved.slab.elements.mesh
        leanings = _leanings(self.solved.slab, self.solved.local) * ~elements.cut[:, None]
        smallest = _SMALLEST * np.maximum(-mesh.lows, mesh.highs) + _SMALLEST_AT_ZERO[
            bool(self.disc.sampler.materials)
        ] * (mesh.high - mesh.low)
        allowed = self.tails * (mesh.highs - mesh.lows > smallest)[elements.cell] * (np.arange(len(mesh.low)) != frozen)
        wanted = self.flagged[:, None] & (allowed > _ALSO * allowed.max(axis=1, keepdims=True))
        cutters = {}
        for element in np.argsort(self.scores):
            if (axes := np.flatnonzero(wanted[element])).size:
                sides = np.sign(leanings[element]) * (np.abs(leanings[element]) > _LEANS[bool(self._slow[element])])
                depth = 1 + sum(self.scores[element] > factor * self.target for factor in _DEEPER)
                cell = elements.cell[element]
                cutters[cell] = _cutter(mesh.lows[cell], mesh.highs[cell], axes, sides, depth, knots)
        return mesh.refined(cutters)


def _cutter(
    low: np.ndarray, high: np.ndarray, axes: np.ndarray, sides: np.ndarray, depth: int, knots: list[np.ndarray]
) -> Cutter:
    """Halves a cell along the axes, and closes in by up to `depth` halvings on a side that the trouble leans to."""
    leaning = [axis for axis in axes if sides[axis]]
    # Above one dimension each extra cut multiplies the cells, so one cut at a quarter stands for two.
    near = 0.25 if depth > 1 and len(low) > 1 else 0.5

    def cutter(bottom: np.ndarray, top: np.ndarray) -> tuple[int, float, bool] | None:
        shares = (top - bottom) / (high - low)
        options = [axis for axis in axes if shares[axis] == 1]
        if not options and all(top[a] == high[a] if sides[a] > 0 else bottom[a] == low[a] for a in leaning):
            options = [axis for axis in leaning if shares[axis] > 1.5 / 2**depth]
        if not options:
            return None
        axis = max(options, key=lambda axis: shares[axis])
        size = top[axis] - bottom[axis]
        position = bottom[axis] + size * (0.5 + sides[axis] * (0.5 - near))
        return axis, snapped(position, size * near / 2, knots[axis]), False

    return cutter
