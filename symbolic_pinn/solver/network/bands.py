"""Terms that act only in a narrow band of a field's values, as latent heat does. Points may all miss such a band."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.features.enclosure import Enclosure

_BINS = 60  # a band that is wider than one of these holds some of a thousand points


def crosses_narrow_band(
    form: Form, scalars: Mapping[sympy.Symbol, float], read: Callable[[list[Jet]], np.ndarray]
) -> bool:
    """Whether the fields pass through one. `read` gives the (N, jets) values of some jets all over the domain."""
    exprs = [expr for block in form.of_kind("equation", "boundary") for expr in block.residuals]
    enclosure, jets = (
        Enclosure(exprs, form.functions),
        sorted({j for e in exprs for j in nodes.jets(e) if not j.pinned}),
    )
    if not jets or not (enclosure.switches or np.any(enclosure.hiding({}))):
        return False
    values = read(jets)
    whole = {c.symbol: (c.low, c.high) for c in form.coordinates} | dict(scalars)
    whole |= {jet.symbol: (column.min(), column.max()) for jet, column in zip(jets, values.T, strict=True)}
    middle = {symbol: np.mean(extent) for symbol, extent in whole.items()}
    for jet in jets:
        edges = np.linspace(whole[jet.symbol][0], whole[jet.symbol][1], 2 * _BINS + 1)
        bins = {jet.symbol: (edges[:-2], edges[2:])}  # they overlap, so that a band lies wholly in one
        crossed: dict[tuple[frozenset[sympy.Expr], bool], np.ndarray] = {}
        for switch, found in zip(enclosure.switches, enclosure.switching(middle | bins), strict=True):
            if jet.symbol in switch.level.free_symbols and switch.order < 2:
                crossed[frozenset([switch.level, -switch.level]), switch.order == 0] = found
        levels = {level: found for (level, _), found in crossed.items()}
        jumps = sum(found for (_, jump), found in crossed.items() if jump)
        if np.any((sum(levels.values()) > 1) & (jumps > 0)) or np.any(enclosure.hiding(middle | bins)):
            return True
    return False
