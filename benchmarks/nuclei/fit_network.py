"""Fit the network of ``instrument nuclei``, and write its weights into the package. Needs PyTorch.

Every sixth field of the training part is left out, for choosing the thresholds in ``instrument/nuclei/outlining.py``.
"""

import numpy as np
import torch
from examples import STAINS, cores, examples
from scipy.special import expit
from torch import nn
from torch.nn import functional

from instrument.nuclei.network import DILATIONS, WEIGHTS, cues

WIDTH = 32
STEPS = 9000
BATCH = 8
CROP = 40


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = [19, *[WIDTH] * (len(DILATIONS) - 1), 8]
        self.layers = nn.ModuleList(
            nn.Conv2d(sizes[at], sizes[at + 1], 3, padding=step, dilation=step) for at, step in enumerate(DILATIONS)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(WIDTH) for _ in DILATIONS[1:])

    def forward(self, maps):
        for at, norm in enumerate(self.norms):
            active = norm(self.layers[at](maps)).relu()
            maps = maps + active if at else active
        return functional.pixel_shuffle(self.layers[-1](maps), 2)

    def arrays(self):
        """Return the weights as the package reads them, with each normalisation folded into its layer."""
        self.eval()
        fused = [*map(nn.utils.fuse_conv_bn_eval, self.layers, self.norms), self.layers[-1]]
        arrays = {}
        for at, layer in enumerate(fused):
            arrays[f"weights{at}"] = layer.weight.detach().permute(2, 3, 1, 0).contiguous().half().numpy()
            arrays[f"constants{at}"] = layer.bias.detach().half().numpy()
        return arrays


def uneven(rgb, random):
    """Stain one side of a tile more deeply, and bluer, as dense epithelium is beside stroma."""
    y, x = np.indices(rgb.shape[:2]) - random.uniform(30, 98, (2, 1, 1))
    angle = random.uniform(0, 2 * np.pi)
    side = expit((x * np.cos(angle) + y * np.sin(angle)) / random.uniform(0.5, 6))[..., None]
    density = -np.log10((rgb + 1.0) / 256)
    tissue = np.clip(density.mean(axis=2, keepdims=True) / 0.1 - 0.7, 0, 1)
    density += side * (random.uniform(-0.2, 0.4) * density + random.uniform(0, 0.45) * tissue * STAINS[0])
    return np.clip(256 * 10**-density - 1, 0, 255).astype(np.uint8)


def prepared(random):
    for field, rgb, nuclei in examples(11, seed=1):
        if field % 6:
            if random.random() < 0.3:
                rgb = uneven(rgb, random)
            turns = random.integers(4)
            nuclei = np.rot90(nuclei, turns)
            cover = np.array([nuclei > 0, cores(nuclei)], np.float32)
            cover = (cover[:, ::2, ::2] + cover[:, ::2, 1::2] + cover[:, 1::2, ::2] + cover[:, 1::2, 1::2]) / 4
            yield torch.tensor(cues(np.rot90(rgb, turns).copy())).bfloat16(), torch.tensor(cover).bfloat16()


def batch_of(data, random):
    inputs = []
    targets = []
    for at in random.integers(0, len(data), BATCH):
        y, x = random.integers(0, 64 - CROP + 1, 2)
        inputs.append(data[at][0][y : y + CROP, x : x + CROP])
        targets.append(data[at][1][:, 2 * y : 2 * (y + CROP), 2 * x : 2 * (x + CROP)])
    return torch.stack(inputs).permute(0, 3, 1, 2), torch.stack(targets).float()


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    data = list(prepared(random))
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.006, total_steps=STEPS, pct_start=0.1)
    losses = []
    for step in range(1, STEPS + 1):
        inputs, targets = batch_of(data, random)
        with torch.autocast("cpu", torch.bfloat16):
            scores = network(inputs)
        loss = functional.binary_cross_entropy_with_logits(scores.float(), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    with WEIGHTS.open("wb") as stream:
        np.savez(stream, **network.arrays())


if __name__ == "__main__":
    main()
