"""A test by experiment that the derivatives below the needed ones do not jump.

Along a line, a function's increments must be the integrals of its slope. The trapezoidal rule's defect vanishes with
the interval, unless the interval holds a jump, so the test keeps subdividing the interval with the largest defect.
That tells relu(z)**2 and a cubic spline from relu(z), which no list of operations could.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.channels import ChannelPlan, Derivative, lower_derivatives, single
from symbolic_pinn.networks.inspection import Irregularities, not_twice_differentiable

_LINES = 12
_INTERVALS = 32
_MOST_AXES = 8  # a kink in a layer shows along nearly every axis
_JUMP = 1e-4  # the least jump that counts, as a share of the derivative's variation
_NOISE = 300  # round-off in a derivative, in units of the last place of its size
_WRONG_SLOPE = 0.05

# From (N, axes) points and a plan to the (channels, ..., N, fields) derivatives.
Reader = Callable[[Tensor, ChannelPlan], Tensor]


def _continuous_along(plan: ChannelPlan, axis: int) -> list[Derivative]:
    """The derivatives that are differentiated further along the axis."""
    needed = {d for channel in plan.channels for wanted, _ in channel for d in (wanted, *lower_derivatives(wanted))}
    return sorted({d[: d.index(axis)] + d[d.index(axis) + 1 :] for d in needed if axis in d})


def _defects(read: Reader, points: Tensor, axis: int, lower: list[Derivative]) -> Iterator[tuple[Tensor, ...]]:
    """For ever finer intervals: (lower, outputs, lines, intervals) defects and widths, then values and slopes."""
    higher = [tuple(sorted((*derivative, axis))) for derivative in lower]
    plan = ChannelPlan(map(single, [*lower, *higher]))
    lines = points[torch.linspace(0, len(points) - 1, _LINES).long(), None].repeat(1, _INTERVALS + 1, 1)
    start, stop = (end.expand(_LINES) for end in points[:, axis].aminmax())
    shares, scale = torch.linspace(0, 1, _INTERVALS + 1).to(points), None
    for _ in range(3 if points.element_size() <= 4 else 5):
        lines[..., axis] = start[:, None] + (stop - start)[:, None] * shares
        found = read(lines.flatten(0, 1), plan).movedim(-2, -1).flatten(1, -2).unflatten(-1, (_LINES, -1))
        values, slopes = (found[[plan.index[single(d)] for d in group]] for group in (lower, higher))
        widths = lines[..., axis].diff()
        defects = (values.diff() - widths * (slopes[..., 1:] + slopes[..., :-1]) / 2).abs().nan_to_num(0, 0, 0)
        yield defects, widths, values.nan_to_num(0, 0, 0), slopes.nan_to_num(0, 0, 0)
        scale = (
            defects.mean((2, 3), keepdim=True) + values.nan_to_num(0, 0, 0).std((2, 3), keepdim=True)
            if scale is None
            else scale
        )
        worst = (defects / scale).nan_to_num(0, 0, 0).amax((0, 1)).argmax(1, keepdim=True)
        start, stop = (lines[..., axis].gather(1, worst + end)[:, 0] for end in (0, 1))


@torch.no_grad()
def refuse_jumps(read: Reader, points: Tensor, plan: ChannelPlan, suspects: Irregularities, names: list[str]) -> bool:
    """Raises if a derivative jumps between the points. Returns whether there was any stretch to test."""
    points = points.detach()
    axes = [a for a in range(points.shape[1]) if _continuous_along(plan, a) and points[:, a].diff().any()]
    for axis in axes[:: len(axes) // _MOST_AXES + 1]:
        lower = _continuous_along(plan, axis)
        rounds = list(_defects(read, points, axis, lower))
        _, _, values, slopes = rounds[0]
        noise = _NOISE * torch.finfo(points.dtype).eps * values.abs().amax((2, 3))
        if suspects.custom:
            defects, widths = rounds[1][:2]
            allowed = _WRONG_SLOPE * widths.mean() * slopes.abs().mean((2, 3)) + noise
            if (defects.flatten(2).median(2).values > allowed).any():
                raise not_twice_differentiable(suspects.custom)
        before, last = (defects.amax(3) for defects, *_ in rounds[-2:])
        jumps = (last > before / 4) & (last > (_JUMP * values.std((2, 3)) + noise)[..., None])
        for derivative in (d for d, found in zip(lower, jumps.flatten(1).any(1), strict=True) if found):
            what = f"derivative by {', '.join(names[a] for a in derivative)}" if derivative else "value"
            raise kinked(plan, suspects, f"so its {what} jumps along {names[axis]}")
    return bool(axes)


def kinked(plan: ChannelPlan, suspects: Irregularities, consequence: str = "whose slope jumps") -> UsageError:
    return UsageError(
        f"the equation has a derivative of order {plan.order}, but the network has "
        f"{' and '.join(suspects.kinks) or suspects.custom}, {consequence}",
        fix="use a smooth activation, such as nn.Tanh() or nn.SiLU()",
    )
