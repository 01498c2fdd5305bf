import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from symbolic_pinn.data import read_columns
from symbolic_pinn.errors import DataError, UsageError


def lists(source, wanted):
    return [values.tolist() for values in read_columns(source, wanted).values()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_dicts_repeat_single_values():
    assert lists({"x": 0.5, "u": [1, 2], "v": np.array([[3], [4]])}, ["x", "u", 3]) == [[0.5, 0.5], [1, 2], [3, 4]]


def test_dataframes_with_gaps_and_a_time_index():
    index = pd.date_range("2024-03-31", periods=3, freq="2h", tz="Europe/Berlin", name="t")
    frame = pd.DataFrame({"u": pd.array([1, None, 3], dtype="Int64"), "v": ["1.5", None, "2"]}, index=index)
    np.testing.assert_equal(lists(frame, ["t", "u", "v"]), [[0, 7200, 14400], [1, np.nan, 3], [1.5, np.nan, 2]])
    assert lists(frame.tz_localize(None).reset_index(), ["t"]) == [[0, 10800, 18000]]


def test_masked_values_are_missing():
    np.testing.assert_equal(lists({"u": np.ma.array([1, 2], mask=[0, 1])}, ["u"]), [[1, np.nan]])


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"t": [1, 2], "u": [1, 2, 3]}, "do not pair up"),
        ({"t": [1, 2], "u": [[1, 2], [3, 4]]}, "do not pair up"),
        ({"t": [1, 2], "u": [1, np.inf]}, "row 2.*infinite"),
        ({"t": [1, 2], "u": [1, "a"]}, "row 2.*not a number"),
        ({"t": [1, 2], "u": [1, 1j]}, "complex"),
        ({"t": [], "u": []}, "no rows"),
    ],
)
def test_bad_arrays_are_refused(source, said):
    with pytest.raises(DataError, match=said):
        read_columns(source, ["t", "u"])


def test_other_sources_are_refused():
    with pytest.raises(UsageError, match="list"):
        read_columns([1, 2], ["t"])


def test_a_grid_in_a_matlab_file(tmp_path):
    x, t = np.arange(3.0), np.array([10.0, 20.0])
    scipy.io.savemat(tmp_path / "grid.mat", {"x": x, "t": t, "u": x[:, None] + t})
    got = read_columns(tmp_path / "grid.mat", ["x", "t", "u"])
    assert got["u"].size == 6 and (got["u"] == got["x"] + got["t"]).all()


def test_numpy_files(tmp_path):
    np.savez(tmp_path / "a.npz", t=[1, 2], u=[3, 4])
    np.save(tmp_path / "a.npy", [[1, 3], [2, 4]])
    assert lists(tmp_path / "a.npz", ["t", "u"]) == lists(tmp_path / "a.npy", [1, 2]) == [[1, 2], [3, 4]]


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", t=np.array([1, None], dtype=object))
    with pytest.raises(DataError, match="cannot be read"):
        read_columns(tmp_path / "a.npz", ["t"])


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".mat", ".xlsx", ".xls"])
def test_damaged_files(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_text("t,u\n1,2\n")
    with pytest.raises(DataError, match=f"a{suffix}"):
        read_columns(tmp_path / f"a{suffix}", ["t"])


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    noon = datetime.datetime(2024, 1, 2, 12)
    rows = [["Run 4"], [], ["t", "u"], [noon, 1.234], [noon + datetime.timedelta(minutes=1), 2]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["by", "me"], ["rate", 5]], Log=rows)
    assert lists(path, ["t", "u"]) == [[0, 60], [1.234, 2]]


def test_a_sheet_is_never_guessed(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[["t"], [1]], B=[["t"], [2]], C=[["u"], [1], ["x"], [2]])
    with pytest.raises(DataError, match="several sheets"):
        read_columns(path, ["t"])
    with pytest.raises(DataError, match="#C, row 3"):
        read_columns(path, ["u"])
    assert lists(tmp_path / "a.xlsx#B", ["t"]) == [[2]]
