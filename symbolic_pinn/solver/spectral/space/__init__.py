"""The spectral-element space: meshes, bases, collocation points and piecewise polynomial fields."""
