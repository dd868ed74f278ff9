"""BorderAlign on BorderDet's workload, beside PyTorch's `grid_sample` and `amax`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Work, at_least, at_most, figure_at_most
from bench.support import peak_memory

Array = NDArray[Any]
Layout = Literal["NCHW", "NHWC"]
Size = tuple[int, int]

POOL_SIZE = 10
PYRAMID = [(100, 168), (50, 84), (25, 42), (13, 21), (7, 11)]  # of an 800x1344 image
SCRATCH = "scratch / input"
TENTH = "a tenth of the size"


def scene(size: Size, channels: int, scattered: int = 0) -> tuple[Array, Array]:
    """NCHW features after a ReLU, and a box around each cell or else some large scattered ones."""
    rng = np.random.default_rng(0)
    features = np.maximum(rng.standard_normal((1, 4 * channels, *size), np.float32), 0)
    last = np.array(size[::-1]) - 1
    if scattered:
        centres = rng.uniform(0, last, (scattered, 2))
        reach = rng.uniform(10, 40, (2, scattered, 2))
    else:
        centres = np.indices(size, float).reshape(2, -1).T[:, ::-1]
        reach = rng.uniform(0, 8, (2, len(centres), 2))
    corners = np.clip([centres - reach[0], centres + reach[1]], 0, last)
    return features, np.concatenate(corners, axis=1)[None].astype(np.float32)


def sample_grid(boxes: Array, size: Sequence[int]) -> Array:
    """Every sample of one image in `grid_sample`'s coordinates, as [side, K, P + 1, (x, y)]."""
    corners = boxes[0, :, None].astype(np.float64)
    starts = corners[..., [[0, 1], [0, 1], [2, 3], [2, 3]]]
    ends = corners[..., [[2, 1], [0, 3], [0, 3], [2, 1]]]
    points = starts + (ends - starts) * np.linspace(0, 1, POOL_SIZE + 1)[:, None, None]
    grid: Array = 2 * points.transpose(2, 0, 1, 3) / (np.array(size[::-1]) - 1) - 1
    return np.ascontiguousarray(grid, np.float32)


def by_grid_sample(features: Any, grid: Any) -> Any:
    """The peer, at its best: the grid is made beforehand, and sides are a batch, which threads."""
    import torch

    sides = features[0].unflatten(0, (4, -1))
    samples = torch.nn.functional.grid_sample(sides, grid, align_corners=True)
    return samples.amax(-1).permute(1, 2, 0)[None]


def is_right(output: Array, features: Array, boxes: Array) -> bool:
    """Checks some boxes of an NCHW result against SciPy's bilinear interpolation."""
    from scipy.ndimage import map_coordinates

    chosen = slice(None, None, 1 + boxes.shape[1] // 50)
    size, channels = features.shape[2:], output.shape[1]
    points = (sample_grid(boxes[:, chosen], size)[..., ::-1] + 1) / 2 * (np.array(size) - 1)
    for side, channel in np.ndindex(4, channels):
        plane = features[0, side * channels + channel]
        samples = map_coordinates(plane, points[side].T, order=1, mode="nearest")
        if not np.allclose(output[0, channel, chosen, side], samples.max(0), atol=2e-3):
            return False
    return True


def forward(layout: Layout, sizes: list[Size], channels: int, scattered: int = 0) -> Work:
    scenes = [scene(size, channels, scattered) for size in sizes]
    axes = (0, 1, 2, 3) if layout == "NCHW" else (0, 2, 3, 1)
    maps = [np.ascontiguousarray(features.transpose(axes)) for features, _ in scenes]

    def ours() -> list[Array]:
        pairs = zip(maps, scenes, strict=True)
        return [tw.border_align(x, boxes, POOL_SIZE, layout=layout) for x, (_, boxes) in pairs]

    def check(outputs: list[Array]) -> bool:
        pairs = zip(outputs, scenes, strict=True)
        return all(is_right(y.transpose(np.argsort(axes)), *given) for y, given in pairs)

    def with_torch() -> Call:
        import torch

        # It gets contiguous NCHW whatever our layout: it is no faster on channels-last.
        calls = [(torch.tensor(x), torch.tensor(sample_grid(b, x.shape[2:]))) for x, b in scenes]
        return lambda: [by_grid_sample(*arguments) for arguments in calls]

    def scratch() -> float:
        results = sum(output.nbytes for output in ours())
        return max(peak_memory(ours) - results, 0) / sum(x.nbytes for x in maps)

    return Work(
        ours=ours,
        check=check,
        peers={"torch": with_torch},
        yardsticks={"copy": lambda: lambda: [x.copy() for x in maps]},
        figures={SCRATCH: scratch},
    )


def training_step(size: Size, channels: int) -> Work:
    import torch

    from tilewise.torch import border_align

    features, boxes = scene(size, channels)
    leaf = torch.from_numpy(features).requires_grad_()
    grad = torch.rand(1, channels, boxes.shape[1], 4, generator=torch.Generator().manual_seed(0))

    def step(operator: Any, *arguments: Any) -> tuple[Array, Array]:
        output = operator(leaf, *arguments)
        return output.detach().numpy(), torch.autograd.grad(output, leaf, grad)[0].numpy()

    def check(results: tuple[Array, Array]) -> bool:
        output, gradient = results
        # With the winners fixed the operator is linear, and backward is its transpose.
        products = [
            (output * grad.numpy()).sum(dtype=float),
            (features * gradient).sum(dtype=float),
        ]
        return is_right(output, features, boxes) and bool(
            np.isclose(products[0], products[1], rtol=1e-6)
        )

    ours = partial(step, border_align, torch.from_numpy(boxes), POOL_SIZE)
    results_and_argmax = features.nbytes + 2 * grad.nbytes
    return Work(
        ours=ours,
        check=check,
        peers={
            "torch": lambda: partial(step, by_grid_sample, torch.tensor(sample_grid(boxes, size)))
        },
        yardsticks={"copy": lambda: features.copy},
        figures={SCRATCH: lambda: max(peak_memory(ours) - results_and_argmax, 0) / features.nbytes},
    )


def backward(size: Size, channels: int) -> Work:
    features, boxes = scene(size, channels)
    output, argmax = tw.border_align(features, boxes, POOL_SIZE, return_argmax=True)
    return Work(
        ours=partial(tw.border_align_backward, output, boxes, argmax, features.shape, POOL_SIZE),
        check=lambda grad: np.isclose((features * grad).sum(), (output * output).sum(), rtol=1e-4),
        yardsticks={"copy": lambda: features.copy},
    )


def tiny_maps() -> Work:
    """The time goes in starting each image."""
    features, boxes = scene((6, 6), 4)
    maps = np.repeat(features.transpose(0, 2, 3, 1), 2000, axis=0)
    pairs = np.repeat(boxes[:, :2], len(maps), axis=0)
    return Work(
        ours=partial(tw.border_align, maps, pairs, POOL_SIZE, layout="NHWC"),
        check=lambda y: is_right(y[-1:].transpose(0, 3, 1, 2), features, pairs[-1:]),
    )


def growth(layout: Layout, is_backward: bool, anywhere: bool) -> Work:
    """Ten times the cells and boxes, which are local or else have their corners `anywhere`."""
    axes = (0, 1, 2, 3) if layout == "NCHW" else (0, 2, 3, 1)

    def prepare(size: Size) -> tuple[Call, Callable[[Array], bool]]:
        features, boxes = scene(size, 32)
        if anywhere:
            corners = np.random.default_rng(0).random((boxes.shape[1], 2, 2), np.float32)
            boxes = (np.sort(corners, axis=1) * (np.array(size[::-1], "f4") - 1)).reshape(1, -1, 4)
        x = np.ascontiguousarray(features.transpose(axes))
        pool = partial(tw.border_align, x, boxes, POOL_SIZE, layout=layout)
        if not is_backward:
            return pool, lambda y: is_right(y.transpose(np.argsort(axes)), features, boxes)
        y, argmax = pool(return_argmax=True)
        return (
            partial(tw.border_align_backward, y, boxes, argmax, x.shape, POOL_SIZE, layout=layout),
            lambda grad: bool(np.isclose((x * grad).sum(), (y * y).sum(), rtol=1e-4)),
        )

    ours, check = prepare((316, 531))
    return Work(ours=ours, check=check, yardsticks={TENTH: lambda: prepare(PYRAMID[0])[0]})


DENSE = Group("BorderAlign, a box for each cell")
SCATTERED = Group("BorderAlign, 100 large boxes")
GROWTH = Group("BorderAlign, ten times the size")
LEAN = figure_at_most(1 / 3, of=SCRATCH)
TARGETS: dict[Layout, int] = {"NHWC": 45, "NCHW": 30}

CASES = [
    *(
        Case(
            f"border_align {layout} 100x168 C=256",
            partial(forward, layout, PYRAMID[:1], 256),
            DENSE,
            goals=[at_least(times), LEAN],
            threads=BOTH,
        )
        for layout, times in TARGETS.items()
    ),
    Case(
        "forward and backward NCHW 50x84 C=256",
        partial(training_step, PYRAMID[1], 256),
        DENSE,
        goals=[at_least(35), LEAN],
        threads=BOTH,
    ),
    *(
        Case(
            f"border_align {layout} pyramid C=128",
            partial(forward, layout, PYRAMID, 128),
            DENSE,
            threads=BOTH,
        )
        for layout in TARGETS
    ),
    *(
        Case(
            f"border_align {layout} 50x84 C=128",
            partial(forward, layout, PYRAMID[1:2], 128),
            DENSE,
            tracked=True,
        )
        for layout in TARGETS
    ),
    Case("backward NCHW 50x84 C=128", partial(backward, PYRAMID[1], 128), DENSE, tracked=True),
    Case(
        "border_align NHWC 2000 tiny maps", tiny_maps, Group("BorderAlign, tiny maps"), tracked=True
    ),
    *(
        Case(
            f"border_align {layout} 100 large boxes",
            partial(forward, layout, PYRAMID[:1], 256, 100),
            SCATTERED,
            goals=[at_least(3)],
            threads=BOTH,
            tracked=True,
        )
        for layout in TARGETS
    ),
    *(
        Case(
            f"{name} {layout} 316x531 C=32, {'map-sized' if anywhere else 'local'} boxes",
            partial(growth, layout, name == "backward", anywhere),
            GROWTH,
            goals=[at_most(bound if anywhere else 12, of=TENTH)],
        )
        for name, bound in (("border_align", 19), ("backward", 15))
        for anywhere in (False, True)
        for layout in TARGETS
    ),
]
