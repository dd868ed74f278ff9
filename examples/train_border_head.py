"""Train a small head to tighten rough boxes from their border features, as BorderDet does.

The scenes are made from the two photographs that scikit-learn ships: the flower of one is cut
out and pasted on crops of the other, so the true boxes are known. Needs torch, scikit-learn,
pillow and matplotlib.

    python examples/train_border_head.py [--steps 150] [--picture border_points.png]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from sklearn.datasets import load_sample_image
from torch import Tensor, nn

import tilewise as tw
from tilewise.torch import BorderAlign

SIZE = 96  # pixels on a side of a scene
STRIDE = 2  # pixels to a cell of the feature map
CHANNELS = 8  # for each border
POOL_SIZE = 10
JITTER = 7.0  # the most, in pixels, by which a rough box is off
SIDE_COLOURS = {"top": "red", "left": "lime", "bottom": "deepskyblue", "right": "magenta"}


class Scenes:
    """Makes scenes, each with one flower, its true box and some rough ones."""

    def __init__(self) -> None:
        self.scenery = self.photograph("china.jpg")[:, ::2, ::2]
        flower = self.photograph("flower.jpg")[:, 80:365, 165:450]
        petals = flower[0] > flower[1] + 0.05
        self.cutout = torch.cat([flower, petals[None]])

    @staticmethod
    def photograph(name: str) -> Tensor:
        return torch.tensor(load_sample_image(name)).permute(2, 0, 1) / 255

    def scene(self) -> tuple[Tensor, Tensor]:
        top, left = (int(torch.randint(n - SIZE, ())) for n in self.scenery.shape[1:])
        image = self.scenery[:, top : top + SIZE, left : left + SIZE].clone()
        height, width = torch.randint(32, 60, (2,)).tolist()
        y, x = (int(torch.randint(10, SIZE - n - 10, ())) for n in (height, width))
        flower = nn.functional.interpolate(self.cutout[None], (height, width), mode="area")[0]
        image[:, y : y + height, x : x + width].lerp_(flower[:3], flower[3])
        return image, torch.tensor([x, y, x + width - 1.0, y + height - 1.0])

    def batch(self, count: int, boxes_each: int) -> tuple[Tensor, Tensor, Tensor]:
        images, boxes = zip(*(self.scene() for _ in range(count)), strict=True)
        true = torch.stack(boxes)[:, None].expand(-1, boxes_each, -1)
        return torch.stack(images), true, true + JITTER * (2 * torch.rand(true.shape) - 1)


class BorderHead(nn.Module):
    """Moves each side of a box by what it finds along the four borders."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 5, stride=STRIDE, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 4 * CHANNELS, 3, padding=2, dilation=2),
            nn.ReLU(),
        )
        self.align = BorderAlign(POOL_SIZE)
        self.shift = nn.Conv2d(CHANNELS, 4, (1, 4))

    def forward(self, images: Tensor, boxes: Tensor) -> Tensor:
        pooled = self.align(self.features(images - 0.5), boxes / STRIDE)  # [N, C, K, 4]
        shift: Tensor = self.shift(pooled)[..., 0].transpose(1, 2)
        return boxes + JITTER * shift


def train(head: BorderHead, scenes: Scenes, steps: int) -> list[float]:
    optimiser = torch.optim.Adam(head.parameters(), lr=0.01)
    losses = []
    for step in range(steps):
        images, true, rough = scenes.batch(4, 32)
        loss = (head(images, rough) - true).abs().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
        if step % 25 == 0 or step == steps - 1:
            print(f"step {step:4}  loss {losses[-1]:.2f} pixels")
    return losses


def winning_points(box: Tensor, argmax: Tensor) -> Tensor:
    """Return (x, y) of each channel's winning sample on each border, as [C, 4, 2]."""
    x1, y1, x2, y2 = box.tolist()
    starts = torch.tensor([[x1, y1], [x1, y1], [x2, y2], [x2, y2]])
    ends = torch.tensor([[x2, y1], [x1, y2], [x1, y2], [x2, y1]])
    return starts.lerp(ends, argmax[..., None] / POOL_SIZE)


@torch.no_grad()
def draw(head: BorderHead, scenes: Scenes, losses: list[float], path: Path) -> None:
    images, _, rough = scenes.batch(5, 1)
    refined = head(images, rough)
    features = head.features(images - 0.5)
    pooled, argmax = tw.border_align(features, rough / STRIDE, POOL_SIZE, return_argmax=True)

    figure = Figure(figsize=(10, 7.2), layout="constrained")
    *panels, curve = figure.subplots(2, 3).flat
    for n, panel in enumerate(panels):
        panel.imshow(images[n].permute(1, 2, 0).clamp(0, 1))
        panel.set_axis_off()
        for box, colour, style in ((rough[n, 0], "white", "--"), (refined[n, 0], "yellow", "-")):
            x1, y1, x2, y2 = box.tolist()
            outline = Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=colour, ls=style, lw=2)
            panel.add_patch(outline)
        points = winning_points(rough[n, 0], argmax[n, :, 0])
        areas = 150 * pooled[n, :, 0] / pooled[n].max()
        for side, colour in enumerate(SIDE_COLOURS.values()):
            x, y = points[:, side].T
            panel.scatter(x, y, areas[:, side], colour, edgecolors="black", zorder=3)
    curve.plot(np.arange(len(losses)), losses)
    curve.set(xlabel="step", ylabel="mean error of a side, in pixels", ylim=0)
    legend = [
        Line2D([], [], color="white", ls="--", label="rough box"),
        Line2D([], [], color="yellow", label="refined box"),
        *(Line2D([], [], color=c, marker="o", ls="", label=s) for s, c in SIDE_COLOURS.items()),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=6, facecolor="grey")
    figure.suptitle("Each channel's winning point on each border; its area shows the maximum")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a BorderAlign head on photographs.")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--picture", type=Path, default=Path("border_points.png"))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    head, scenes = BorderHead(), Scenes()
    losses = train(head, scenes, arguments.steps)
    draw(head, scenes, losses, arguments.picture)
    print(f"saved {arguments.picture}")


if __name__ == "__main__":
    main()
