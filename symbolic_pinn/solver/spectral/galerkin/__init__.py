"""A discontinuous Galerkin method on cut cells, whose weak form is derived from the equations as they are written."""
