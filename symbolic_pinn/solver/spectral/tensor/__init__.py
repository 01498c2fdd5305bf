"""The Galerkin method on a box as one tensor-product element, where a separable operator is inverted axis by axis."""
