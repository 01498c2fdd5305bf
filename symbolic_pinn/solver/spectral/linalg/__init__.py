"""Sparse factorisations along the tree of cells."""
