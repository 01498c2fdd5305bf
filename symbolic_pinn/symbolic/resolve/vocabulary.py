"""The built-in functions, and how many arguments each takes."""

import math

import sympy

ELEMENTARY: dict[str, type] = {
    **{name: getattr(sympy, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "sech", "exp", "log")},
    **{f"{a}{name}": getattr(sympy, f"a{name}") for a in ("a", "arc") for name in ("sin", "cos", "tan")},
    **{name: getattr(sympy, name) for name in ("asinh", "acosh", "atanh", "atan2", "erf", "erfc", "sign")},
    "ln": sympy.log,
    "min": sympy.Min,
    "max": sympy.Max,
    "heaviside": sympy.Heaviside,
}
SHAPES = {"box": 2, "disk": 2, "ball": 2, "ellipse": 2, "cylinder": 3, "polygon": 3}

_SINGLE = "log10 sqrt cot coth abs conj re im delta inside column integral mean"
_SINGLE += " grad div curl laplace Δ dn transpose trace sym norm"

# The fewest and the most arguments.
FUNCTIONS: dict[str, tuple[int, float]] = {
    **dict.fromkeys([*ELEMENTARY, *_SINGLE.split()], (1, 1)),
    **dict.fromkeys(["atan2", "dot", "cross", "outer"], (2, 2)),
    **{name: (count, count) for name, count in SHAPES.items()},
    **dict.fromkeys(["min", "max", "diff"], (2, math.inf)),
    "polygon": (3, math.inf),
    "table": (3, 4),
}
