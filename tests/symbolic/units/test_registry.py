import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.units.dimensions import Dimension
from symbolic_pinn.symbolic.units.registry import read_unit


@pytest.mark.parametrize(
    ("spellings", "si", "scale", "offset"),
    [
        ("mm^2/s; mm²/s; mm2/s; mm**2 / s; mm^2 s^-1; mm² s⁻¹; mm2 s-1; mm^2·s^(-1); cSt", "m^2/s", 1e-6, 0),
        ("degC; °C; ℃; ºC; ° C; deg C; degrees C; oC; celsius", "K", 1, 273.15),
        ("degF; °F; deg F", "K", 5 / 9, 459.67 * 5 / 9),
        ("W/(m*K); W/m/K; W/(m·°C); W m-1 K-1; W/(m K)", "W/(m*K)", 1, 0),
        ("kJ/(kg*K); J/g/K", "J/(kg*K)", 1e3, 0),
        ("MJ/(m^3*K)", "J/(m^3*K)", 1e6, 0),
        ("kJ/mol", "J/mol", 1e3, 0),
        ("W/cm^2", "W/m^2", 1e4, 0),
        ("mg/L; µg/mL; ug/ml", "kg/m^3", 1e-3, 0),
        ("mM; mmol/L", "mol/m^3", 1, 0),
        ("1/h; /h; h-1; 1/hr; hour^-1", "1/s", 1 / 3600, 0),
        ("degC/min; K/min", "K/s", 1 / 60, 0),
        ("MPa; N/mm^2", "Pa", 1e6, 0),
        ("kN*m", "J", 1e3, 0),
        ("N/mm", "N/m", 1e3, 0),
        ("mV", "V", 1e-3, 0),
        ("km/s^2", "m/s^2", 1e3, 0),
        ("m^0.5; m^(1/2)", "m^0.5", 1, 0),
        ("%; percent", "", 0.01, 0),
        ("1; -; rad", "", 1, 0),
    ],
)
def test_spellings(spellings, si, scale, offset):
    for text in spellings.split(";"):
        unit = read_unit(text)
        assert (str(unit.dimension), unit.scale, unit.offset) == (si, pytest.approx(scale), pytest.approx(offset)), text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("furlongz", "unknown unit"),
        ("m^9^9^9", "not a unit"),
        ("9^9", "not a unit"),
        ("1e3 m", "not a unit"),
        ("m + s", "not a unit"),
        ("__import__('os')", "not a unit"),
        ("((km^99)^99)^99", "unit"),
        ("m" * 500, "not a unit"),
        ("(m", "unknown unit"),
        ("W/m K", "two readings"),
        ("W/mK", "two readings"),
        ("J/kg*K", "two readings"),
        ("dB", "not proportional"),
    ],
)
def test_bad_units(text, said):
    with pytest.raises(CompileError, match=said):
        read_unit(text)


def test_one_temperature_on_three_scales_is_one_number():
    assert read_unit("degF").to_si(68) == read_unit("degC").to_si(20) == read_unit("K").to_si(293.15) == 293.15


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["kg", "m", "s", "K", "mol", "A"]), st.integers(-4, 4)))
def test_a_dimension_reads_back_from_its_spelling(powers):
    dimension = Dimension.of(powers)
    assert read_unit(str(dimension))[1:] == (dimension, 1, 0)
