import csv
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest

import symbolic_pinn as spn
from symbolic_pinn.output import export, sampled


def exported(result, path, exprs, **grid):
    export.writer(path)(sampled.on_grid(result, exprs, grid), path)
    return path


def test_csv_has_the_points_inside_and_headings_that_are_not_formulas(solved, tmp_path):
    path = exported(solved("ring"), tmp_path / "a.csv", ["-u", "grad(u)"], x="21", y="21")
    headings, *rows = csv.reader(path.read_text().splitlines())
    x, y, negated, *gradient = np.array(rows, dtype=float).T
    assert headings == ["x", "y", "(-u)", "grad(u)[1]", "grad(u)[2]"]
    assert (abs(np.hypot(x, y) - 0.75) <= 0.25 + 1e-5).all() and len(x) > 200
    np.testing.assert_allclose([negated, *gradient], [-x * y, y, x], atol=1e-3)


def test_npz_keeps_the_grid_with_nan_outside_and_complex_values(solved, tmp_path):
    ring = np.load(exported(solved("ring"), tmp_path / "a.npz", ["u"], x="5", y="-0.1,0.6"))
    assert ring["u"].shape == ring["x"].shape == (5, 2)
    assert np.isnan(ring["u"][2, 0]) and ring["u"][3, 1] == pytest.approx(0.3, abs=1e-4)
    wave = np.load(exported(solved("complex"), tmp_path / "b.npz", ["h"], t="0:1:3"))
    np.testing.assert_allclose(wave["h"], np.exp(1j * wave["t"]), atol=1e-4)


def test_vtu_cells_cover_the_shape_and_names_stay_text(solved, tmp_path):
    odd = "u if x < 0 else 0"
    mesh = meshio.read(exported(solved("ring"), tmp_path / "a.vtu", ["grad(u)", odd], x="101", y="101"))
    x, y, _ = mesh.points[mesh.cells_dict["quad"]].T
    area = (x * np.roll(y, -1, axis=0) - y * np.roll(x, -1, axis=0)).sum() / 2
    assert area == pytest.approx(0.75 * np.pi, rel=0.06)
    np.testing.assert_allclose(mesh.point_data["grad(u)"], mesh.points[:, [1, 0, 2]], atol=1e-3)
    assert odd in mesh.point_data


def test_vtu_hexahedra_are_not_inside_out_whatever_the_order_of_the_grid(solved, tmp_path):
    mesh = meshio.read(exported(solved("cube"), tmp_path / "a.vtu", [], z="3", y="4", x="2"))
    corners = mesh.points[mesh.cells_dict["hexahedron"]]
    np.testing.assert_allclose(np.linalg.det(corners[:, [1, 3, 4]] - corners[:, :1]), [1 / 6] * 6)


def test_pvd_lists_a_file_for_each_time(solved, tmp_path):
    series = ElementTree.parse(exported(solved("plate"), tmp_path / "a.pvd", ["u"], x="4", y="3", t="3"))
    steps = {float(step.get("timestep")): meshio.read(tmp_path / step.get("file")) for step in series.iter("DataSet")}
    assert list(steps) == [0, 0.5, 1]
    np.testing.assert_allclose(steps[0.5].point_data["u"], steps[0.5].points[:, 0] ** 2 + 1, atol=1e-4)


@pytest.mark.parametrize(
    ("spec", "said"),
    [("1", "t=1.0"), ("0:1", "cannot read"), ("a", "cannot read"), ("0:3:5", "outside"), ("9" * 12, "more than")],
)
def test_bad_grids_are_refused(solved, spec, said):
    with pytest.raises(spn.Error, match=said):
        sampled.on_grid(solved("decay"), ["y"], {"t": spec})


@pytest.mark.parametrize("x", ["1:0:3", "0.5,1,0,0.5"])
def test_vtu_cells_keep_their_orientation_on_a_descending_or_shuffled_grid(solved, tmp_path, x):
    mesh = meshio.read(exported(solved("cube"), tmp_path / "a.vtu", [], x=x, y="2", z="2"))
    corners = mesh.points[mesh.cells_dict["hexahedron"]]
    np.testing.assert_allclose(np.linalg.det(corners[:, [1, 3, 4]] - corners[:, :1]), [0.5, 0.5])
    np.testing.assert_allclose(mesh.point_data["u"], mesh.points @ [1, 2, 3], atol=1e-4)


def test_vtu_keeps_points_where_no_cell_fits_and_names_in_any_script(solved, tmp_path):
    path = exported(solved("ring"), tmp_path / "a.vtu", ["π*u"], x="3", y="3")
    assert path.read_bytes().isascii() and len(meshio.read(path).point_data["π*u"]) == 4
