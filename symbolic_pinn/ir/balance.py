"""What each residual is multiplied by in a least-squares loss, so that units do not decide which terms count."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.likelihood import LEVEL, SCALE, Likelihood, nominal_noise
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation

Scaling = Literal["never", "unless near 1", "always"]
BlockPoints = Mapping[Block, tuple[np.ndarray, np.ndarray | None]]  # with their normals

# A problem is near 1 if these hold. They take in textbook problems, and leave out kelvins, minutes and millimetres.
_LENGTHS = (0.1, 50.0)
_FIELDS = 20.0  # the largest value
_SIZES = (0.01, 100.0)  # of a residual


def factors(form: Form, scaling: Scaling, points: BlockPoints | None = None) -> dict[Block, list[float]]:
    """A factor for each residual. Unless `scaling` is "never", residuals are first divided by their divisors.

    A residual's size is its response to the fields, or its source at the block's `points` if that is larger.
    A reading's factor applies to its misfit over its relative noise. Stated noise sets the weights of all `data` lines
    against each other, and their mean square stays 1, so that it does not tip the balance against the equations.
    """
    sizes = {block: np.ones(len(block.residuals)) for block in form.blocks}
    if scaling != "never":
        anchors = {block: _divisors_at_start(form, block) for block in form.blocks}
        sizes = {block: 1 / anchor for block, anchor in anchors.items()}
        if np.isfinite(form.high - form.low).all():
            found = {block: _sizes(form, block, points or {}) for block in form.blocks}
            plain = np.concatenate([found[block] * anchors[block] for block in form.blocks])
            sizes = found if scaling == "always" or not _near_one(form, plain) else sizes
    stated = {
        b: nominal_noise(b.observation) ** -2.0 for b in form.blocks if b.observation and _has_scale(b.observation)
    }
    if stated:
        unit = np.sqrt(np.mean(np.concatenate([weights * sizes[block][0] ** 2 for block, weights in stated.items()])))
        sizes |= {block: np.array([unit / np.sqrt(weights.mean())]) for block, weights in stated.items()}
    return {block: (1 / size).tolist() for block, size in sizes.items()}


def _has_scale(observation: Observation) -> bool:
    """Whether the data term is in units of the noise, rather than a plain misfit."""
    return Likelihood.of(observation).parameters.get(SCALE) != LEVEL


def _sizes(form: Form, block: Block, points: BlockPoints) -> np.ndarray:
    """Readings of one expression have one size, however little a sensor's own vary."""
    own = block.stated or block
    if own.observation:
        return np.array([form.scales.size(expr) for expr in own.residuals])
    if block not in points or block.kind not in ("equation", "boundary", "initial"):
        return np.array(form.sizes(own))
    return np.maximum(form.sizes(own), [form.scales.forcing(expr, *points[block]) for expr in form.for_loss(own)])


def _divisors_at_start(form: Form, block: Block) -> np.ndarray:
    if not block.divisors:
        return np.ones(len(block.residuals))
    vector, start = form.vector, form.vector.start()
    calls = {call for divisor in block.divisors for call in divisor.atoms(Call)}
    constant = {
        call: float(vector.function(call.index, start)(call.orders, *[0.0] * len(call.orders))) for call in calls
    }
    return np.abs(Program([divisor.xreplace(constant) for divisor in block.divisors])(vector.scalars(start)))


def _near_one(form: Form, sizes: np.ndarray) -> bool:
    lengths = np.array([c.high - c.low for c in form.coordinates if c.role != "parameter"])
    largest = np.abs(form.scales.field_shift) + form.scales.field_scale
    inside = [(low <= each) & (each <= high) for each, (low, high) in ((lengths, _LENGTHS), (sizes, _SIZES))]
    return bool(np.concatenate([*inside, largest <= _FIELDS]).all())
