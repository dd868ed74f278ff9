"""Convolution from its definition, in NumPy. Arrays have their channels first."""

import itertools
from typing import NamedTuple

import numpy as np

import tilewise as tw


class Layer(NamedTuple):
    images: int
    groups: int
    inputs: int  # of each group
    outputs: int
    size: tuple
    kernel: tuple
    stride: tuple
    padding: tuple
    dilation: tuple
    output_padding: tuple | None = None  # it is transposed if it has one

    @property
    def transposed(self):
        return self.output_padding is not None

    @property
    def function(self):
        return tw.conv_transpose if self.transposed else tw.conv

    @property
    def options(self):
        names = ["stride", "padding", "dilation", "groups"] + ["output_padding"] * self.transposed
        return {name: getattr(self, name) for name in names}

    @property
    def new_size(self):
        axes = list(zip(*self[4:9], strict=True))
        if self.transposed:
            sizes = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes]
            return tuple(map(sum, zip(sizes, self.output_padding, strict=True)))
        return tuple((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes)

    def operands(self, rng, dtype=np.float32):
        first, second = self[2:4] if self.transposed else self[3:1:-1]
        shapes = [
            (self.images, self.groups * self.inputs, *self.size),
            (self.groups * first, second, *self.kernel),
            (self.groups * self.outputs,),
        ]
        return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def layer(channels, size, kernel, stride=1, padding=0, dilation=1, output_padding=None, images=2):
    """`channels` is (groups, inputs, outputs). One number stands for every axis."""
    options = kernel, stride, padding, dilation, output_padding
    each = [(value,) * len(size) if isinstance(value, int) else value for value in options]
    return Layer(images, *channels, size, *each)


def random_layer(rng):
    while True:
        rank = int(rng.choice([1, 2, 2, 3]))
        groups, inputs, outputs = (int(rng.integers(1, rng.choice([2, 6, 40]))) for _ in range(3))
        if rng.random() < 0.2:
            groups, inputs, outputs = int(rng.integers(1, 90)), 1, 1
        bounds = [(1, [0, 300, 24, 8][rank]), (1, rng.choice([2, 4, 7]))]
        bounds += [(1, rng.choice([2, 3, 6])), (0, rng.choice([1, 3, 9])), (1, rng.choice([2, 7]))]
        axes = [tuple(rng.integers(*bound, rank).tolist()) for bound in bounds]
        found = Layer(int(rng.integers(1, 4)), groups, inputs, outputs, *axes)
        if rng.random() < 0.3:
            extra = rng.integers(np.maximum(found.stride, found.dilation))
            found = found._replace(output_padding=tuple(extra.tolist()))
        work = np.prod([*found[:4], *found.new_size, *found.kernel], dtype=float)
        if min(found.new_size) > 0 and work < 2e6:
            return found


def reads(layer, axis):
    """For each list of taps, the outputs that sum it, and the places that those read in x."""
    _, k, s, p, d = (values[axis] for values in layer[4:9])
    found = {}
    for i in range(layer.new_size[axis]):
        places = {t: i * s + t * d - p for t in range(k)}
        if layer.transposed:
            places = {t: (i + p - t * d) // s for t in range(k)[::-1] if (i + p - t * d) % s == 0}
        found.setdefault(tuple(places), {})[i] = list(places.values())
    return found.items()


def convolved(layer, x, weight, bias, product):
    """`product(patches, matrix, bias)` for each group, in the documented order of the terms."""
    images, groups, inputs, outputs = layer[:4]
    rank = len(layer.size)
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    weight = np.moveaxis(weight, (1, 2) if layer.transposed else (2, 1), (-2, -1))
    x = np.moveaxis(x, 1, -1)
    x = np.pad(x, [(0, 0), *[(0, 1)] * rank, (0, 0)])  # every place outside reads this last zero
    result = None
    for axes in itertools.product(*(reads(layer, axis) for axis in range(rank))):
        patches, matrix = x, weight
        for axis in reversed(range(rank)):
            taps, places = axes[axis][0], np.array([*axes[axis][1].values()], np.int64)
            places[(places < 0) | (places >= layer.size[axis])] = -1
            patches = patches.take(places, 1 + axis)
            matrix = matrix.take(np.array(taps, np.int64), 1 + axis)
        patches = patches.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), -1)
        pixels, depth = patches.shape[: 1 + rank], matrix[0, ..., 0].size
        parts = [
            product(
                patches[..., g * inputs : (g + 1) * inputs].reshape(*pixels, depth),
                matrix[g].reshape(depth, outputs),
                None if bias is None else bias[g * outputs : (g + 1) * outputs],
            )
            for g in range(groups)
        ]
        if result is None:
            result = np.empty((images, *layer.new_size, groups * outputs), parts[0].dtype)
        result[np.ix_(range(images), *(list(axis[1]) for axis in axes))] = np.concatenate(parts, -1)
    return np.moveaxis(result, -1, 1)


def by_matmul(layer, x, weight, bias=None, activation=None):
    return convolved(
        layer, x, weight, bias, lambda a, b, c: tw.matmul(a, b, bias=c, activation=activation)
    )


def by_scattering(layer, x, weight):
    """A second definition, a tap at a time, that shares nothing with the first or `matmul`."""
    groups, rank = layer.groups, len(layer.size)
    x = x.reshape(layer.images, groups, layer.inputs, *layer.size)
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    result = np.zeros((layer.images, groups, layer.outputs, *layer.new_size), x.dtype)
    few, many = (layer.size, layer.new_size)[:: 1 if layer.transposed else -1]
    for tap in np.ndindex(layer.kernel):
        places = [
            np.arange(few[i]) * layer.stride[i] + tap[i] * layer.dilation[i] - layer.padding[i]
            for i in range(rank)
        ]
        kept = [np.flatnonzero((at >= 0) & (at < n)) for at, n in zip(places, many, strict=True)]
        spread = (..., *np.ix_(*(at[i] for at, i in zip(places, kept, strict=True))))
        dense, matrices = (..., *np.ix_(*kept)), weight[(..., *tap)]
        if layer.transposed:
            result[spread] += np.einsum("ngc...,gco->ngo...", x[dense], matrices)
        else:
            result[dense] += np.einsum("ngc...,goc->ngo...", x[spread], matrices)
    return result.reshape(layer.images, -1, *layer.new_size)
