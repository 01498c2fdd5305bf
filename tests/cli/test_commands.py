import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import symbolic_pinn as spn
from symbolic_pinn.cli.main import main

DECAY = "t in [0, 2]\nrho = 1\ny' = -rho*y\ny(0) = 1\n"
FIT = 't in [0, 2]\ny\' = -k*y\ny(0) = 1\ndata "y.csv"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decay.pde").write_text(DECAY)
    Path("fit.pde").write_text(FIT)
    Path("y.csv").write_text("t,y\n0.5,0.78\n1,0.60\n1.5,0.48\n2,0.36\n")


def run(*arguments, status=0, **settings):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **settings)
    assert result.exit_code == status, result.output
    return result


def table(result):
    return np.loadtxt(result.stdout.splitlines(), delimiter=",", skiprows=1, ndmin=2)


def test_solve_writes_everything_and_json_is_all_that_it_prints():
    content = json.loads(run("solve", "fit.pde", "--json").stdout)
    assert content["converged"] is True and content["error_estimate"] <= 1e-4
    assert content["unknowns"]["k"]["value"] == pytest.approx(0.5, abs=0.01)
    assert content == json.loads(Path("fit-results/summary.json").read_text())
    written = {path.name for path in Path("fit-results").iterdir()}
    assert {"solution.safetensors", "report.html", "solution.png", "readings.png"} <= written
    assert not [name for name in written if "checkpoint" in name or "partial" in name]


def test_set_and_eval_on_grids_and_points():
    assert "Converged" in run("solve", "decay.pde", "--set", "rho=2", "--out", "out", "--no-plots").stdout
    t, y, slope = table(run("eval", "out", "y", "-rho*y", "--grid", "t=5")).T
    np.testing.assert_allclose([y, slope], [np.exp(-2 * t), -2 * np.exp(-2 * t)], atol=3e-4)
    run("eval", "out/solution.safetensors", "--at", "y.csv", "-o", "values.npz")
    np.testing.assert_allclose(np.load("values.npz")["y"], np.exp([-1, -2, -3, -4]), atol=3e-4)
    assert table(run("eval", "out", "rho")).tolist() == [[2]]
    assert "replace the points" in run("eval", "out", "--at", "y.csv", "-o", "y.csv", status=2).stderr


def test_plot_writes_a_folder_or_one_file():
    run("solve", "decay.pde", "--no-plots")
    for suffix in ("svg", "svg", "pdf", "pdf"):  # the second time, each must know its own files
        run("plot", "decay-results", "--format", suffix)
    run("plot", "decay-results", "-y'", "--out", "slope.pdf")
    assert b"<svg" in Path("decay-results/solution.svg").read_bytes()
    assert Path("slope.pdf").read_bytes().startswith(b"%PDF")


def test_check_shows_the_problem_and_what_is_missing():
    assert "Ready to solve" in run("check", "decay.pde", "--plot").stdout
    assert Path("decay-results/domain.png").read_bytes().startswith(b"\x89PNG")
    Path("open.pde").write_text("t in [0, 1]\ny'' = -y\ny(0) = 1\n")
    assert "error" in run("check", "open.pde", status=2).stderr


def test_emit():
    assert "rac" in run("emit", "decay.pde", "--to", "latex").stdout
    assert "import torch" in run("emit", "decay.pde", "--to", "torch").stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["solve", "absent.pde"], "absent.pde"),
        (["solve", "decay.pde", "--tol", "-1"], "tol"),
        (["solve", "decay.pde", "--set", "rho"], "NAME=VALUE"),
        (["solve", "decay.pde", "--set", "rho=1", "rho=2"], "twice"),
        (["solve", "decay.pde", "--set", "rhoo=1"], "rhoo"),
        (["solve", "decay.pde", "--device", "abacus"], "abacus"),
        (["solve", "decay.pde", "--out", "y.csv/results"], "cannot write"),
        (["eval", "y.csv"], "not a saved solution"),
        (["eval", "decay.pde"], "is a problem"),
        (["eval", "absent", "-o", "a.xlsx"], "format"),
    ],
)
def test_bad_input_gets_a_message_and_status_2_and_leaves_nothing(arguments, said):
    result = run(*arguments, status=2)
    assert said in result.stderr and not result.stdout
    assert not Path("decay-results").exists()


def test_brackets_in_a_message_survive():
    Path("units.pde").write_text("t in [0, 1]\ny' = 2y  # [m^2/s]\n")
    assert "[m^2/s]" in run("check", "units.pde", status=2).stderr


def test_a_users_files_are_never_replaced():
    Path("report.html").write_text("mine")
    assert "in the way" in run("solve", "decay.pde", "--out", ".", status=2).stderr
    assert Path("report.html").read_text() == "mine" and not Path("solution.safetensors").exists()


def test_a_failed_run_keeps_the_earlier_good_solution():
    run("solve", "decay.pde", "--no-plots")
    assert "Not converged" in run("solve", "decay.pde", "--tol=1e-20", "--max-time=0.3", "--no-plots", status=3).stdout
    assert spn.load("decay-results/previous.safetensors").converged
    assert not spn.load("decay-results/solution.safetensors").converged


def test_resume_tightens_a_solution_and_refuses_another_problem():
    assert "afresh" in run("solve", "decay.pde", "--resume", "--tol=1e-2", "--no-plots").stderr
    run("solve", "decay.pde", "--resume", "--tol=1e-9", "--no-plots")
    assert spn.load("decay-results/solution.safetensors").evaluate("y", t=1) == pytest.approx(np.exp(-1), rel=1e-8)
    assert "changed" in run("solve", "decay.pde", "--resume", "--set", "rho=3", status=2).stderr


def test_only_the_first_process_of_a_job_prints_and_writes():
    assert not run("solve", "decay.pde", env={"RANK": "1", "WORLD_SIZE": "1"}).output
    assert not Path("decay-results").exists()


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [(["check", "decay.pde"], "torch scipy pandas matplotlib rich"), (["solve", "fit.pde", "--no-plots"], "torch")],
)
def test_commands_import_only_what_they_need(arguments, absent):
    command = [sys.executable, "-X", "importtime", "-m", "symbolic_pinn", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "sympy" in imported and not imported & set(absent.split())


def test_a_count_that_could_be_a_value_is_pointed_out_and_a_folder_loads():
    run("solve", "decay.pde", "--no-plots")
    assert "write t=2.0" in run("eval", "decay-results", "--grid", "t=2").stderr
    assert not run("eval", "decay-results", "--grid", "t=11").stderr
    assert spn.load("decay-results").evaluate("y", t=1) == pytest.approx(np.exp(-1), abs=1e-3)


def test_check_and_the_summary_say_which_instant_is_zero():
    Path("y.csv").write_text("t,y\n10:00:00,1\n10:00:01,0.6\n10:00:02,0.36\n")
    assert "0 at 10:00:00" in run("check", "fit.pde").stdout
    assert "0 at 10:00:00" in run("solve", "fit.pde", "--no-plots").stdout


def test_predict_writes_beside_the_fit_and_never_over_it():
    Path("fit.pde").write_text("end = 2\n" + FIT.replace("2]", "end]"))
    run("solve", "fit.pde", "--no-plots")
    k = spn.load("fit-results").unknowns["k"]
    assert "would replace the fit" in run("predict", "fit-results", "-o", "fit-results", status=2).output
    for end, plots in ((6.0, "--no-plots"), (1.0, "--plots")):
        run("predict", "fit-results", "--set", f"end={end}", plots)
        _, value, stderr = table(run("eval", "fit-results/prediction", "y", "--grid", f"t={end}", "--stderr"))[0]
        assert (value, stderr) == pytest.approx(np.exp(-k.value * end) * np.array([1, end * k.stderr]), rel=1e-3)
