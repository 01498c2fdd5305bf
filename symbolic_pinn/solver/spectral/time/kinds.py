"""Picks the simplest integrator that a system allows."""

from symbolic_pinn.solver.spectral.galerkin.hidden import WatchfulIntegrator, terms_of
from symbolic_pinn.solver.spectral.galerkin.relays import RelayIntegrator, relays_of
from symbolic_pinn.solver.spectral.time.integrate import Integrator
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.solver.spectral.time.past.integrator import PastIntegrator
from symbolic_pinn.solver.spectral.time.switching.integrator import SwitchingIntegrator, switches_of
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete


def integrator_for(system: SemiDiscrete) -> type[Integrator]:
    if isinstance(system, OdeSystem) and (system.form.events or len(switches_of(system).kernel)):
        return SwitchingIntegrator
    if (weak := getattr(system, "weak", None)) and terms_of(weak):
        return WatchfulIntegrator
    if weak and relays_of(weak):
        return RelayIntegrator
    return PastIntegrator if isinstance(system.form, ChannelForm) else Integrator
