"""Learn the rod's kappa in a Lightning module, from minibatches of readings. It needs `pip install lightning`.

usage: python with_lightning.py [STEPS]
"""

import sys
from pathlib import Path

import lightning
import torch

import symbolic_pinn as spn


class Rod(lightning.LightningModule):
    """The problem is a child module, so its unknowns are trained, moved and checkpointed with the network."""

    def __init__(self) -> None:
        super().__init__()
        self.problem = spn.compile_file(Path(__file__).parents[1] / "rod.pde")
        self.net = self.problem.network(hidden=[20, 20])

    def training_step(self, rows: torch.Tensor) -> torch.Tensor:
        batch = self.problem.sample(interior=128, boundary=32) | {"data 1": rows}
        return self.problem.loss(self.net, {"data": 10, "boundary": 10, "initial": 10}, batch)

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(self.problem.sample()["data 1"], batch_size=50, shuffle=True)

    def configure_optimizers(self) -> dict:
        optimizer = torch.optim.Adam(self.parameters(), lr=1e-2)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def main(steps: int = 2000) -> float:
    torch.manual_seed(0)
    rod = Rod()
    lightning.Trainer(max_steps=steps, devices=1, barebones=True).fit(rod)
    print(f"kappa {(kappa := rod.problem.unknowns['kappa'].value):.4f}")
    return kappa


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
