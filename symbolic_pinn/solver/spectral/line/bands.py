"""Terms that act in a narrow band of a field's values, as a latent heat does, must be resolved along the line.

The field itself hardly shows such a band, and on a mesh that moves with it no point would ever pass through it.
"""

from __future__ import annotations

from functools import lru_cache

import sympy
from sympy import S

from symbolic_pinn.solver.spectral.galerkin.hidden import terms_of
from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.line.softening import SOFTNESS
from symbolic_pinn.symbolic.expr.algebra import apply, power, rounded
from symbolic_pinn.symbolic.expr.atoms import jets_in

_OF_LEVEL = 20  # times the softness: the share of its level's size down to which a switch is located


@lru_cache(maxsize=16)
def monitors_of(weak: WeakForm) -> Integrand:
    """For each narrow function and jump, the logarithm of the distance from its band, which shows it from afar."""
    found = []
    for function, stretches in terms_of(weak).narrow:
        argument = function.argument
        if function.profile != "pole":
            distances = [(argument - rounded((a + b) / 2)) / rounded((b - a) / 2) for a, b in stretches] or [argument]
            found += [1 + power(each, S(2)) for each in distances]
        elif any(node.exp.is_even and jets_in(node) for node in argument.atoms(sympy.Pow)) and argument.is_positive:
            found.append(argument)
    for switch in terms_of(weak).switches if weak.parabolic else ():
        if not switch.order and not any(any(jet.orders) for jet in jets_in(switch.level)):
            width = rounded(_OF_LEVEL * weak.form.scales.size(switch.level)) * SOFTNESS
            found.append(1 + power(switch.level / width, S(2)))
    return Integrand(weak.symbols, [apply(sympy.log, each) / 2 for each in dict.fromkeys(found)])


def has_sharp_band(weak: WeakForm) -> bool:
    """Whether switches may enclose a band, which only points that pass through it can find."""
    levels = {switch.level.as_coeff_Mul()[1] for switch in terms_of(weak).switches}
    return len({frozenset((level, -level)) for level in levels}) > 1 or any(level.has(sympy.Abs) for level in levels)
