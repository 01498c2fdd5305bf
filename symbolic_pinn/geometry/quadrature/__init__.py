"""Quadrature rules on cut cells."""
