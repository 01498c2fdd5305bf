"""Obstacles on the Galerkin discretisation."""
