import datetime
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from symbolic_pinn.data import read_columns
from symbolic_pinn.errors import DataError, LimitError, UsageError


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


@pytest.mark.parametrize("stated", ["A1", "A1:B3", "B2:B9", "A1:Z999"])
def test_a_workbook_is_read_whole_whatever_size_it_states(tmp_path, stated):
    honest = workbook(tmp_path / "a.xlsx", Log=[["t", "u"], *([i, i / 8] for i in range(50))])
    with zipfile.ZipFile(honest) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'ref="A1:B51"', f'ref="{stated}"'.encode()))
    assert lists(tmp_path / "b.xlsx", ["t", "u"]) == [list(range(50)), [i / 8 for i in range(50)]]


def test_a_workbook_tells_gaps_from_failed_formulas_and_refuses_a_vast_sheet(tmp_path):
    rows = [['say "hi', None, None], ["t", "u", "v"], [1, "#N/A", 1], ["# paused"], [2, "2,5", "#DIV/0!"], [3, None, 2]]
    path = workbook(tmp_path / "a.xlsx", Log=rows)
    np.testing.assert_equal(lists(path, ["t", "u"]), [[1, 2, 3], [np.nan, 2.5, np.nan]])
    with pytest.raises(DataError, match="row 5.*#DIV/0!"):
        read_columns(path, ["v"])
    book = openpyxl.load_workbook(path)
    book["Log"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(LimitError, match="too large"):
        read_columns(path, ["t"])


def element(kind, payload):
    return struct.pack("<II", kind, len(payload)) + payload + bytes(-len(payload) % 8)


def test_matlab_objects_and_sparse_matrices_block_only_themselves(tmp_path):
    path, vast = tmp_path / "a.mat", scipy.sparse.eye(10**5, format="csc")
    few = scipy.sparse.csc_array([[0.0], [4.0]])
    scipy.io.savemat(path, {"K": vast, "t": [1, 2], "setup": {"rate": 5}, "u": few})
    # An instance of a class, as MATLAB saves a datetime: flags, three names, and a matrix of references.
    references = [(6, struct.pack("<II", 13, 0)), (5, struct.pack("<ii", 1, 1)), (1, b""), (6, bytes(4))]
    parts = [(6, struct.pack("<II", 17, 0)), (1, b"when"), (1, b"MCOS"), (1, b"datetime")]
    parts.append((14, b"".join(element(*part) for part in references)))
    path.write_bytes(path.read_bytes() + element(14, b"".join(element(*part) for part in parts)))
    assert lists(path, ["t", "u"]) == [[1, 2], [0, 4]]
    for name in ("when", "setup"):
        with pytest.raises(DataError, match=f'"{name}" is an object'):
            read_columns(path, [name])
    with pytest.raises(LimitError, match='"K" is too large'):
        read_columns(path, ["K"])


@pytest.mark.parametrize("version", ["4", "5"])
def test_one_matlab_matrix_goes_by_column(tmp_path, version):
    scipy.io.savemat(tmp_path / "a.mat", {"log": np.array([[1.0, 3], [2, 4]])}, format=version)
    assert lists(tmp_path / "a.mat", [1, 2]) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("unit", ["Y", "M", "D", "h", "s", "ns"])
def test_dates_of_any_resolution(unit):
    dates = np.array(["2024", "NaT", "2025"], dtype=f"datetime64[{unit}]")
    np.testing.assert_equal(lists({"t": dates}, ["t"]), [[0, np.nan, 366 * 86400]])


def test_durations_in_months_are_refused():
    with pytest.raises(DataError, match="lengths vary"):
        read_columns({"t": np.array([1, 2], dtype="timedelta64[M]")}, ["t"])


def test_words_and_units_come_from_every_kind_of_source(tmp_path):
    rows = [["site", "run", "t (min)"], ["north", 1, 0.5], [None, 2.5, 1]]
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    (tmp_path / "a.csv").write_text("site,run,t\n,,min\n north,1,0.5\n,2.5,1\n")
    for source in (frame, workbook(tmp_path / "a.xlsx", Log=rows), tmp_path / "a.csv"):
        units = {}
        got = read_columns(source, ["site", "run", "t"], words=["site", "run"], units=units)
        assert [column.tolist() for column in got.values()] == [["north", ""], ["1", "2.5"], [0.5, 1]]
        assert units == {"t": "min"}
