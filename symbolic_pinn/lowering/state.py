"""A problem's `state_dict`: each unknown under its name and with its physical value.

| key | holds |
|---|---|
| `unknowns.NAME` | a scalar's value |
| `unknowns.NAME.coefficients`, `.ranges`, `.link`, `.periodic` | an unknown function's expansion |
| `functions.NAME.*` | the state of a module in `functions=` |
| `constants.NAME` | an `nn.Parameter` in `constants=` |

Torch's own keys are positions in lists, since a module cannot have a child with a name such as "type".
"""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.expansion import CosineExpansion, Link
from symbolic_pinn.lowering.host import as_tensor, on_host
from symbolic_pinn.lowering.unknowns import Curve, Scalar, assign

State = MutableMapping[str, Any]
Unknowns = Mapping[str, Scalar | Curve]


def expansion_state(name: str, basis: CosineExpansion, coefficients: np.ndarray) -> dict[str, Tensor]:
    link = [basis.link.low, basis.link.high, basis.link.scale]
    parts = {"coefficients": coefficients, "ranges": basis.ranges, "link": link, "periodic": basis.periodic}
    return {f"unknowns.{name}.{part}": as_tensor(np.asarray(array, float)) for part, array in parts.items()}


def _physical(unknown: Scalar | Curve) -> dict[str, Tensor]:
    if isinstance(unknown, Scalar):
        return {f"unknowns.{unknown.name}": as_tensor(unknown.value)}
    return expansion_state(unknown.name, unknown.basis, unknown.coefficients)


def rename(state: State, prefix: str, names: Mapping[str, str]) -> None:
    """Renames each key that is one of `names`, or lies under one."""
    for old, new in names.items():
        for key in [key for key in state if f"{key}.".startswith(f"{prefix}{old}.")]:
            state[prefix + new + key.removeprefix(prefix + old)] = state.pop(key)


def write(state: State, prefix: str, unknowns: Unknowns, names: Mapping[str, str]) -> None:
    """From torch's keys to ours. `names` maps the keys of the other children."""
    for index, unknown in enumerate(unknowns.values()):
        del state[f"{prefix}fitted.{index}.raw"]
        state.update({prefix + key: value for key, value in _physical(unknown).items()})
    rename(state, prefix, names)


def read(state: State, prefix: str, unknowns: Unknowns, names: Mapping[str, str], missing: list[str]) -> None:
    """Sets the unknowns, and leaves torch's keys for it to load the rest."""
    values = {}
    for name, unknown in unknowns.items():
        keys = [prefix + key for key in _physical(unknown)]
        if absent := [key for key in keys if key not in state]:
            missing += absent
        elif isinstance(unknown, Scalar):
            values[name] = state.pop(keys[0])
        else:
            _adopt(unknown, *(on_host(state.pop(key)) for key in keys))
    assign([unknown for unknown in unknowns.values() if isinstance(unknown, Scalar)], values)
    state.update({f"{prefix}fitted.{index}.raw": each.raw.detach() for index, each in enumerate(unknowns.values())})
    rename(state, prefix, {new: old for old, new in names.items()})


def _adopt(curve: Curve, coefficients: np.ndarray, ranges: np.ndarray, link: np.ndarray, periodic: np.ndarray) -> None:
    """The saved basis replaces the curve's own, whose ranges and scale may come from other data."""
    own = curve.basis
    doublings = (len(coefficients) // len(curve.raw)).bit_length() - 1
    if doublings < 0 or len(coefficients) != len(curve.raw) << doublings or ranges.shape != own.ranges.shape:
        raise UsageError(f"the saved {curve.name} has other arguments", fix="declare it as it was declared then")
    if link[0] < own.link.low or link[1] > own.link.high:
        fix = "declare it with the bounds that it had"
        raise UsageError(f"the saved {curve.name} may lie anywhere in [{link[0]:g}, {link[1]:g}]", fix=fix)
    saved = CosineExpansion(Link(*link.tolist()), ranges.copy(), tuple(periodic.astype(bool).tolist()), doublings)
    if (
        doublings
        or (saved.link, saved.periodic, 0) != (own.link, own.periodic, own.doublings)
        or not np.array_equal(ranges, own.ranges)
    ):
        curve.start_at(saved, coefficients)
    curve.coefficients = coefficients
