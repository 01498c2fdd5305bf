"""One name for each operation, however torch spells it."""

from functools import cache
from typing import Any

_SYNONYMS = {
    alias: name
    for name, aliases in {
        "add": "radd",
        "sub": "subtract",
        "mul": "multiply rmul",
        "div": "divide true_divide truediv",
        "rdiv": "rtruediv",
        "neg": "negative",
        "abs": "absolute",
        "remainder": "mod",
        "sigmoid": "expit",
        "matmul": "mm bmm mv",
        "cat": "concat concatenate",
        "clamp": "clip",
        "maximum": "max",
        "minimum": "min",
        "transpose": "swapaxes swapdims",
        "movedim": "moveaxis",
        "expand": "broadcast_to",
        "vector_norm": "linalg_vector_norm",
        "gt": "greater",
        "lt": "less",
        "not": "invert logical_not bitwise_not",
        "and": "logical_and bitwise_and",
        "or": "logical_or bitwise_or",
        "sign": "sgn",
        **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    }.items()
    for alias in aliases.split()
}
_IN_PLACE = {f"i{name}": name for name in ("add", "sub", "mul", "div", "truediv", "pow", "and", "or")}
_IN_PLACE["setitem"] = "setitem"


def name_of(function: Any) -> tuple[str, bool]:
    """The operation's name, and whether it works in place."""
    name = getattr(function, "__name__", repr(function))
    if name in ("__get__", "__set__"):  # an attribute
        return getattr(function.__self__, "__name__", name), name == "__set__"
    module = getattr(function, "__module__", None) or "torch"
    # Another library's function may share a name with one of torch's.
    return _plain(name) if module.split(".")[0] == "torch" and "_ops" not in module else (f"{module}.{name}", False)


@cache
def _plain(name: str) -> tuple[str, bool]:
    bare = name.strip("_").removeprefix("special_")
    in_place = bare in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
    bare = _IN_PLACE.get(bare, bare)
    return _SYNONYMS.get(bare, bare), in_place
