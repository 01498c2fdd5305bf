"""Names that must not become fitted parameters."""

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.resolve.names import Names

_NEVER = {
    "e": "write `exp(x)` for the exponential",
    **dict.fromkeys(["i", "j"], "write `1j` for the imaginary unit"),
    **dict.fromkeys(["Pi", "PI"], "write `pi`"),
    "inf": "`inf` names an end, as in `x in [0, inf]` and `at x = inf`; write a bound as `unknown a > 0`",
    **{name: f"declare the coordinate as `{name} in [low, high]`" for name in "xyzt"},
}


def check_inferable(name: str, names: Names) -> None:
    """Raises if an undefined name is more likely a slip than a constant to fit."""
    declare = f"to fit it, declare `unknown {name}`"
    if name in _NEVER:
        raise CompileError(f"`{name}` is not defined", fix=f"{_NEVER[name]}, or define `{name}`; {declare}")
    if "π" in name:
        raise CompileError(f"`{name}` is read as one name", fix=f"write a product with `*`, as in `π*x`; {declare}")
    for unused, span in names.unused.items():
        if one_slip_apart(name, unused):
            cause = f"`{name}` is not defined, while `{unused}` (line {span.line}) is not used"
            raise CompileError(cause, fix=f"write `{unused}`; or, {declare}")


def one_slip_apart(a: str, b: str) -> bool:
    """The same but for case, or for one letter added, changed or swapped with the next."""
    if a.casefold() == b.casefold():
        return True
    if len(a) == len(b) == 1:
        return False
    same = next((i for i, (p, q) in enumerate(zip(a, b, strict=False)) if p != q), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
