import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.output import files, storage

KINDS = {
    "windows": ("y'", "t"),
    "materials": ("k*T_x + T", "x"),
    "function": ("q(x) + u", "x"),
    "table": ("f(t)*y", "t"),
    "complex": ("h", "t"),
    "line": ("b*u", "x"),
}
REOPEN = """
import json, sys
import numpy as np
import symbolic_pinn as spn
for name, (expr, axis) in json.loads(sys.argv[1]).items():
    found, points = spn.load(name), {axis: np.linspace(0, 1, 37)}
    np.savez(name, values=found.evaluate(expr, **points), stderr=found.stderr(expr, **points), summary=str(found))
assert "torch" not in sys.modules and "matplotlib" not in sys.modules
"""


def test_every_kind_evaluates_identically_in_a_new_process_and_folder(solved, tmp_path):
    for name in KINDS:
        solved(name).save(tmp_path / name)
    subprocess.run([sys.executable, "-c", REOPEN, json.dumps(KINDS)], cwd=tmp_path, check=True)
    for name, (expr, axis) in KINDS.items():
        found, points = np.load(tmp_path / f"{name}.npz"), {axis: np.linspace(0, 1, 37)}
        np.testing.assert_array_equal(found["values"], solved(name).evaluate(expr, **points))
        np.testing.assert_allclose(found["stderr"], solved(name).stderr(expr, **points), rtol=1e-12)
        assert str(found["summary"]) == str(solved(name))


def test_a_file_of_format_1_still_opens():
    found = spn.load(Path(__file__).with_name("format_1") / "decay.safetensors")
    rate = found.unknowns["k"]
    assert found.converged
    assert rate.value == pytest.approx(0.5, abs=3 * rate.stderr)
    assert found.evaluate("y", t=2) == pytest.approx(np.exp(-2 * rate.value), rel=1e-4)


def test_user_functions_are_not_saved_and_are_asked_for(tmp_path):
    import torch

    functions = {"drive": torch.cos}
    model = compiler.compile_model("t in [0, 1]\ny' = drive(t)\ny(0) = 0", functions=functions)
    solution.solve(model).save(tmp_path / "s")
    with pytest.raises(spn.Error, match="drive"):
        spn.load(tmp_path / "s")
    assert spn.load(tmp_path / "s", functions=functions).evaluate("y'", t=1) == pytest.approx(np.cos(1), rel=1e-3)


def test_a_deep_network_is_saved_too(tmp_path):
    model = compiler.compile_model("t in [0, 1]\ny' = -y\ny(0) = 1")
    found = solution.solve(model, tol=1e-2, points=64)
    found.save(tmp_path / "deep")
    again, t = spn.load(tmp_path / "deep"), np.linspace(0, 1, 9)
    assert again.outcome.fields.kind == "deep"
    np.testing.assert_array_equal(again.evaluate("y'", t=t), found.evaluate("y'", t=t))


@pytest.fixture(scope="module")
def saved(solved, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "line.safetensors"
    solved("line").save(path)
    return path


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_altered_file_is_refused(saved, share, cut):
    contents = bytearray(saved.read_bytes())
    at = int(share * len(contents))
    contents[at] ^= 0x80
    saved.with_name("damaged").write_bytes(contents[:at] if cut else contents)
    with pytest.raises(spn.StorageError, match="damaged"):
        spn.load(saved.with_name("damaged"))


def test_newer_foreign_and_missing_files_each_get_their_message(solved, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        solved("decay").save(tmp_path / "newer")
    safetensors.numpy.save_file({"weight": np.ones(2)}, tmp_path / "foreign")
    for name, said in {"newer": "upgrade", "foreign": "holds no problem", "missing": "no file"}.items():
        with pytest.raises(spn.StorageError, match=said):
            spn.load(tmp_path / name)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "kept").write_text("earlier")
    with pytest.raises(spn.StorageError, match="No space"), files.replacing(tmp_path / "kept") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "earlier")]


def test_resume_refuses_a_changed_problem_but_not_a_new_comment(tmp_path):
    text, path = "t in [0, 1]\nk = 1\ny' = -k*y\ny(0) = y0", tmp_path / "checkpoint"
    readings = {"t": [0.0, 0.5, 1.0], "y": [1.0, 0.6, 0.4]}

    def resume(text, data=readings, **options):
        return solution.solve(compiler.compile_model(text, data=data, **options), checkpoint=path, resume=True)

    first = resume(text)
    assert resume(f"# decay\n{text}").unknowns["y0"].value == pytest.approx(first.unknowns["y0"].value, rel=1e-4)
    with pytest.raises(spn.StorageError, match="text changed"):
        resume(text.replace("k = 1", "k = 2"))
    with pytest.raises(spn.StorageError, match="data changed"):
        resume(text, readings | {"y": [1.0, 0.6, 0.5]})
    with pytest.raises(spn.StorageError, match="constant"):
        resume(text, constants={"k": 2})


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(spn.StorageError, match="in the way"):
        solution.solve(compiler.compile_model("t in [0, 1]\ny' = 1\ny(0) = 0"), checkpoint=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"
