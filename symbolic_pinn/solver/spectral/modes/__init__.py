"""Eigenproblems on the Galerkin discretisation."""
