"""Families of random problems on which a solver can be wrong and not notice.

No answer shares code with the compiler or the solver.
"""

from functools import partial

from pitfalls import amplified, cancelling, narrow, rough

FAMILIES = {
    "pulse": narrow.pulse,
    "heat pulse": narrow.heat_pulse,
    "peak": narrow.peak,
    "hot spot": partial(narrow.hot_spot, axes="x"),
    "hot spot 2-D": partial(narrow.hot_spot, axes="xy"),
    "disc": narrow.disc,
    "patch": narrow.patch,
    "table": narrow.table_rows,
    "latent heat": partial(narrow.latent_heat, axes="t"),
    "latent heat in a rod": partial(narrow.latent_heat, axes="xt"),
    "melting front": narrow.melting_front,
    "conductivity peak": partial(narrow.latent_heat, axes="x"),
    "end stop": narrow.end_stop,
    "ripple": partial(cancelling.ripple, axes="xt"),
    "ripple 2-D": partial(cancelling.ripple, axes="xy"),
    "balanced load": cancelling.balanced_load,
    "regrowth": amplified.regrowth,
    "epidemic": amplified.epidemic,
    "regrowth in a rod": amplified.spreading_regrowth,
    "unstable path": amplified.unstable_path,
    "unstable mode": amplified.unstable_mode,
    "pulled front": amplified.pulled_front,
    "faint resonance": amplified.faint_resonance,
    "chaos": amplified.chaos,
    "backward diffusion": amplified.backward_diffusion,
    "slender": amplified.slender,
    "corner": rough.corner,
    "changing condition": rough.changing_condition,
    "quench": partial(rough.quench, axes="x"),
    "quench 2-D": partial(rough.quench, axes="xy"),
    "travelling kink": rough.travelling_kink,
    "layer": rough.layer,
    "front": rough.front,
    "Riemann": rough.riemann,
    "porous medium": rough.porous_medium,
}
