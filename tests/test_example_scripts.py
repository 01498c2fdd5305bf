import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_an_own_loop_learns_kappa():
    assert runpy.run_path(EXAMPLES / "own_loop.py")["main"](steps=500) == pytest.approx(0.1, abs=0.015)


def test_the_equation_carries_sin_sin_beyond_its_samples(tmp_path):
    errors = runpy.run_path(EXAMPLES / "sin_sin.py")["main"](steps=150, picture=tmp_path / "errors.png")
    assert max(errors["data alone", "sampled"], errors["data and equation", "sampled"]) < 0.05
    assert errors["data and equation", "larger"] < 0.6 * errors["data alone", "larger"]
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "steps", "within"),
    [
        ("adaptive_points", 200, 0.5),
        ("causal_weights", 200, 0.3),
        ("gradient_balancing", 200, 0.3),
        ("deep_ritz", 25, 0.03),
        ("deeponet", 200, 0.15),
        ("fno", 100, 0.05),
    ],
)
def test_a_way_of_training_lowers_the_true_error(name, steps, within):
    assert runpy.run_path(EXAMPLES / "training" / f"{name}.py")["main"](steps) < within


@pytest.mark.filterwarnings("ignore")
def test_a_lightning_module_learns_kappa():
    main = runpy.run_path(EXAMPLES / "training" / "with_lightning.py")["main"]
    assert main(steps=250) == pytest.approx(0.1, abs=0.015)
