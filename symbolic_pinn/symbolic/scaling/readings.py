"""What the readings show of each field: its values, and how fast they change."""

import itertools

import numpy as np

from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation
from symbolic_pinn.symbolic.probing import Sites
from symbolic_pinn.symbolic.scaling.state import StandIn, typical

_READINGS = 1000
_BINS = 40


def thinned(observation: Observation) -> tuple[np.ndarray, np.ndarray]:
    """The points and values of enough readings to judge sizes by."""
    count = len(observation.values)
    rows = np.random.default_rng(0).integers(count, size=_READINGS) if count > _READINGS else slice(None)
    return observation.points[rows], observation.values[rows]


def field_readings(state: StandIn) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Points and values for each field that is observed, directly or through a monotone function such as log."""
    found: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for observation in state.model.observations:
        symbols = observation.expr.free_symbols
        jet = jet_of(next(iter(symbols))) if len(symbols) == 1 else None
        if jet is None or any(jet.orders) or not len(observation.values):
            continue
        points, values = thinned(observation)
        plain = values if observation.expr.is_Symbol else _inverted(state, observation, values)
        if plain is not None:
            found.setdefault(jet.field, []).append((points, plain))
    return {f: (np.concatenate([p for p, _ in got]), np.concatenate([v for _, v in got])) for f, got in found.items()}


def _inverted(state: StandIn, observation: Observation, values: np.ndarray) -> np.ndarray | None:
    positive = np.logspace(-30, 30, 1200)
    program = Program([observation.expr])
    for ladder in (np.concatenate([-positive[::-1], positive]), positive):
        sites = Sites(state.model, np.broadcast_to(observation.points[0], (len(ladder), len(state.lengths))))
        image = state.probe.run(program, sites, {program.inputs[0]: ladder})[0]
        image, ladder = image[np.isfinite(image)], ladder[np.isfinite(image)]
        for sign in (1, -1):
            if len(image) and (np.diff(sign * image) >= 0).all():
                return np.interp(sign * values, sign * image, ladder)
    return None


def slopes(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The typical slope of the readings along each axis; 0 along one that they do not span."""
    extents = np.ptp(points, axis=0)
    spanned = np.flatnonzero(extents)
    unit = (points - points.min(axis=0))[:, spanned] / extents[spanned]
    result = np.zeros(len(extents))
    if len(spanned):
        centred = values - values.mean()
        result[spanned] = _variation(unit[:, 0], centred) if len(spanned) == 1 else _gradient(unit, centred)
        result[spanned] /= extents[spanned]
    return result


def _variation(position: np.ndarray, values: np.ndarray) -> float:
    """The total rise and fall of a series, averaged in bins against noise."""
    ordered = values[np.argsort(position, kind="stable")]
    starts = np.linspace(0, len(ordered), min(_BINS, len(ordered)), endpoint=False).astype(int)
    return float(np.abs(np.diff(np.add.reduceat(ordered, starts) / np.diff(starts, append=len(ordered)))).sum())


def _gradient(unit: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From a polynomial fit, of no higher degree along an axis than its distinct positions bear."""
    count, dimension = unit.shape
    degree = 3 if dimension <= 3 and count >= 40 else 1
    most = np.array([len(np.unique(column)) - 1 for column in unit.T])
    picks = itertools.combinations_with_replacement(range(dimension + 1), degree)
    powers = np.array([np.bincount(pick, minlength=dimension + 1)[1:] for pick in picks])
    powers = powers[(powers <= most).all(axis=1)]
    weights = np.linalg.lstsq((unit[:, None] ** powers).prod(axis=2), values, rcond=1e-8)[0]
    lowered = [(unit[:, None] ** np.maximum(powers - step, 0)).prod(axis=2) for step in np.eye(dimension, dtype=int)]
    return np.array([typical(basis @ (weights * powers[:, axis])) for axis, basis in enumerate(lowered)])
