"""What a solve found, as text for people and as JSON for programs."""

import json
import math
from typing import Any

import numpy as np

from symbolic_pinn.inference import Estimate
from symbolic_pinn.output.files import MARK
from symbolic_pinn.output.labels import label_unit
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.model import UnknownFunction
from symbolic_pinn.symbolic.printing import noise_text
from symbolic_pinn.symbolic.units import unit_of
from symbolic_pinn.version import __version__

ESTIMATE_HEADINGS = ("unknown", "estimate ± standard error", "95% interval")
READING_HEADINGS = ("observed", "readings", "missing", "noise")
_EIGENVALUES = 24  # that are listed
_MOST_CORRELATED = 200  # unknowns whose matrix is written, since it grows with their square
_STRONG = 0.9  # correlations from here on are worth a line
_METHODS = {"spectral": "with the spectral-element solver", "network": "with a neural network"}

Row = tuple[str, ...]


def verdict(result: Result) -> str:
    state = "converged" if result.converged else "interrupted" if result.outcome.interrupted else "not converged"
    error = f"{result.error_estimate:.1e}" if math.isfinite(result.error_estimate) else "unknown"
    work = f"{result.seconds:.3g} s {_METHODS[result.method]}"
    return f"{state} after {work}; estimated error {error}, tolerance {result.outcome.tol:g}"


def estimates(result: Result) -> list[Row]:
    return [(name, str(each), _interval(each)) for name, each in result.unknowns.items() if result.outcome.fit]


def readings(result: Result) -> list[Row]:
    noise = result.outcome.fit.noise if result.outcome.fit else {}
    rows: list[Row] = []
    for label, counts in _counts(result).items():
        level = noise.get(label, math.nan)
        origin = ", ".join(
            dict.fromkeys(noise_text(result.model, o) for o in result.model.observations if o.label == label)
        )
        shown = f"{level:.3g} {label_unit(result, label)}".rstrip() + f" ({origin})" if math.isfinite(level) else ""
        rows.append((label, str(counts["count"]), str(counts["missing"]), shown))
    return rows


def remarks(result: Result) -> list[str]:
    """Everything else that a reader should see, a sentence each."""
    model, names = result.model, list(result.unknowns)
    lines = [] if result.converged else [result.message]
    lines += [f"The error of {name} against its exact line is {error:.1e}." for name, error in result.errors.items()]
    if values := [f"{name} = {value:.8g} {unit_of(model, name)}".strip() for name, value in result.eigenvalues.items()]:
        lines.append(f"Eigenvalues: {', '.join(values[:_EIGENVALUES])}{', …' * (len(values) > _EIGENVALUES)}.")
    if inferred := [unknown.name for unknown in model.unknowns if unknown.inferred]:
        lines.append(f"Taken as unknown, having no value in the text: {', '.join(inferred)}.")
    if functions := [function.name for function in model.functions if isinstance(function, UnknownFunction)]:
        lines.append(f"Fitted functions, which evaluate and plot show: {', '.join(functions)}.")
    if result.outcome.idle_device:
        lines.append(
            f"No network trained, so the device {result.outcome.idle_device} was not used: the spectral-element solver "
            'runs on the CPU. For a network, choose the method "network".'
        )
    lines += [f"{zero}." for zero in model.source.time_zeros]
    if math.isfinite(result.log_likelihood):
        lines.append(f"Log-likelihood {result.log_likelihood:.2f}, AIC {result.aic:.2f}, BIC {result.bic:.2f}.")
    if others := [f"{optimum.log_likelihood:.2f}" for optimum in result.optima[1:]]:
        lines.append(f"Log-likelihoods of the other optima met: {', '.join(others[:6])}{', …' * (len(others) > 6)}.")
    correlation, known = result.correlation, [estimate.identifiable for estimate in result.unknowns.values()]
    pairs = np.argwhere(np.triu(abs(correlation) >= _STRONG, 1) & np.outer(known, known).astype(bool))
    strong = [f"{names[i]} and {names[j]} ({correlation[i, j]:+.3f})" for i, j in pairs[:7]]
    if strong:
        lines.append(f"Strongly correlated: {', '.join(strong[:6])}{', …' * (len(strong) > 6)}.")
    return lines + [f"Note: {note}." for note in result.notes]


def text(result: Result) -> str:
    headline = verdict(result)
    blocks = [
        headline[0].upper() + headline[1:],
        _aligned(ESTIMATE_HEADINGS, estimates(result)),
        _aligned(READING_HEADINGS, readings(result)),
        "\n".join(remarks(result)),
    ]
    return "\n\n".join(block for block in blocks if block)


def as_json(result: Result) -> str:
    """Strict JSON: a figure that is infinite or unknown is null."""
    noise = result.outcome.fit.noise if result.outcome.fit else {}
    inferred = {unknown.name for unknown in result.model.unknowns if unknown.inferred}
    unknowns = {
        name: {
            "value": estimate.value,
            "stderr": estimate.stderr,
            "unit": estimate.unit,
            "interval": estimate.interval(0.95),
            "identifiable": estimate.identifiable,
            "at_bound": estimate.at_bound,
            "inferred": name in inferred,
        }
        for name, estimate in result.unknowns.items()
    }
    content = {
        "about": f"{MARK} {__version__}",
        "converged": result.converged,
        "error_estimate": result.error_estimate,
        "seconds": result.seconds,
        "unknowns": unknowns,
        "tol": result.outcome.tol,
        "interrupted": bool(result.outcome.interrupted),
        "message": result.message,
        "method": result.method,
        "network": "deep" if result.method == "network" else "cells",
        "errors": result.errors,
        "log_likelihood": result.log_likelihood,
        "aic": result.aic,
        "bic": result.bic,
        "optima": [vars(optimum) for optimum in result.optima],
        "correlation": result.correlation.tolist() if len(unknowns) <= _MOST_CORRELATED else None,
        "readings": {
            name: counts | {"noise": noise.get(name), "unit": label_unit(result, name)}
            for name, counts in _counts(result).items()
        },
        "idle_device": result.outcome.idle_device or None,
        "time_zeros": result.model.source.time_zeros,
        "notes": result.notes,
    }
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=2)


def _counts(result: Result) -> dict[str, dict[str, Any]]:
    counts: dict[str, dict[str, Any]] = {}
    for each in result.model.observations:
        own = counts.setdefault(each.label, {"count": 0, "missing": 0, "noise_stated": True})
        own["count"] += len(each.values)
        own["missing"] += int(each.missing)
        own["noise_stated"] &= each.sigma is not None
    return counts


def _interval(estimate: Estimate) -> str:
    """With enough digits to tell the ends apart."""
    low, high = estimate.interval(0.95)
    if not estimate.identifiable or not 0 < high - low < math.inf:
        return ""
    digits = min(15, 2 + max(0, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)))))
    return f"{low:.{digits}g} to {high:.{digits}g}"


def _aligned(headings: Row, rows: list[Row]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *rows))
