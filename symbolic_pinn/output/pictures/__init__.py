"""Figures chosen by the problem's shape. None of them touches pyplot, the back end or rcParams."""
