import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pytest
import threadpoolctl
from click.testing import CliRunner

import symbolic_pinn as spn
from symbolic_pinn.cli.main import main
from symbolic_pinn.output import files

DECAY = "t in [0, 2]\nρ = {}\ny' = -ρ*y\ny(0) = 1\n"
READINGS = "t,y\n0.5,0.78\n1,0.60\n1.5,0.48\n2,0.36\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decay.pde").write_text(DECAY.format(1), encoding="utf-8")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_eval_never_writes_over_the_data():
    Path("logs").mkdir()
    Path("logs/Y.csv").write_text(READINGS)
    Path("fit.pde").write_text('t in [0, 2]\ny\' = -k*y\ny(0) = 1\ndata "logs/Y.csv"')
    run("solve", "fit.pde", "--no-plots")
    for out in ("logs/Y.csv", "logs/../logs/Y.csv", os.path.abspath("logs/Y.csv")):
        assert "the problem reads" in run("eval", "fit-results", "-o", out, status=2).stderr
    assert Path("logs/Y.csv").read_text() == READINGS
    for _ in range(2):  # its own table it may write again
        run("eval", "fit-results", "-o", "values.csv")


def test_solutions_of_other_problems_of_one_name_are_all_kept():
    for rate in (1, 2, 2, 3):
        Path("decay.pde").write_text(DECAY.format(rate), encoding="utf-8")
        said = run("solve", "decay.pde", "--no-plots").stderr
    kept = {path.stem: spn.load(path).evaluate("ρ") for path in Path("decay-results").glob("*.safetensors")}
    assert kept == {"solution": 3, "previous": 2, "previous-1": 1} and "previous.safetensors" in said


def test_another_problems_checkpoint_is_kept():
    run("solve", "decay.pde", "--no-plots")
    Path("decay-results/solution.safetensors").rename("decay-results/checkpoint.safetensors")
    run("solve", "decay.pde", "--no-plots", "--set", "ρ=2")
    assert spn.load("decay-results/previous.safetensors").evaluate("ρ") == 1


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes")
def test_private_results_stay_private():
    run("solve", "decay.pde")
    for path in Path("decay-results").iterdir():
        path.chmod(0o600)
    run("solve", "decay.pde", "--set", "ρ=2")
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("decay-results").iterdir()} == {0o600}
    with files.replacing("decay-results/summary.json") as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600
    files.write_bytes("new", b"")
    assert Path("new").stat().st_mode == Path("decay.pde").stat().st_mode


def test_greek_names_survive_a_narrow_encoding():
    run("solve", "decay.pde", "--no-plots")
    command = [sys.executable, "-m", "symbolic_pinn", "eval", "decay-results", "ρ"]
    printed = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert printed.stdout.decode().split() == ["ρ", "1.0"]
    Path("greek.pde").write_text("t in [0, 1]\nθ' = -θ\nθ(0) = 1", encoding="utf-8")
    assert "θ".encode() in CliRunner(charset="cp1252").invoke(main, ["emit", "greek.pde"]).stdout_bytes


def test_products_are_not_file_patterns_on_windows(monkeypatch):
    seen = {}
    monkeypatch.setattr(click.Group, "main", lambda self, **settings: seen.update(settings))
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    main()
    assert seen == {"windows_expand_args": False}


def test_a_locked_folder_is_tried_once(monkeypatch):
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "open", refuse)
    monkeypatch.setattr(tempfile, "_mkstemp_inner", None)  # which retries on Windows
    with pytest.raises(spn.StorageError, match="Access is denied"):
        files.prepare_folder("locked")
    assert len(tries) == 1


@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate has no thread control")
def test_threadpoolctl_sees_the_blas_of_numpy():
    assert any(pool["user_api"] == "blas" for pool in threadpoolctl.threadpool_info())
