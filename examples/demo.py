"""Find look-alike regions of a photograph with all five kernels, beside NumPy and SciPy.

A filter bank turns the photograph into a feature map, and the map's values along each box's
borders describe that box. The descriptions are made Gaussian by rank, and compared by distance
in hyperbolic space. Each step is checked against the NumPy or SciPy way, and both are timed.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import special
from sklearn.datasets import load_sample_image

import tilewise as tw

Array = NDArray[Any]

FILTER_SIDE = 7
STRIDE = 2
BOXES = 10_000
POOL_SIZE = 10
QUERIES = 400


def timed(call: Callable[[], Array]) -> tuple[Array, float]:
    """The result, and the best of a few times in milliseconds."""
    time.sleep(0.2)  # until the last library's idle threads stop spinning
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.4:  # the first calls pay for fresh pages
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, 1e3 * min(times)


def step(
    kernel: str, ours: Callable[[], Array], peer: str, theirs: Callable[[], Array], atol: float = 0
) -> Array:
    """Run one step both ways, print its row, and stop the program if the two disagree."""
    result, our_time = timed(ours)
    expected, their_time = timed(theirs)
    close = tw.isclose(result, expected, rtol=1e-5, atol=atol)
    print(
        f"{kernel:<13}{our_time:8.2f} ms   {peer:<20}{their_time:8.2f} ms"
        f"{their_time / our_time:8.1f}x   {np.count_nonzero(close):,} of {close.size:,}"
    )
    if not close.all():
        sys.exit(f"{kernel} disagrees with {peer}")
    return result


def gabor_filters() -> Array:
    """One filter a row: 8 directions, 4 wavelengths and 2 phases, on all three colours."""
    y, x = np.indices((FILTER_SIDE, FILTER_SIDE)) - FILTER_SIDE // 2
    window = np.exp(-(x**2 + y**2) / 8)
    filters = np.array(
        [
            window * wave(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength)
            for angle in np.arange(8) * np.pi / 8
            for wavelength in (3, 4, 6, 9)
            for wave in (np.sin, np.cos)
        ]
    ).reshape(-1, FILTER_SIDE**2)
    filters -= filters.mean(axis=1, keepdims=True)
    return np.tile(filters / window.sum(), 3).astype(np.float32)


def feature_map(photograph: Array) -> Array:
    """The filters' responses, as [1, height, width, filters]."""
    pixels = photograph.astype(np.float32) / 255
    windows = sliding_window_view(pixels, (FILTER_SIDE, FILTER_SIDE), (0, 1))[::STRIDE, ::STRIDE]
    patches, filters = windows.reshape(-1, 3 * FILTER_SIDE**2), gabor_filters()
    responses = step(
        "sgemm",
        partial(tw.sgemm, 1.0, filters, patches, trans_b=True),
        "numpy.matmul",
        lambda: (patches @ filters.T).T,
        atol=1e-5,
    )
    return responses.T.reshape(1, *windows.shape[:2], -1)


def random_boxes(height: int, width: int) -> Array:
    """[1, BOXES, 4], as x1, y1, x2, y2, all inside the map."""
    rng = np.random.default_rng(0)
    sides = rng.uniform(4, 16, (BOXES, 2))
    corners = rng.uniform(1, np.array([width, height]) - 2 - sides)
    return np.hstack([corners, corners + sides]).astype(np.float32)[None]


def border_align_in_numpy(features: Array, boxes: Array) -> Array:
    """BorderAlign in NHWC, for one image and boxes that lie inside it."""
    x1, y1, x2, y2 = boxes[0].T
    dx, dy = (x2 - x1) / POOL_SIZE, (y2 - y1) / POOL_SIZE
    walks = [(x1, y1, dx, 0), (x1, y1, 0, dy), (x2, y2, -dx, 0), (x2, y2, 0, -dy)]
    borders = []
    for cells, (x, y, step_x, step_y) in zip(np.split(features[0], 4, -1), walks, strict=True):
        samples = []
        for _ in range(POOL_SIZE + 1):
            row, column = y.astype(int), x.astype(int)
            down, right = (y % 1)[:, None], (x % 1)[:, None]
            upper = cells[row, column] * (1 - right) + cells[row, column + 1] * right
            lower = cells[row + 1, column] * (1 - right) + cells[row + 1, column + 1] * right
            samples.append(upper * (1 - down) + lower * down)
            x, y = x + step_x, y + step_y
        borders.append(np.max(samples, axis=0))
    return np.stack(borders, axis=1)[None]


def describe_boxes(features: Array, boxes: Array) -> Array:
    """A row for each box, in which every column is standard normal."""
    borders = step(
        "border_align",
        lambda: tw.border_align(features, boxes, POOL_SIZE, layout="NHWC"),
        "numpy indexing",
        partial(border_align_in_numpy, features, boxes),
        atol=1e-6,
    )
    ranks = borders.reshape(BOXES, -1).argsort(axis=0).argsort(axis=0)
    p = ((ranks + 0.5) / BOXES).astype(np.float32)
    return step("ndtri", partial(tw.ndtri, p), "scipy.special.ndtri", partial(special.ndtri, p))


def hyperbolic_distances(points: Array) -> Array:
    """From each of the first QUERIES points to every point, once lifted onto the hyperboloid."""
    heights = np.sqrt(1 + (points**2).sum(axis=1))
    products = np.outer(heights[:QUERIES], heights) - tw.matmul(points[:QUERIES], points.T)
    cosh = np.maximum(products, 1)
    return step("acosh", partial(tw.acosh, cosh), "numpy.arccosh", partial(np.arccosh, cosh))


def main() -> None:
    photograph = load_sample_image("china.jpg")
    height, width, _ = photograph.shape
    print(f"tilewise {tw.__version__}, target {tw.target()}, threads {tw.get_num_threads()}")
    print(f"scikit-learn's china.jpg, {width} x {height}, with {BOXES:,} boxes\n")
    print(f"{'kernel':<13}{'time':>11}   {'beside':<20}{'time':>11}{'speed':>9}   values agreeing")

    features = feature_map(photograph)
    boxes = random_boxes(*features.shape[1:3])
    distances = hyperbolic_distances(describe_boxes(features, boxes))
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1, keepdims=True)
    alike = step(
        "isclose",
        partial(tw.isclose, distances, nearest, rtol=0.1),
        "numpy.isclose",
        lambda: np.isclose(distances, nearest, rtol=0.1),
    )

    query = nearest.argmin()
    pair = np.rint(boxes[0, [query, distances[query].argmin()]] * STRIDE) + FILTER_SIDE // 2
    print(f"\nA box has {alike.sum() / QUERIES:.1f} look-alikes within 10% of its nearest one.")
    print("The most alike pair, in pixels: {} and {}".format(*pair.astype(int).tolist()))


if __name__ == "__main__":
    main()
