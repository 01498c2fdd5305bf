"""Counts conditions point by point on the boundary: for shapes, and for the inflow of transport equations."""

from collections.abc import Sequence

import numpy as np

from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.checks.classification import Operator
from symbolic_pinn.symbolic.checks.missing import Given, MissingCondition, location, missing
from symbolic_pinn.symbolic.model import Model, Place
from symbolic_pinn.symbolic.probing import Sites

BOUNDARY = Place(boundary=True)


def transported(operator: Operator) -> dict[int, int]:
    """The entry of each space axis along which a single equation only carries its field, at a known velocity."""
    first = [axis for axis in operator.model.space if operator.partial and operator.field_orders[0, axis] == 1]
    entries = {axis: operator.pure(axis) for axis in first}
    return {axis: entry for axis, entry in entries.items() if entry is not None and operator.signed([entry])}


def inflow_gaps(operator: Operator, givens: Sequence[Given]) -> list[MissingCondition]:
    """The field must be given where it is carried in. Without time, either direction of travel will do."""
    entries = transported(operator)
    sites = operator.probe.sites(BOUNDARY) if entries else None
    if not sites or sites.normals is None:
        return []
    own = [given for given in givens if given.fields & operator.block.reach]
    covers = _covers(operator.model, own, sites)
    across = [g for g in own if g.positions.keys() & entries.keys()]
    if any(given.dimension and not covers[given].any() for given in across):
        return []  # given on a line inside, from which it is carried both ways
    values = operator.at(sites.points)
    flux = sum(values[entry] * sites.normals[:, axis] for axis, entry in entries.items())
    bare = ~np.any([np.zeros(len(sites), bool), *covers.values()], axis=0)
    bare &= np.abs(flux) > ROUND_OFF * np.fmax.reduce(np.abs(values[list(entries.values())]), axis=None)
    options = [np.flatnonzero(bare & (flux * sense < 0)) for sense in _senses(operator, own, values)]
    if not len(inflow := min(options, key=len)):
        return []
    axis = max(entries, key=np.abs(sites.normals[inflow[0]]).item)
    return [missing(operator, axis, f"{_where(operator.model, sites, inflow)}, where it flows in", [])]


def _senses(operator: Operator, givens: Sequence[Given], values: np.ndarray) -> list[np.ndarray | float]:
    """The signs that turn the coefficients into the direction in which information travels."""
    time = operator.model.time
    entry = operator.pure(time) if time is not None and operator.field_orders[0, time] == 1 else None
    if time is None or entry is None or not operator.signed([entry]):
        return [1.0, -1.0]
    forward, clock = np.sign(values[entry]), operator.model.coordinates[time]
    times = {value for given in givens for value in given.positions.get(time, ())}
    return [forward] if times <= {clock.low} else [-forward] if times == {clock.high} else [forward, -forward]


def shape_gaps(operator: Operator, givens: Sequence[Given]) -> tuple[list[MissingCondition], bool]:
    """On a shape, half of the block's order is needed at each point. Also says whether some point has more."""
    model, sites = operator.model, operator.probe.thorough(BOUNDARY)
    own = [given for given in givens if given.fields & set(operator.block.fields)]
    driven = [given for given in givens if given.fields & operator.block.reach]
    if not sites or sites.normals is None or not operator.partial:
        return [], False
    covers = _covers(model, driven, sites)
    degrees = np.array([operator.degree(axis) if axis in model.space else 0 for axis in range(len(model.coordinates))])
    needed = (degrees * (np.abs(sites.normals) > ROUND_OFF)).max(axis=1) // 2
    counts = np.sum([np.zeros(len(sites)), *covers.values()], axis=0)
    surplus = bool((np.sum([np.zeros(len(sites)), *(covers[given] for given in own)], axis=0) > needed).any())
    short = np.flatnonzero(counts < needed)
    if not len(short) or (model.time is None and any(operator.hyperbolic(axis) for axis in model.space)):
        return [], surplus
    axis = int((np.abs(sites.normals[short[0]]) * (degrees > 0)).argmax())
    short = short[~operator.degenerate(axis, sites.points[short], -sites.normals[short])]
    if not len(short):
        return [], surplus
    present = [given for given in own if covers[given][short[0]]]
    return [missing(operator, axis, _where(model, sites, short), present, flat=False)], surplus


def _covers(model: Model, givens: Sequence[Given], sites: Sites) -> dict[Given, np.ndarray]:
    """The boundary points at which each condition reads a field. One that ties two faces together covers both."""
    masks: dict[Place, np.ndarray] = {}
    covers = {}
    for given in givens:
        tied = [Place(((axis, v),)) for axis, values in given.positions.items() if len(values) > 1 for v in values]
        for place in (own := tied or [given.term.place]):
            if place not in masks:
                masks[place] = places.selects(model, place, sites.points, sites.normals)
        integrated = any(not values for values in given.positions.values())
        covers[given] = np.any([masks[place] for place in own], axis=0) & (not integrated)
    return covers


def _where(model: Model, sites: Sites, rows: np.ndarray) -> str:
    """A flat face by its position, and any other part of the boundary by a point."""
    point, normal = sites.points[rows[0]], sites.normals[rows[0]]  # type: ignore[index]
    face = (sites.normals == normal).all(axis=1) & np.isclose(
        sites.points @ normal, point @ normal, rtol=ROUND_OFF, atol=0
    )
    if np.count_nonzero(normal) == 1 and np.isin(np.flatnonzero(face), rows).all():
        return f"at {location(model, point, np.flatnonzero(normal).tolist())}"
    return f"on the boundary near {location(model, point, model.space)}"
