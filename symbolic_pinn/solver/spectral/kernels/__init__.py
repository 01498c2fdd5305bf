"""Integral terms in space on the Galerkin discretisation."""
