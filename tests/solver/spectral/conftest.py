"""Discretisations on a given even mesh, with no adaptivity."""

import numpy as np
import pytest

from symbolic_pinn import compiler
from symbolic_pinn.ir.build import build
from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.driver import Driver
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.space.mesh import Mesh


@pytest.fixture
def prepare():
    """The driver of a text, which holds its form, its parameters and a budget."""
    return lambda text: Driver(build(compiler.compile_model(text.replace("; ", "\n"))), SolveOptions())


@pytest.fixture
def even_mesh():
    """A box with a power of two of cells along each axis."""

    def make(low, high, cells):
        def halve(bottom, top):
            axis = int(np.argmax(shares := (top - bottom) / (high - low)))
            return (axis, (bottom + top)[axis] / 2, False) if shares[axis] > 1.5 / cells else None

        return Mesh(low, high).refined({0: halve})

    return make


@pytest.fixture
def galerkin(even_mesh):
    def make(driver, cells, degree):
        discretiser = Discretiser(WeakForm(driver.model), Breakpoints(driver.model), 1e-4)
        domain = discretiser.geometry.model
        elements = discretiser.geometry.elements(even_mesh(discretiser.geometry.low, domain.high, cells))
        return GalerkinSystem(discretiser, discretiser.operator(elements, degree, []))

    return make
