"""Writes the limits that `python -m tilewise --check` holds `portable` to, from the tests' oracles.

Run `PYTHONPATH=.:tests python -m released.limits`, where long double is wider than double.
"""

import numpy as np

from border import oracle as border
from conv import oracle as conv
from roi import oracle as roi
from rows import oracle as rows
from tilewise._check.bounds import LIMITS, samples
from tilewise._check.inputs import FLOAT32, FLOATS
from tools import oracle as elementwise

GRADIENT_ROUNDINGS = 32  # the manual gives gradients no bound; a cell here sums only a few terms


def exact_and_bound(name, arguments):
    """The bounds are those of the manual, in roundoffs of the type that the work is done in."""
    first = rows.wide(arguments[0])
    length = first.shape[-1] if first.ndim else 0
    depth = -(-length // 32) + 4
    match name, *arguments:
        case ("matmul", a, b) | ("sgemm", 1.0, a, b):
            a, b = (rows.wide(x.astype(FLOAT32) if name == "sgemm" else x) for x in (a, b))
            return a @ b, 2 * (len(b) + 2) * (abs(a) @ abs(b))
        case "conv" | "conv_transpose", _, weight:
            weight, extra = rows.wide(weight), None if name == "conv" else 0
            channels = 1, first.shape[1], weight.shape[name != "conv"]
            layer = conv.layer(channels, first.shape[2:], 3, 1, 0, 1, extra, len(first))
            sizes = conv.by_scattering(layer, abs(first), abs(weight))
            return conv.by_scattering(layer, first, weight), 2 * (9 * layer.inputs + 2) * sizes
        case "softmax", x:
            y = np.exp(rows.log_softmax(x))
            return y, (first.max(-1, keepdims=True) - first + depth + np.log(length) + 8) * y
        case "log_softmax", x:
            y = rows.log_softmax(x)
            return y, 3 * abs(y) + depth + np.log(length) + 8
        case "var", x, _:
            y = rows.variance(x)
            return y, (2 * depth + 8) * y
        case "norm", *_:
            y = np.sqrt((first * first).sum(-1))
            return y, (depth / 2 + 2) * y
        case "logsumexp", x, _:
            y = rows.logsumexp(x)
            return y, abs(y) + depth + 3 * np.log(length) + 4
        case "layer_norm", x:
            y = rows.standardised(x, 1e-5)
            return y, (depth + 8) * (abs(y) + 1)
        case "group_norm", x, groups:
            y = rows.standardised(x.reshape(len(x), groups, -1), 1e-5).reshape(x.shape)
            return y, (depth + 8) * (abs(y) + 1)
        case "rms_norm", x:
            y = rows.standardised(x, 1e-6, centred=False)
            return y, (depth + 8) * abs(y)
        case "attention", *_:
            return rows.attention(*arguments)[::2]
        case "border_samples", *_:
            return border.samples(*arguments), 2 * 4 * abs(first).max()
        case "border_align", *_:
            return border.samples(*arguments).max(-1), 2 * 4 * abs(first).max()
        case "roi_align" | "roi_align_rotated", _, _, _, _, ratio, _:
            return roi.pool(*arguments), 2 * (4 * ratio + 4) * abs(first).max()
        case _, gradient, *others:
            spread = border.backward if name == "border_align_backward" else roi.spread
            return spread(*arguments), GRADIENT_ROUNDINGS * spread(abs(gradient), *others).max()


def inward(limit, dtype, direction):
    """The first value of `dtype` from `limit` on, towards the infinity `direction`."""
    near = limit.astype(np.float64).astype(dtype)
    is_short = rows.wide(near) < limit if direction > 0 else rows.wide(near) > limit
    return np.where(is_short, np.nextafter(near, dtype.type(direction)), near).astype(np.float64)


@np.errstate(all="ignore")
def limits(name, arguments, dtype):
    if name in elementwise.BOUNDS or name == "pow":
        if name == "pow":
            exact, ulps = elementwise.exact_power(*arguments), 1
        else:
            exact, ulps = elementwise.exact(name, *arguments), elementwise.BOUNDS[name][dtype.name]
        is_finite, ulp = np.isfinite(exact.near), rows.wide(exact.ulp)
        middle = exact.near + np.where(is_finite, exact.rest * ulp, 0)
        allowed = np.where(is_finite, ulps * ulp, 0)
    else:
        dtype = FLOAT32 if name == "sgemm" else dtype
        middle, bound = exact_and_bound(name, arguments)
        middle, allowed = middle.astype(rows.WIDE), bound * rows.roundoff(rows.work_dtype(dtype))
        if dtype.itemsize == 2:  # which is rounded once more
            ends = middle - allowed, middle + allowed
            return np.array(ends, np.float64).astype(dtype).astype(np.float64)
    return inward(middle - allowed, dtype, np.inf), inward(middle + allowed, dtype, -np.inf)


if __name__ == "__main__":
    assert np.finfo(rows.WIDE).nmant > 52
    np.savez_compressed(
        LIMITS,
        **{
            f"{name} {dtype}": limits(name, arguments, dtype)
            for dtype in FLOATS
            for name, arguments in samples(dtype).items()
        },
    )
