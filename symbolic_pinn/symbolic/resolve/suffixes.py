"""Names such as u_xx, read as a base and the coordinates after it."""

from collections.abc import Collection, Container

from symbolic_pinn.errors import CompileError, Span

USUAL = ("x", "y", "z", "t")
LAPLACIAN = "Δ"


def split_letters(letters: str, names: Collection[str], span: Span | None = None) -> tuple[str, ...] | None:
    """The names that, run together, give the letters."""
    readings: dict[int, list[tuple[str, ...]]] = {0: [()]}
    for start in range(len(letters)):
        for before in readings.get(start, [])[:2]:
            for name in names:
                if letters.startswith(name, start):
                    end = start + len(name)
                    end += letters.startswith("_", end) and end + 1 < len(letters)
                    readings.setdefault(end, []).append((*before, name))
    found = readings.get(len(letters), []) if letters else []
    if len(found) > 1:
        options = " or ".join(f"`diff(u, {', '.join(reading)})`" for reading in found[:2])
        raise CompileError(f"`{letters}` can be read as coordinates in two ways", span, f"write {options}")
    return found[0] if found else None


def split_name(
    name: str, coordinates: Collection[str], known: Container[str] = (), span: Span | None = None
) -> tuple[str, tuple[str, ...]]:
    """The longest known base that leaves a suffix of coordinates, otherwise the shortest; and that suffix."""
    base, suffix = name, tuple[str, ...]()
    cut = len(name)
    while base not in known and (cut := name.rfind("_", 0, cut)) > 0:
        if letters := split_letters(name[cut + 1 :], coordinates, span):
            base, suffix = name[:cut], letters
    return base, suffix
