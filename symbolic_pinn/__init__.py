"""A symbolic PDE compiler: equations as text in, PINN losses, solutions and fitted parameters out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symbolic_pinn.errors import (
    CompileError,
    ConvergenceWarning,
    DataError,
    Error,
    GeometryError,
    IllPosedError,
    LimitError,
    NonFiniteError,
    ParseError,
    StorageError,
    UsageError,
)
from symbolic_pinn.version import __version__ as __version__

if TYPE_CHECKING:
    from symbolic_pinn.problem import Problem, compile, compile_file
    from symbolic_pinn.solution import Solution, load

__all__ = [
    "CompileError",
    "ConvergenceWarning",
    "DataError",
    "Error",
    "GeometryError",
    "IllPosedError",
    "LimitError",
    "NonFiniteError",
    "ParseError",
    "Problem",
    "Solution",
    "StorageError",
    "UsageError",
    "compile",
    "compile_file",
    "load",
]

# Imported on first use: `problem` brings torch, which takes seconds.
_HOMES = {
    "Problem": "problem",
    "compile": "problem",
    "compile_file": "problem",
    "Solution": "solution",
    "load": "solution",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
