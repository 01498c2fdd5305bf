"""From eigenvectors to fields: one basis for a repeated eigenvalue, one sign, and the size that the text asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.spectral.modes.krylov import EigenPairs
from symbolic_pinn.solver.spectral.modes.pencil import ModePencil
from symbolic_pinn.solver.spectral.space.solution import GalerkinFields, Segment
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in, variable
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Place, Spectrum

_LOBE = 0.05  # a mode is positive where it first reaches this share of its peak
_ZERO = 1e-9  # of the eigenvalues' range: rounding error about 0
_VANISHING = 1e7  # a mode that has to be this many times its expected size meets the condition by its error alone
_ACCURATE = 1e-10  # for the integrals of a condition that sets the size


def _spectrum(form: Form) -> Spectrum:
    assert form.spectrum
    return form.spectrum


def field_count(form: Form) -> int:
    """The fields of one mode, without its eigenvalue."""
    return len(_spectrum(form).own_fields(form.fields))


def one_mode(form: Form) -> Form:
    """The homogeneous problem over the fields of the first mode."""
    count, scales = field_count(form), form.scales
    blocks = tuple(block for block in form.blocks if block.kind != "data" and block.span != _spectrum(form).sizing)
    scales = replace(scales, field_shift=np.zeros(count), field_scale=scales.field_scale[:count])
    return replace(form, fields=form.fields[:count], blocks=_at_both_ends(form, blocks), scales=scales)


def _at_both_ends(form: Form, blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    """The blocks, with conditions that tie the two ends of a line together dealt out to both, as a weak form needs."""
    if len(form.space) > 1:
        return blocks
    ends, found = [((0, float(end[0])),) for end in (form.low, form.high)], list(blocks)
    counts = [sum(len(block.residuals) for block in blocks if block.place.pinned == end) for end in ends]
    for index, block in reversed(list(enumerate(blocks))):
        read = jets_in(*block.residuals)
        side = ends.index(block.place.pinned) if block.place.pinned in ends else None
        if side is None or counts[side] - counts[1 - side] < 2 * len(block.residuals):
            continue
        if {jet.pinned for jet in read} == {(), ends[1 - side]}:
            swap = {jet.symbol: jet._replace(pinned=() if jet.pinned else ends[side]).symbol for jet in read}
            swap[form.coordinates[0].symbol] = sympy.Rational(ends[side][0][1])
            residuals = tuple(expr.xreplace(swap) for expr in block.residuals)
            found[index] = replace(block, residuals=residuals, place=Place(ends[1 - side]))
            counts[side], counts[1 - side] = counts[side] - len(residuals), counts[1 - side] + len(residuals)
    return tuple(found)


def clusters(values: np.ndarray, width: float) -> list[np.ndarray]:
    """Runs of eigenvalues that count as equal. A complex pair counts as one run too."""
    sizes = np.maximum(np.minimum(np.abs(values[1:]), np.ptp(values.real)), 0.01 * np.ptp(values.real) / len(values))
    apart = np.abs(np.diff(values.real + 1j * np.abs(values.imag))) > width * sizes
    return np.split(np.arange(len(values)), np.flatnonzero(apart) + 1)


def mode_fields(
    form: Form, pencil: ModePencil, pairs: EigenPairs, width: float, shaken: Sequence[tuple[ModePencil, EigenPairs]]
) -> GalerkinFields:
    """The fields of all modes. `shaken` has a solve with each parameter moved a little, for the sensitivities."""
    runs = clusters(pairs.values, width)
    values = _coefficients(form, pencil, pairs, runs, width)
    moved = [
        (_coefficients(form, *each, runs, width) - values)
        / (each[0].setting.parameters - pencil.setting.parameters).sum()
        for each in shaken
    ]
    return _fields(form, pencil, values, np.stack(moved, axis=-1)[None, None] if moved else None)


def _fields(form: Form, pencil: ModePencil, values: np.ndarray, moved: np.ndarray | None = None) -> GalerkinFields:
    segment = Segment(pencil.system.partition, np.array([0.0, 1.0]), values[None, None], moved)
    return GalerkinFields(form, None, [segment])


def _coefficients(
    form: Form, pencil: ModePencil, pairs: EigenPairs, runs: list[np.ndarray], width: float
) -> np.ndarray:
    """(elements, fields, modes in space) Legendre coefficients of the listed modes."""
    spectrum, system, count = _spectrum(form), pencil.system, field_count(form)
    shapes, eigenvalues = _Shapes(form, pencil, pairs), _eigenvalues(form, pairs.values, pencil.complex, width)
    for members in runs:
        if len(members) > 1 and members[0] < max(spectrum.modes) and members[-1] < len(pairs.values):
            shapes.separate(members)
    parts = []
    for number in spectrum.modes:
        own, value = (
            np.zeros((system.space.count, count + len(spectrum.names), system.space.modes)),
            eigenvalues[number - 1],
        )
        own[:, count:, 0] = [value.real, value.imag][: len(spectrum.names)]
        shape = shapes.normalised(number - 1)
        own[:, :count] = _real_parts(shape, pencil.complex)
        if not spectrum.normalised:
            own[:, :count] = _real_parts(shape * _factor(form, pencil, own, shape, value, number), pencil.complex)
        parts.append(own)
    return np.concatenate(parts, axis=1)


def _real_parts(shape: np.ndarray, complex_: bool) -> np.ndarray:
    return (
        np.stack([shape.real, shape.imag], axis=2).reshape(len(shape), -1, shape.shape[2]) if complex_ else shape.real
    )


def _eigenvalues(form: Form, values: np.ndarray, complex_: bool, width: float) -> np.ndarray:
    """The eigenvalues themselves, from the power of them that the problem is linear in."""
    spectrum, span = _spectrum(form), form.of_kind("equation")[0].span
    name, sizes = spectrum.names[0], np.abs(values).max()
    values = np.where(np.abs(values) < _ZERO * sizes, 0.0, values) if spectrum.power > 1 else values
    for number in spectrum.modes if not complex_ else ():
        value = values[number - 1]
        if abs(value.imag) > max(width * abs(value), _ZERO * sizes) or (spectrum.power % 2 == 0 and value.real < 0):
            power = f"^{spectrum.power}" * (spectrum.power > 1)
            cause = (
                f"mode {number} has {name}{power} = {value if value.imag else value.real:.6g}, so {name} is not real"
            )
            fix = "declare a `complex field`" if value.imag else f"write another name for `{name}{power}`"
            raise IllPosedError(cause, span, fix)
    if complex_:
        return values ** (1 / spectrum.power)
    return np.sign(values.real) * np.abs(values.real) ** (1 / spectrum.power)


class _Shapes:
    """The modes as Legendre coefficients and as values at the Gauss points, with a complex field as one."""

    def __init__(self, form: Form, pencil: ModePencil, pairs: EigenPairs) -> None:
        system, states, count = pencil.system, pencil.complete(pairs), field_count(form)
        space, operator, symbols = system.space, system.operator, system.weak.symbols
        own = states[:, : operator.distributed].reshape(-1, *operator.shape).swapaxes(1, 2)
        values = np.zeros((len(states), len(system.weak.form.fields), space.inside.size))
        values[:, symbols.distributed] = space.inside.values(own.reshape(-1, *own.shape[2:])).reshape(
            *own.shape[:2], -1
        )
        values[:, symbols.lumped] = states[:, operator.distributed :][:, : len(symbols.lumped), None]
        self.coefficients, self.values = system.coefficients(states)[:, :, :count], values[:, :count]
        if pencil.complex:
            self.coefficients = self.coefficients[:, :, ::2] + 1j * self.coefficients[:, :, 1::2]
            self.values = self.values[:, ::2] + 1j * self.values[:, 1::2]
        bound = {**operator.site, **pencil.setting.scalars}
        self.weights = space.inside.weights * Program([_density(form)])(bound, pencil.setting.functions)[0]
        self.points = (space.inside.points - form.low[form.space]) / (form.high - form.low)[form.space]
        self._order = np.argsort(self.points @ np.e ** -np.arange(self.points.shape[1]))
        self._pencil, self._states = pencil, states

    def separate(self, members: np.ndarray) -> None:
        """Gives a repeated eigenvalue the orthogonal modes that diagonalise a fixed function of the place."""
        values, pencil = self.values[members], self._pencil
        marker = (self.points**2 + 0.1 * self.points) @ np.pi ** -np.arange(self.points.shape[1])
        marker = marker + np.arange(values.shape[1])[:, None]
        gram, moments = (
            np.einsum("afp,fp,bfp->ab", values.conj(), self.weights * w, values) for w in (1 + 0 * marker, marker)
        )
        weighted = self._states[members] @ pencil.pencil.times(1, self._states[members]).T
        if not pencil.complex and np.allclose(weighted, weighted.T, rtol=0, atol=1e-9 * np.abs(weighted).max()):
            definite = np.linalg.eigvalsh(weighted)
            gram = weighted * np.sign(definite[0]) if definite[0] * definite[-1] > 0 else gram
        sizes, axes = np.linalg.eigh(gram)
        if sizes[0] > 1e-12 * sizes[-1]:  # a defective eigenvalue has too few modes
            whitening = axes / np.sqrt(sizes)
            mixes = (whitening @ np.linalg.eigh(whitening.conj().T @ moments @ whitening)[1]).T
            for table in (self.values, self.coefficients):
                table[members] = np.tensordot(mixes, table[members], 1)

    def normalised(self, index: int) -> np.ndarray:
        """A mode with a squared integral of 1, which is real and positive where it first becomes sizeable."""
        values = self.values[index]
        largest = values[np.abs(values).max(axis=1).argmax()][self._order]
        first = largest[(np.abs(largest) >= _LOBE * np.abs(largest).max()).argmax()]
        if np.iscomplexobj(values):  # a phase that does not depend on the mesh
            phase = np.sqrt(largest**2 @ (self.weights * (1 + self.points[:, 0]))[self._order])
            first = phase * np.sign((first / phase).real)
        return self.coefficients[index] * abs(first) / first / np.sqrt((np.abs(values) ** 2 @ self.weights).sum())


def _density(form: Form) -> sympy.Expr:
    """The volume per unit of the coordinates."""
    if not _spectrum(form).normalised:
        return form.volume
    (block,) = (block for block in form.blocks if block.span == _spectrum(form).sizing)
    (symbol,) = block.residuals[0].free_symbols
    still = (0,) * len(form.coordinates)
    first = {Jet(index, still).symbol: sympy.Integer(index == 0) for index in range(len(form.fields))}
    return form.integrals[int(symbol.name[2:])].integrand.xreplace(first)


def _factor(form: Form, pencil: ModePencil, own: np.ndarray, shape: np.ndarray, value: complex, number: int) -> complex:
    """The multiple of a mode that meets the condition on its size: a power of that multiple, plus a constant."""
    spectrum, count = _spectrum(form), field_count(form)
    (block,) = (block for block in form.blocks if block.span == spectrum.sizing)
    setting = pencil.setting.at(pencil.setting.parameters)
    setting.scalars |= dict(
        zip(map(variable, spectrum.names), ((value**spectrum.power).real, value.imag), strict=False)
    )
    point = places.sample(form, block.place, 1, np.random.default_rng(0)).points[:1]

    def misfit(factor: complex) -> complex:
        values = own.copy()
        values[:, :count] = _real_parts(shape * factor, pencil.complex)
        reader = Reader(_fields(form, pencil, values), setting, _ACCURATE)
        return complex(*reader.read(block.residuals, point, slopes=False)[0, :2, 0])

    largest = _VANISHING * form.scales.field_scale[:count].max()
    none, once, twice = map(misfit, (0, 1, 2))
    scale = abs(none / (once - none)) if once != none else np.inf
    if np.isfinite(scale):  # again at the right size, where the constant does not hide the rest
        once, twice = misfit(scale), misfit(2 * scale)
        degree = np.log2(abs((twice - none) / (once - none)))
        scale *= abs(none / (once - none)) ** (1 / degree)
        turns = [1, -1, *([-none / (once - none) / abs(none / (once - none))] if pencil.complex else [])]
        for factor in (scale * turn for turn in turns):
            if abs(misfit(factor)) < 1e-6 * abs(none) and np.abs(shape * factor).max() < largest:
                return factor
    cause = f"this condition cannot set the size of mode {number}, for which its left side vanishes"
    raise IllPosedError(cause, block.span, "leave it out, and each mode has a squared integral of 1")
