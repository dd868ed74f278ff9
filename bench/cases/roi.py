"""RoIAlign on a detector's workload, beside torchvision, ONNX Runtime and `grid_sample`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import tilewise as tw
from bench.case import ALL, BOTH, SERIAL, Call, Case, Group, Work, at_least
from bench.support import onnx_operator

Array = NDArray[Any]
Layout = Literal["NCHW", "NHWC"]

CHANNELS, HEIGHT, WIDTH = 256, 100, 168
SCALE = 1 / 8  # of an 800x1344 image
AXES = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1)}


def scene(count: int, images: int = 1, rotated: bool = False) -> tuple[Array, Array]:
    """NCHW features, and boxes inside them of 4 to 40 cells a side."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((images, CHANNELS, HEIGHT, WIDTH), np.float32)
    sizes = rng.uniform(4, 40, (count, 2)) / SCALE
    reach = np.hypot(*sizes.T)[:, None] / 2 if rotated else sizes / 2
    centres = rng.uniform(reach + 1 / SCALE, np.array([WIDTH - 1, HEIGHT - 1]) / SCALE - reach)
    columns = [centres - sizes / 2, centres + sizes / 2]
    if rotated:
        columns = [centres, sizes, rng.uniform(-np.pi / 2, np.pi / 2, count)]
    indices = np.arange(count) * images // count
    return features, np.column_stack([indices, *columns]).astype(np.float32)


def sample_points(rois: Array, bins: int, ratio: int) -> Array:
    """Every sample of aligned boxes, in cells, as [K, row, column, (x, y)]."""
    boxes = rois[:, 1:, None, None].astype(np.float64)
    centres, sizes = boxes[:, :2], boxes[:, 2:4]
    if rois.shape[1] == 5:
        centres, sizes = (centres + sizes) / 2, sizes - centres
    counts = [ratio or int(np.ceil(side * SCALE / bins)) for side in sizes[0].flat]
    across, down = ((np.arange(bins * n) + 0.5) / (bins * n) - 0.5 for n in counts)
    points = sizes[:, 0] * across + 1j * sizes[:, 1] * down[:, None]
    if rois.shape[1] == 6:
        points = points * np.exp(-1j * boxes[:, 4])
    points = (points + centres[:, 0] + 1j * centres[:, 1]) * SCALE
    return np.stack([points.real, points.imag], -1) - 0.5


def is_right(output: Array, features: Array, rois: Array, ratio: int) -> bool:
    """Checks some of an NCHW result against SciPy's bilinear interpolation."""
    from scipy.ndimage import map_coordinates

    bins = output.shape[2]
    for k in range(0, len(rois), 1 + len(rois) // 50):
        x, y = np.moveaxis(sample_points(rois[k : k + 1], bins, ratio)[0], -1, 0)
        for channel in range(k % 15, CHANNELS, 15):
            plane = features[int(rois[k, 0]), channel]
            samples = map_coordinates(plane, [y, x], order=1, mode="nearest")
            means = samples.reshape(bins, len(x) // bins, bins, -1).mean((1, 3))
            if not np.allclose(output[k, channel], means, atol=2e-4):
                return False
    return True


def onnx_roi_align(
    features: Array, rois: Array, bins: int, scale: float, ratio: int, aligned: bool
) -> Callable[[], Array]:
    inputs = {"x": features, "rois": rois[:, 1:].copy(), "images": rois[:, 0].astype(np.int64)}
    return onnx_operator(
        "RoiAlign",
        inputs,
        opset=16,
        output_height=bins,
        output_width=bins,
        spatial_scale=scale,
        sampling_ratio=ratio,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


def by_torchvision(features: Any, rois: Array, bins: int, ratio: int) -> Callable[[], Any]:
    import torch
    from torchvision.ops import roi_align

    return partial(
        roi_align, torch.as_tensor(features), torch.tensor(rois), bins, SCALE, ratio, True
    )


def by_grid_sample(features: Any, rois: Array, bins: int, ratio: int) -> Callable[[], Any]:
    """For one image. The grid is made beforehand, and the result is left as a strided view."""
    import torch
    from torch.nn.functional import avg_pool2d, grid_sample

    points = 2 * sample_points(rois, bins, ratio) / [WIDTH - 1, HEIGHT - 1] - 1
    grid, maps = torch.tensor(points).float().flatten(0, 1)[None], torch.as_tensor(features)

    def call() -> Any:
        means: Any = avg_pool2d(grid_sample(maps, grid, align_corners=True), ratio)
        return means[0].unflatten(1, (-1, bins)).transpose(0, 1)

    return call


def forward(
    layout: Layout,
    count: int = 1000,
    bins: int = 7,
    ratio: int = 2,
    images: int = 1,
    rotated: bool = False,
) -> Work:
    features, rois = scene(count, images, rotated)
    arranged = np.ascontiguousarray(features.transpose(AXES[layout]))
    function: Callable[..., Any] = tw.roi_align_rotated if rotated else tw.roi_align
    ours = partial(function, arranged, rois, bins, SCALE, ratio, True, layout=layout)
    # The peers get contiguous NCHW whatever our layout, since they would convert to it.
    peers: dict[str, Callable[[], Call]] = {
        "torchvision": partial(by_torchvision, features, rois, bins, ratio),
        "onnxruntime": partial(onnx_roi_align, features, rois, bins, SCALE, ratio, True),
    }
    if rotated:
        peers = {"torch": partial(by_grid_sample, features, rois, bins, ratio)}
    return Work(
        ours=ours,
        check=lambda y: is_right(y.transpose(np.argsort(AXES[layout])), features, rois, ratio),
        peers=peers,
        yardsticks={"copy": lambda: ours().copy},
    )


def training_step(count: int = 1000, rotated: bool = False) -> Work:
    import torch

    from tilewise.torch import roi_align, roi_align_rotated

    features, rois = scene(count, rotated=rotated)
    leaf = torch.from_numpy(features).requires_grad_()
    grad = torch.rand(count, CHANNELS, 7, 7, generator=torch.Generator().manual_seed(0))

    def step(operator: Callable[[], Any]) -> tuple[Array, Array]:
        output = operator()
        return output.detach().numpy(), torch.autograd.grad(output, leaf, grad)[0].numpy()

    def check(results: tuple[Array, Array]) -> bool:
        output, gradient = results
        # The operator is linear, and backward is its transpose.
        left, right = (
            (output * grad.numpy()).sum(dtype=float),
            (features * gradient).sum(dtype=float),
        )
        return is_right(output, features, rois, 2) and bool(np.isclose(left, right, atol=0.1))

    ours: Callable[..., Any] = roi_align_rotated if rotated else roi_align
    name, peer = ("torch", by_grid_sample) if rotated else ("torchvision", by_torchvision)
    return Work(
        ours=partial(step, partial(ours, leaf, torch.from_numpy(rois), 7, SCALE, 2, True)),
        check=check,
        peers={name: lambda: partial(step, peer(leaf, rois, 7, 2))},
    )


def small_call() -> Work:
    features, rois = scene(1)
    few = features[:, :4].copy()
    return Work(
        ours=partial(tw.roi_align, few, rois, 2, SCALE, 2, True),
        check=lambda y: np.array_equal(y, tw.roi_align(features, rois, 2, SCALE, 2, True)[:, :4]),
        peers={
            "torchvision": partial(by_torchvision, few, rois, 2, 2),
            "onnxruntime": partial(onnx_roi_align, few, rois, 2, SCALE, 2, True),
        },
    )


USUAL = Group("RoIAlign, 1,000 boxes")
OTHERS = Group("RoIAlign, other shapes", floor=2)
ROTATED = Group("RoIAlign, rotated")
TARGETS: dict[Layout, int] = {"NHWC": 15, "NCHW": 10}
SHAPES: dict[str, dict[str, Any]] = {
    "10 boxes": {"count": 10},
    "14x14 bins": {"count": 200, "bins": 14},
    "adaptive": {"count": 200, "ratio": 0},
    "batch of 8": {"count": 512, "images": 8},
}

CASES = [
    *(
        Case(
            f"roi_align {layout} 1000 boxes",
            partial(forward, layout),
            USUAL,
            goals=[at_least(times)],
            tracked=True,
        )
        for layout, times in TARGETS.items()
    ),
    *(
        Case(
            f"roi_align {layout} 1000 boxes, shared",
            partial(forward, layout),
            USUAL,
            goals=[at_least(1.7, of=SERIAL)],
            threads=ALL,
        )
        for layout in TARGETS
    ),
    Case("forward and backward NCHW", training_step, USUAL, goals=[at_least(12)], threads=BOTH),
    *(
        Case(
            f"roi_align {layout} {name}",
            partial(forward, layout, **changes),
            OTHERS,
            tracked=name in ("10 boxes", "adaptive"),
        )
        for layout in TARGETS
        for name, changes in SHAPES.items()
    ),
    *(
        Case(
            f"roi_align_rotated {layout} 1000 boxes",
            partial(forward, layout, rotated=True),
            ROTATED,
            goals=[at_least(10)],
            tracked=True,
        )
        for layout in TARGETS
    ),
    Case("rotated forward and backward NCHW", partial(training_step, rotated=True), ROTATED),
    Case("roi_align NCHW one box C=4", small_call, Group("RoIAlign, a small call"), tracked=True),
]
