"""Fits of unknowns on the spectral-element solver."""
