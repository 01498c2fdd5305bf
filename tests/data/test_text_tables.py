import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.data import delimited, files, read_columns, read_text
from symbolic_pinn.errors import DataError, LimitError

NAN = float("nan")


@pytest.fixture
def read(tmp_path):
    def run(content, wanted=("t", "u"), encoding="utf-8", **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode(encoding))
        return {key: values.tolist() for key, values in read_columns(path, wanted, **options).items()}

    return run


SAME = {
    "plain": "t,u\n0.5,-1\n2,3.25\n",
    "windows": "t,u\r\n0.5,-1\r\n2,3.25",
    "old mac": "t,u\r0.5,-1\r2,3.25\r",
    "decimal commas": "t;u\n0,5;-1\n2;3,25\n",
    "decimal commas and tabs": "t\tu\n0,5\t-1\n2\t3,25\n",
    "decimal commas and spaces": "t u\n0,5 -1,0\n2,0 3,25\n",
    "decimal commas in quotes": 't,u\n"0,5",-1\n2,"3,25"\n',
    "bars": "t|u\n0.5|-1\n2|3.25\n",
    "aligned": "   t      u\n  0.5    -1\n  2.0  3.25  \n",
    "spaces and tabs": "t u\n0.5 -1\n2\t3.25\n",
    "padded": "t , u \n0.5, -1\n2 , 3.25\n",
    "quoted": '"t","u"\n"0.5","-1"\n"2","3.25"\n',
    "titles": "Run 4, second try\nRate,100\n\nt,u\n0.5,-1\n2,3.25\n",
    "excel's hint": "sep=;\nt;u\n0.5;-1\n2;3.25\n",
    "comments": "# made by me\nt,u\n0.5,-1\n# paused, 5\n2,3.25 # odd\n",
    "header in a comment": "% Model: a.mph\n% Nodes: 2\n% T      U (m/s)\n0.5    -1\n2      3.25\n",
    "comment with commas": "# t (s), u (m)\n0.5 -1\n2 3.25\n",
    "names with units": "t [s] u [m]\n0.5 -1\n2 3.25\n",
    "units row": "t,u\ns,m/s\n0.5,-1\n2,3.25\n",
    "empty rows": "\nt,u\n\n0.5,-1\n,\n  \n2,3.25\n,\n\n",
    "trailing separators": "t,u\n0.5,-1,\n2,3.25,\n",
    "repeated header": "t,u\n0.5,-1\nt,u\n2,3.25\n",
    "footer": "t,u\n0.5,-1\n2,3.25\nEnd of log\n",
    "notes": 'id,t,u,note\na,0.5,-1,"two\nlines"\nb,2,3.25,"so, so"\n',
    "semicolons in notes": "t,u,note\n0.5,-1,hot; dry\n2,3.25,a; b; c\n",
    "typeset": "t,u\n５e-1,−1\n2D0,3.25\n",
    "fenced": "```csv\nt,u\n0.5,-1\n2,3.25\n```\n",
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_the_same_columns(read, name):
    assert read(SAME[name]) == {"t": [0.5, 2], "u": [-1, 3.25]}


@pytest.mark.parametrize("name", sorted(SAME.keys() - {"notes"}))
def test_and_the_same_by_number(read, name):
    assert read(SAME[name], [1, 2]) == {1: [0.5, 2], 2: [-1, 3.25]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_encodings(read, encoding):
    assert read("Höhe (µm);T (°C)\r\n1;2\r\n", ["T (°C)", "Höhe (µm)"], encoding) == {"T (°C)": [2], "Höhe (µm)": [1]}


@pytest.mark.parametrize("text", ["∂u/∂t = κ*∇²u\n", "−∇²u = 5*π^2", "é", "# coding: cp1252\nκ = 1", "", "ab"])
def test_mathematics_in_utf_8_is_never_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "a.pde").write_bytes(text.encode())
    assert read_text(tmp_path / "a.pde") == text


def test_a_lone_header_is_not_split_at_a_letter(read):
    assert read("temp\n1.5\n2.5\n", ["temp"]) == {"temp": [1.5, 2.5]}


def test_tables_without_a_header(read):
    assert read("1 2\n3 4\n", [2]) == {2: [2, 4]}
    assert read("time,0.1,0.2\n1,2,3\n4,5,6\n", [1, 3]) == {1: [1, 4], 3: [3, 6]}
    assert read("time,0.1,0.2\n1,2,3\n4,5,6\n", ["0.2"]) == {"0.2": [3, 6]}


def test_missing_readings(read):
    got = read("t,u,v\n1,,\n2,NaN,\n3,#N/A,\n4,7,\n", optional=["v", "w"])
    np.testing.assert_equal(got, {"t": [1, 2, 3, 4], "u": [NAN, NAN, NAN, 7]})


def test_thousands_are_read_where_the_file_proves_them(read):
    assert read('t,u\n0.5,"1,200"\n1,"13,000.5"\n')["u"] == [1200, 13000.5]
    assert read("t;u\n0,5;1.200\n1;13.000,5\n")["u"] == [1200, 13000.5]
    assert read("t;u\n1;23,000\n2;22,932\n")["u"] == [23, 22.932]


def test_case_is_folded_only_where_it_is_safe(read):
    assert read("T,t\n1,2\n", ["t", "T"]) == {"t": [2], "T": [1]}
    assert read("T,U\n1,2\n") == {"t": [1], "u": [2]}
    assert read("t,x\n1,2\n", ["x"], optional=["T"], names=["t", "T", "x"]) == {"x": [2]}
    with pytest.raises(DataError, match='no column "t"'):
        read("T (K),u\n1,2\n", names=["t", "T"])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("t,u\n1,2\n\n3,about 4\n", 'row 4, column "u": .about 4. is not a number'),
        ("t,u\n1,2\n3,1_000\n", "row 3.*not a number"),
        ("t,u\n1,inf\n", "row 2.*infinite"),
        ("t,u\n#DIV/0!,2\n3,4\n", "row 2.*not a number"),
        ("t,u\n1,2\n3,4,5\n6,7\n", "row 3, column 3"),
        ("t,u\n1,2\n3\n6,7\n", "row 3, column 2"),
        ("t,u\n1,5,2,5\n3,5,4,5\n", "row 2.*4 cells"),
        ("t u v\n1 2\n3 4\n", "row 2.*2 cells"),
        ('t,u,n\n1,2,"a\n3,4,b\n5,6,c\n', "row 2: a quote opens"),
        ("t;u\n0,5;1.234\n", "row 2.*ambiguous"),
        ("t\tu\n1\t1,234\n", "row 2.*ambiguous"),
        ("t;u\n1;0,5\n2;0.5\n", "row 3.*decimal mark"),
        ("t,u\n1,2\nTotal,2\n", "row 3.*summary"),
        ("t,u\n1,2\nsecond run\n3,4\n", "row 3.*interrupts"),
        ("t,u,u\n1,2,3\n", "several columns"),
        ("t,uu\n1,2\n", "did you mean 'uu'"),
        ("1,2\n3,4\n", "no header"),
        ("t,u\n1,\n2,\n", 'no values in column "u"'),
        ("t,u\n", "no rows"),
        ("", "no rows"),
        ("t,u\n" + "1,2\n" * 99 + "3,\0", "line 101.*NUL"),
        ("\0\0\0\x01\0\0\0\0\0", "not a text file"),
    ],
)
def test_broken_files_are_refused_with_the_place(read, content, said):
    with pytest.raises(DataError, match=said):
        read(content)


@pytest.mark.parametrize("content", ["t,u\nERR,2\n3,4\n", "inf,2\n3,4\n", "about 1,2\n3,4\n"])
def test_a_damaged_first_row_is_not_taken_for_a_title(read, content):
    with pytest.raises(DataError, match="column 1"):
        read(content, [1, 2])


@pytest.mark.parametrize(
    "rows",
    [
        "2024-03-13 23:59:00,1\n2024-03-14 00:00:30,2",
        "2024-03-14T00:59:00+01:00,1\n2024-03-14T00:00:30Z,2",
        "13/03/2024 23:59,1\n14/03/2024 00:00:30,2",
        "3/13/2024 11:59:00 PM,1\n3/14/2024 12:00:30 AM,2",
        "01.02.2024 23:59:00,1\n02.02.2024 00:00:30,2",
        "2024/03/13 23:59:00,1\n2024/03/14 00:00:30,2",
        "13 Mar 2024 23:59:00,1\n14 Mar 2024 00:00:30,2",
        "01/02/2024 10:00:00,1\n01/02/2024 10:01:30,2",
        "10:00:00.5,1\n10:01:30.5,2",
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_timestamps_are_seconds_from_the_earliest(read, rows, separator):
    assert read(f"t,u\n{rows}\n".replace(",", separator)) == {"t": [0, 90], "u": [1, 2]}


def test_dates_and_clocks_apart(read):
    assert read("Date;t;u\n13.03.2024;23:59;1\n14.03.2024;00:01;2\n")["t"] == [0, 120]
    assert read("t u\n2024-03-13 23:59:00 1\n2024-03-14 00:01:00 2\n")["t"] == [0, 120]
    assert read("Date t u\n2024-03-13 23:59:00 1\n2024-03-14 00:01:00 2\n") == {"t": [0, 120], "u": [1, 2]}
    assert read("t,u\n2024-03-14,1\n2024-03-13,2\n")["t"] == [86400, 0]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("01/02/2024,1\n01/03/2024,2", "row 3.*day or the month"),
        ("10:30,1\n10:45,2", "hours:minutes or minutes:seconds"),
        ("23:59:00,1\n00:01:00,2", "row 3.*which day"),
        ("2024-03-13,1\nnow,2", "row 3.*not a timestamp"),
        ("2024-02-30,1\n2024-03-01,2", "row 2.*not a timestamp"),
    ],
)
def test_doubtful_timestamps_are_refused(read, rows, said):
    with pytest.raises(DataError, match=said):
        read(f"t,u\n{rows}\n")


def test_only_local_files_within_the_limit_are_opened(tmp_path, read, monkeypatch):
    with pytest.raises(DataError, match="URL"):
        read_columns(tmp_path / "https://data.invalid/log.csv", ["t"])
    with pytest.raises(DataError, match="not a file"):
        read_columns(tmp_path, ["t"])
    with pytest.raises(DataError, match="no file"):
        read_columns(tmp_path / "absent.csv", ["t"])
    monkeypatch.setattr(delimited, "MAX_LINES", 1)
    with pytest.raises(LimitError, match="lines"):
        read("t,u\n1,2\n")
    monkeypatch.setattr(files, "MAX_BYTES", 5)
    with pytest.raises(LimitError, match="too large"):
        read("t,u\n1,2\n")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=30),
    st.sampled_from([",.", ";.", ";,", "\t.", " .", "|."]),
    st.sampled_from(["", "Title\n", "# note\n\n"]),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, marks, title):
    separator, decimal = marks
    lines = [separator.join(repr(value).replace(".", decimal) for value in row) for row in rows]
    path = tmp_path_factory.mktemp("table") / "table.txt"
    path.write_text(f"{title}t{separator}u\n" + "\n".join(lines))
    got = read_columns(path, ["t", "u"])
    assert list(zip(got["t"], got["u"], strict=True)) == rows


@pytest.mark.parametrize(
    ("first", "second", "start", "said"),
    [
        ("0:10:00", "0:12:00", 600, "stopwatch, so 0:10:00 is 600 s"),
        ("23:59:00", "24:01:00", 86340, "stopwatch"),
        ("1:10:00", "1:12:00", 0, "0 at 1:10:00; if it is a stopwatch, add 4200"),
        ("12:10 AM", "12:12 AM", 0, "0 at 12:10 AM"),
        ("2024-03-14 00:10", "2024-03-14 00:12", 0, "0 at 2024-03-14 00:10"),
    ],
)
def test_the_zero_of_a_column_of_times_is_told(tmp_path, first, second, start, said):
    (tmp_path / "a.csv").write_text(f"t,u\n{first},1\n{second},2\n")
    zeros = []
    assert read_columns(tmp_path / "a.csv", ["t"], zeros=zeros)["t"].tolist() == [start, start + 120]
    assert said in zeros[0]


@pytest.mark.parametrize(("name", "meant"), [("Chloride", "Cl"), ("dpeth", "Depth (mm)")])
def test_a_near_miss_of_a_column_is_suggested(tmp_path, name, meant):
    (tmp_path / "a.csv").write_text("Depth (mm),Cl\n1,2\n")
    with pytest.raises(DataError) as caught:
        read_columns(tmp_path / "a.csv", [name])
    assert f"did you mean {meant!r}" in str(caught.value)
