"""Estimates and their uncertainty, over any forward model that gives predictions and their Jacobian."""

from symbolic_pinn.inference.diagnostics import looks_like_noise
from symbolic_pinn.inference.fitting import fit, fit_noise
from symbolic_pinn.inference.formatting import format_estimate
from symbolic_pinn.inference.likelihood import Prediction
from symbolic_pinn.inference.optimize import Predict
from symbolic_pinn.inference.profile import profile_interval
from symbolic_pinn.inference.result import Estimate, Fit, Optimum
from symbolic_pinn.inference.summary import summarize
from symbolic_pinn.ir.unknowns import ParameterVector

__all__ = [
    "Estimate",
    "Fit",
    "Optimum",
    "ParameterVector",
    "Predict",
    "Prediction",
    "fit",
    "fit_noise",
    "format_estimate",
    "looks_like_noise",
    "profile_interval",
    "summarize",
]
