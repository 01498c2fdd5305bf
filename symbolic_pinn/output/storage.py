"""A solution as one safetensors file: arrays, and a JSON header with the problem's text. Loading runs no code."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from symbolic_pinn import compiler
from symbolic_pinn.errors import StorageError
from symbolic_pinn.inference import Fit, ParameterVector
from symbolic_pinn.output.files import MARK, StrPath, write_bytes
from symbolic_pinn.output.migrations import FORMAT, Arrays, Header, migrate
from symbolic_pinn.solver.chart import Chart
from symbolic_pinn.solver.family.fields import FamilyFields
from symbolic_pinn.solver.result import NearbySolve, Record, SolvedFields, SolveResult
from symbolic_pinn.symbolic.checks.domain import without_stray_readings
from symbolic_pinn.symbolic.model import Model, Source
from symbolic_pinn.version import __version__

_KEY = "symbolic_pinn"
_VERDICT = {"converged": bool, "error_estimate": float, "message": str, "seconds": float, "tol": float}
_MOST_RECORDS = 2000


def save(model: Model, outcome: SolveResult, path: StrPath) -> None:
    groups = {
        "source": model.source.arrays,
        "network": outcome.fields.arrays(),
        "layout": outcome.layout.arrays(),
        "fit": outcome.fit.arrays() if outcome.fit else {},
        "chart": outcome.chart.arrays() if outcome.chart else {},
        "outcome": {"parameters": outcome.parameters},
    }
    for entry, sides in outcome.shifted.items():
        for side, shifted in enumerate(sides):
            groups[f"shifted {entry} {side}"] = {**shifted.fields.arrays(), "@parameters": shifted.parameters}
    arrays = {
        f"{group}/{name}": np.asarray(array, order="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    header = {
        "about": MARK,
        "format": FORMAT,
        "version": __version__,
        "source": {"text": model.source.text, "file": Path(model.source.file).name, "options": model.source.options},
        "network": outcome.fields.kind,
        "shifted": [[entry, sides[0].fields.kind] for entry, sides in outcome.shifted.items()],
        "fit": outcome.fit.metadata() if outcome.fit else None,
        "verdict": {name: kind(getattr(outcome, name)) for name, kind in _VERDICT.items()},
        "interrupted": bool(outcome.interrupted),
        "idle_device": outcome.idle_device,
        "history": [dataclasses.asdict(record) for record in _thinned(outcome.history)],
    }
    header = json.loads(json.dumps(header, default=float))  # as a reader will see it
    text = json.dumps(header | {"checksum": _checksum(header, arrays)})
    write_bytes(path, safetensors.numpy.save(arrays, metadata={_KEY: text}))


def load(path: StrPath, functions: Mapping[str, Callable[..., Any]] | None = None) -> tuple[Model, SolveResult]:
    header, arrays = _read(path)
    try:
        model = compiler.recompile(_source(header, arrays), functions)
        return without_stray_readings(model), _outcome(model, header, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise _damaged(path, f"its parts do not fit together: {error!r}") from error


def load_start(model: Model, path: StrPath) -> SolveResult:
    """The saved outcome, to go on from. It must be of the same problem."""
    header, arrays = _read(path)
    if changed := _difference(_source(header, arrays), model.source):
        raise StorageError(
            f"cannot resume from {path}: {changed} changed since it was written",
            fix="solve afresh, without resuming, or undo the change",
        )
    return _outcome(model, header, arrays)


def holds_converged(path: StrPath) -> bool:
    try:
        return bool(_read(path)[0]["verdict"]["converged"])
    except StorageError:
        return False


def holds_problem(path: StrPath, source: Source) -> bool:
    """Whether the file is a solution of the same statements, data and constants."""
    try:
        return _difference(_source(*_read(path)), source) is None
    except StorageError:
        return False


def _read(path: StrPath) -> tuple[Header, Arrays]:
    if not Path(path).is_file():
        raise StorageError(f"there is no file {path}", fix="give the .safetensors file that solve or save wrote")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = _header(path, file.metadata() or {})
            arrays = {name: np.array(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error}") from None
    except (safetensors.SafetensorError, TypeError, ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if header.pop("checksum", None) != _checksum(header, arrays):
        raise _damaged(path, "its checksum does not match")
    try:
        migrate(header, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise _damaged(path, f"its parts do not fit together: {error!r}") from error
    return header, arrays


def _header(path: StrPath, metadata: Mapping[str, str]) -> Header:
    header = json.loads(metadata.get(_KEY, "null"))
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise _damaged(path, "it is a safetensors file, but holds no problem")
    if header["format"] > FORMAT:
        raise StorageError(
            f"{path} was saved in the newer format {header['format']}; this version reads up to format {FORMAT}",
            fix="upgrade symbolic-pinn",
        )
    return header


def _damaged(path: StrPath, detail: str) -> StorageError:
    fix = "give the .safetensors file that solve or save wrote, or solve again"
    return StorageError(f"{path} is damaged or is not a saved solution ({detail})", fix=fix)


def _checksum(header: Header, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _group(arrays: Arrays, group: str) -> Arrays:
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{group}/")}


def _source(header: Header, arrays: Arrays) -> Source:
    return Source(**header["source"], arrays=_group(arrays, "source"))


def _outcome(model: Model, header: Header, arrays: Arrays) -> SolveResult:
    chart = Chart.restore(model, _group(arrays, "chart")) if model.mapped or model.spectrum else None
    model = chart.reference if chart else model
    layout = ParameterVector.restore(model, _group(arrays, "layout"))

    def shifted(entry: int, kind: str, side: int) -> NearbySolve:
        members = _group(arrays, f"shifted {entry} {side}")
        return NearbySolve(members.pop("@parameters"), _network(kind, model, members))

    return SolveResult(
        shifted={i: (shifted(i, kind, 0), shifted(i, kind, 1)) for i, kind in header.get("shifted", ())},
        fields=_fields(header["network"], model, layout, _group(arrays, "network")),
        layout=layout,
        parameters=arrays["outcome/parameters"],
        fit=Fit.restore(layout, _group(arrays, "fit"), header["fit"]) if header["fit"] else None,
        history=[Record(**record) for record in header["history"]],
        interrupted=header["interrupted"],
        idle_device=header.get("idle_device", ""),
        chart=chart,
        **header["verdict"],
    )


def _fields(kind: str, model: Model, layout: ParameterVector, arrays: Arrays) -> SolvedFields:
    return FamilyFields.restore(model, layout, arrays, _network) if kind == "family" else _network(kind, model, arrays)


def _network(kind: str, model: Model, arrays: Arrays) -> SolvedFields:
    if kind == "deep":
        from symbolic_pinn.solver.network import TrainedNetwork  # imports torch

        return TrainedNetwork.restore(model, arrays)
    from symbolic_pinn.solver.spectral.line.fields import LineFields
    from symbolic_pinn.solver.spectral.space.fields import SpectralFields
    from symbolic_pinn.solver.spectral.space.solution import GalerkinFields

    if kind == "line":
        return LineFields.restore(model, arrays)
    return (GalerkinFields if kind == "galerkin" else SpectralFields).restore(model, arrays)


def _thinned(history: list[Record]) -> list[Record]:
    stride = 1 + len(history) // _MOST_RECORDS
    return history[::-stride][::-1]


def _difference(saved: Source, current: Source) -> str | None:
    if _statements(saved.text) != _statements(current.text):
        return "the problem's text"
    if saved.arrays.keys() != current.arrays.keys() or not all(
        np.array_equal(array, current.arrays[name], equal_nan=True) for name, array in saved.arrays.items()
    ):
        return "the data"
    if saved.options != json.loads(json.dumps(current.options, default=float)):
        return "a constant or another option"
    return None


def _statements(text: str) -> list[str]:
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]
