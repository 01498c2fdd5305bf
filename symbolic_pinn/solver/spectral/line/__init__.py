"""Initial-value problems in one dimension of space, by discontinuous Galerkin elements that move with the fronts."""
