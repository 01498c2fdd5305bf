"""Scalar SymPy expressions: their leaves, safe constructors, derivatives and evaluation."""
