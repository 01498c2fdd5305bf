"""The built-in functions, and how many arguments each takes."""

import math

from symbolic_pinn.symbolic.expr.operations import NAMED

INFINITY = ("inf", "Inf", "infinity", "Infinity", "oo")
SHAPES = {"box": 2, "disk": 2, "ball": 2, "ellipse": 2, "cylinder": 3, "polygon": 3}

_SINGLE = "log10 sqrt cot coth conj re im delta inside column integral mean"
_SINGLE += " grad div curl laplace Δ dn transpose trace sym norm"

# The fewest and the most arguments.
FUNCTIONS: dict[str, tuple[int, float]] = {
    **dict.fromkeys(_SINGLE.split(), (1, 1)),
    **{name: (each.arity or 2, each.arity or math.inf) for name, each in NAMED.items()},
    **dict.fromkeys(["dot", "cross", "outer"], (2, 2)),
    **{name: (count, count) for name, count in SHAPES.items()},
    "diff": (2, math.inf),
    "polygon": (3, math.inf),
    "table": (3, math.inf),
}

# A line such as `gamma(T) = 1 + T` defines these, where `sin(T) = 1 + T` is an equation for a field T.
DEFINABLE = {"gamma", "mod", "floor", "besselj", "bessely", "besseli", "besselk"}
