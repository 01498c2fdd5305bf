"""Estimates and their uncertainty, over any forward model that gives predictions and their Jacobian."""

from symbolic_pinn.inference.layout import Layout

__all__ = ["Layout"]
