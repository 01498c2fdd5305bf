"""Least-squares spectral elements, for problems that have no weak form or whose readings replace conditions."""
