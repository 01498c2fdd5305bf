"""The scalars that unknowns stand for. One such as ka(subject) has one for each experiment, in consecutive entries."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from symbolic_pinn.symbolic.families.points import combination_of, combinations
from symbolic_pinn.symbolic.model import Context, Unknown, entry_name


def counts(context: Context) -> list[int]:
    """How many entries each of the unknowns has."""
    return [math.prod(len(context.coordinates[axis].values) for axis in u.axes) for u in context.unknowns]


def entries(context: Context) -> Iterator[Unknown]:
    """Each scalar under its own name, such as ka(3), and bounded by the entries of its own experiment."""
    axes_of = {unknown.name: unknown.axes for unknown in context.unknowns}

    def named(name: str | None, at: dict[int, float]) -> str | None:
        axes = axes_of.get(name or "", ())
        return (
            entry_name(name, [context.coordinates[a] for a in axes], [at[a] for a in axes]) if name and axes else name
        )

    for u in context.unknowns:
        for values in combinations([context.coordinates[axis] for axis in u.axes]):
            at = dict(zip(u.axes, values, strict=True))
            name, above, below = (named(each, at) for each in (u.name, u.above, u.below))
            yield replace(u, name=name or "", above=above, below=below, axes=()) if u.axes else u


def entry_at(context: Context, index: int, points: np.ndarray) -> np.ndarray:
    """The entry that `context.unknowns[index]` stands for at each point."""
    axes = list(context.unknowns[index].axes)
    return sum(counts(context)[:index]) + combination_of([context.coordinates[axis] for axis in axes], points[:, axes])
