"""The Galerkin matrix of a kernel, by product integration.

At each Gauss point the integral is split at the kernel's kinks and at the faces of the elements, and graded toward the
kernel's singularities, so that every part is smooth.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from symbolic_pinn.geometry.samples import gauss
from symbolic_pinn.ir.kernels import Piece, finder_along_distance, pieces
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.linalg import deadline
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.found import Features
from symbolic_pinn.symbolic.kernel_shape import DISTANCE
from symbolic_pinn.symbolic.model import Context, LineIntegral

_PROBES = 9  # outer points at which the kernel's own narrow parts are sought
_ROUGH = 1e-9  # of the kernel's mass: the gap between two Gauss rules at which a part is halved
_MOST_PARTS, _IN_PEAK = 60, 8
_NODES = 2**19  # at a time


class KernelRule:
    """The pieces of one kernel, with programs for their ends and for the kernel near their anchors."""

    def __init__(self, context: Context, entry: LineIntegral) -> None:
        self.axis, self.c = entry.axis, context.coordinates[entry.axis]
        self.pieces = pieces(context, entry, split=True)
        self._ends = Program([expr for piece in self.pieces for expr in (piece.anchor, piece.length)])
        near = [piece.near(self.c.symbol, entry.integrand) for piece in self.pieces]
        self._kernels = [Program([expr]) for expr in near]
        self._finders = [finder_along_distance(context, entry, expr) for expr in near]
        self.symbols = {s for program in (self._ends, *self._kernels) for s in program.inputs}
        self.calls = {call.index for e in (entry.integrand, entry.low, entry.high) for call in e.atoms(atoms.Call)}

    def matrix(self, operator: GalerkinOperator, setting: ParameterValues, time: float) -> np.ndarray:
        """From the (elements*modes) coefficients of a field to its integrals, tested with each basis function."""
        space, form, inside = operator.space, operator.form, operator.space.inside
        site = {**operator.site, **setting.scalars}
        if form.time is not None:
            site[form.coordinates[form.time].symbol] = np.float64(time)
        column, mesh = form.space.index(self.axis), space.elements.mesh
        faces = np.unique([mesh.lows[:, column], mesh.highs[:, column]])
        ends = [np.broadcast_to(each, inside.size) for each in self._ends(site, setting.functions)]
        values = np.zeros((inside.size, space.count * space.modes))
        for piece, program, finder, anchor, length in zip(
            self.pieces, self._kernels, self._finders, ends[::2], ends[1::2], strict=True
        ):
            order = min(round(piece.power * space.degree / 2) + 8, 40)

            def kernel(
                rows: np.ndarray,
                q: np.ndarray,
                piece: Piece = piece,
                program: Program = program,
                length: np.ndarray = length,
            ) -> np.ndarray:
                """The kernel times the slope of the substitution."""
                at = {s: v[rows] if np.ndim(v) else v for s, v in site.items() if s in program.inputs}
                distance = length[rows] * q**piece.power
                if atoms.REGION in program.inputs:
                    at[atoms.REGION] = space.geometry.regions(moved(rows, distance))
                found = program({**at, DISTANCE: distance}, setting.functions)[0]
                return np.where(length[rows] != 0, found * piece.sign * piece.power * distance / q, 0.0)

            def moved(rows: np.ndarray, distance: np.ndarray, anchor: np.ndarray = anchor) -> np.ndarray:
                points, c = inside.points[rows], self.c
                points[:, column] = anchor[rows] + distance
                if c.periodic:
                    points[:, column] = c.low + (points[:, column] - c.low) % (c.high - c.low)
                return points

            peaks = _reached(piece, _across_peaks(finder(setting.scalars, setting.given)), length)
            parts = np.tile(_parts(kernel, peaks), (inside.size, 1))
            edges = np.sort(np.hstack([self._faces(piece, anchor, length, faces), peaks, parts]), axis=1)
            rows, parts = np.nonzero(np.diff(edges, axis=1) > 0)
            nodes, weights = gauss(order)
            for some in np.array_split(np.arange(len(rows)), 1 + len(rows) * order * space.modes // (8 * _NODES)):
                deadline.check()
                own, low, high = rows[some], edges[rows[some], parts[some]], edges[rows[some], parts[some] + 1]
                q, repeated = (low[:, None] + (high - low)[:, None] * nodes).ravel(), np.repeat(own, order)
                points = moved(repeated, length[repeated] * q**piece.power).reshape(len(own), order, -1)
                middles = points[:, order // 2]
                owners = space.elements.find(middles, space.geometry.regions(middles))
                factors = kernel(repeated, q).reshape(-1, 1, order) * (weights * (high - low)[:, None])[:, None]
                sums = (factors @ space._values_at(points, owners))[:, 0]
                adding = sparse.csr_array(
                    (np.ones(len(own)), (own * space.count + owners, np.arange(len(own)))),
                    shape=(inside.size * space.count, len(own)),
                )
                values += (adding @ sums).reshape(values.shape)
        volume = Program([form.volume])(site, setting.functions)[0]
        return inside.tested(values.T * (inside.weights * volume)).reshape(values.shape[1], -1).T

    def _faces(self, piece: Piece, anchor: np.ndarray, length: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """(points, faces): the values of the piece's own variable at the elements' faces."""
        if self.c.periodic:
            period, reached = self.c.high - self.c.low, np.concatenate([anchor, anchor + length]) - self.c.low
            turns = np.arange(np.floor(reached.min() / period), np.ceil(reached.max() / period))
            faces = (faces + period * turns[:, None]).ravel()
        return _reached(piece, faces - anchor[:, None], length)


def _reached(piece: Piece, distances: np.ndarray, length: np.ndarray) -> np.ndarray:
    """(points, distances): the piece's own variable at some distances from its anchor."""
    return np.clip(np.nan_to_num(distances / length[:, None]), 0.0, 1.0) ** (1 / piece.power)


def _across_peaks(found: Features) -> np.ndarray:
    """Distances that cut each narrow feature of a kernel into parts."""
    return np.union1d(found.breaks[0], np.linspace(found.boxes[:, 0], found.boxes[:, 1], _IN_PEAK + 1))


def _parts(kernel: Callable[[np.ndarray, np.ndarray], np.ndarray], peaks: np.ndarray) -> np.ndarray:
    """Edges in [0, 1] that let a Gauss rule resolve the kernel, with each outer point's own edges at its `peaks`."""
    rows, edges = np.linspace(0, len(peaks) - 1, _PROBES).round().astype(int), np.array([0.0, 1.0])
    while len(edges) <= _MOST_PARTS:
        own, sums = np.sort(np.hstack([np.tile(edges, (len(rows), 1)), peaks[rows]]), axis=1), []
        for nodes, weights in (gauss(8), gauss(12)):
            q = own[:, :-1, None] + np.diff(own)[..., None] * nodes
            found = np.where(q > 0, kernel(np.repeat(rows, q[0].size), q.ravel()).reshape(q.shape), 0.0)
            sums.append(found @ weights * np.diff(own))
            mass = np.nansum(np.abs(found) @ weights * np.diff(own), axis=1, keepdims=True)
        starts = own[:, :-1][np.abs(sums[0] - sums[1]) > _ROUGH * mass]
        rough = (np.histogram(starts, edges)[0] > 0) & (np.diff(edges) > 1e-6)
        rough[0] |= not mass.any() and edges[1] > 1e-6  # all of it may lie closer to the anchor than any node
        if not rough.any():
            break
        edges = np.sort([*edges, *(edges[:-1] + np.diff(edges) / 2)[rough]])
    return edges
