import pytest

from symbolic_pinn.data import read_columns
from symbolic_pinn.errors import DataError

DATES = ["2024-03-31 {}", "2024-03-31T{}", "31.03.2024 {}", "3/31/2024 {}", "31 Mar 2024 {}", "Sun Mar 31 2024 {}"]


def elapsed(*stamps):
    return read_columns({"t": list(stamps)}, ["t"])["t"].tolist()


@pytest.mark.parametrize("date", DATES)
@pytest.mark.parametrize(
    ("winter", "summer"),
    [
        ("+01:00", "+02:00"),
        (" -0500", " -0400"),
        (" GMT+0100", " GMT+0200"),
        (" GMT+0100 (Central European Standard Time)", " GMT+0200 (Central European Summer Time)"),
        (" UTC-4:30", " UTC-03:30"),
        ("Z", " UTC+1"),
        (" +0100 CET", " +0200 CEST"),
        (" CET", " CEST"),
        (" EST", " EDT"),
        (" GMT", " BST"),
        (" Europe/Berlin", " Europe/Berlin"),
        ("+01:00[Europe/Berlin]", "+02:00[Europe/Berlin]"),
    ],
)
def test_a_minute_passes_as_the_clocks_go_forward(date, winter, summer):
    assert elapsed(date.format("01:59:00") + winter, date.format("03:00:00") + summer) == [0, 60]


def test_other_spellings_with_zones():
    assert elapsed("Sun Mar 31 01:59:00 CET 2024", "Sun Mar 31 03:00:00 CEST 2024") == [0, 60]
    assert elapsed("Sun Mar  3 01:59:00 2024", "Sun Mar  3 02:00:00 2024") == [0, 60]
    assert elapsed("3/14/2024 11:59 AM IST", "3/14/2024 12:00 PM IST") == [0, 60]
    assert elapsed("March 14, 2024 at 3:30 PM", "14/Mar/2024:15:31:00") == [0, 60]
    assert elapsed("20240314T120000+0100", "20240314T105900Z") == [60, 0]


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ("+01:00", "", "row 2.*has no time zone"),
        ("", "Z", "row 2.*has a time zone"),
        (" UTC", " IST", "row 2.*may stand for several"),
        (" UTC", " or so", "row 2.*known time zone"),
        (" Europe/Berlin", " Europe/Berlin", "row 2.*skip or repeat"),
    ],
)
def test_doubtful_zones_are_refused(first, second, said):
    with pytest.raises(DataError, match=said):
        elapsed("2024-10-27 01:00:00" + first, "2024-10-27 02:30:00" + second)
