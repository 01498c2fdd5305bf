"""The `state_dict` of release 0.1.0, in today's keys.

It held each unknown by its position, as a number to be passed through a link, and an unknown function as a tanh
network. The rules that gave those their meaning are repeated here, so that they cannot drift.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.geometry.samples import halton
from symbolic_pinn.ir.expansion import CosineExpansion, Link
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.host import as_tensor, on_host
from symbolic_pinn.lowering.state import State, expansion_state
from symbolic_pinn.lowering.unknowns import gains
from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.model import Unknown, UnknownFunction

_OFF_BOUND = 1e-3
_SAMPLES = 2048  # at which an old network is matched
_BEYOND = 2.0  # the range of a field is an estimate, so a function of one is matched this much further
_CUTOFF = 1e-7  # singular values below this share would need coefficients that float32 cannot cancel
_EXACT = 1e-6  # a misfit, as a share of the function's scale, that float32 would not show
_CLOSE = 1e-3  # the largest that passes without a warning


def _start(unknown: Unknown | UnknownFunction) -> tuple[Link, float]:
    """The link, and its argument at the start."""
    low, high, guess = unknown.low, unknown.high, unknown.guess
    if guess is not None and (low < guess < high or isinstance(unknown, Unknown)):
        start = guess
    elif low < 1 < high or low < -1 < high:
        start = 1.0 if low < 1 < high else -1.0
    elif math.isinf(high - low):
        start = low + max(1, abs(low)) if math.isinf(high) else high - max(1, abs(high))
    else:
        start = math.copysign(math.sqrt(low * high), low) if low * high > 0 else (low + high) / 2
    if start in (low, high):
        start += _OFF_BOUND * min(high - low, abs(start) or 1.0) * (1 if start == low else -1)
    room = min(start - low, high - start)
    link = Link(low, high, room if math.isfinite(room) else abs(start) or 1.0)
    return link, link.inverse(start)


def is_old(state: State, prefix: str) -> bool:
    named = tuple(f"{prefix}{kind}." for kind in ("unknowns", "functions", "constants"))
    return not any(key.startswith(named) for key in state)


def upgrade(state: State, prefix: str, form: Form, names: Collection[str]) -> None:
    """Replaces the old keys of the unknowns that have these names, if there are any."""
    unknowns = [each for each in form.unknowns if each.name in names]
    functions = [(f, form.vector.bases[i]) for i, f in enumerate(form.functions) if isinstance(f, UnknownFunction)]
    for index, unknown in enumerate(unknowns):
        if (raw := state.pop(f"{prefix}fitted.{index}.raw", None)) is not None:
            link, origin = _start(unknown)
            value = link.derivative(0, on_host(raw) + (0.0 if link.linear else origin))
            state[f"{prefix}unknowns.{unknown.name}"] = as_tensor(value)
    for index, (function, basis) in enumerate(functions, len(unknowns)):
        keys = [f"{prefix}fitted.{index}.body.{layer}.{part}" for layer in (0, 2, 4) for part in ("weight", "bias")]
        if all(key in state for key in keys):
            found = _expansion(function, basis, [on_host(state.pop(key)) for key in keys])
            state.update({prefix + key: value for key, value in expansion_state(function.name, *found).items()})


def _expansion(
    function: UnknownFunction, basis: CosineExpansion, weights: Sequence[np.ndarray]
) -> tuple[CosineExpansion, np.ndarray]:
    """The cosines that match the network, by least squares."""
    (link, origin), count = _start(function), len(function.arguments)
    centres, radii = basis.ranges.mean(axis=1), np.diff(basis.ranges)[:, 0] / 2
    reach = _BEYOND if count == 1 and jet_of(function.arguments[0]) else 1.0
    values = scaled = reach * np.cos(np.pi * halton(_SAMPLES, count, np.random.default_rng(0)))
    for layer, (weight, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        values = (np.tanh(values) if layer else values) @ weight.T + bias
    ranges = centres[:, None] + reach * radii[:, None] * [-1, 1]
    basis = replace(basis, link=link, ranges=ranges, periodic=(False,) * count)
    while True:
        design = basis.features((0,) * count, centres + radii * scaled) * gains(basis)
        raw = np.linalg.lstsq(design, values[:, 0] + origin, rcond=_CUTOFF)[0]
        misfit = np.abs(design @ raw - values[:, 0] - origin).max() / max(1, np.ptp(values))
        if misfit <= _EXACT or not basis.can_grow:
            break
        basis = replace(basis, doublings=basis.doublings + 1)
    if misfit > _CLOSE:
        warnings.warn(f"{function.name} is now a sum of cosines, and differs by up to {misfit:.1%}", stacklevel=2)
    return basis, raw * gains(basis)
