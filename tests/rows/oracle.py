"""The row functions and attention from their definitions, in long double."""

import math

import ml_dtypes
import numpy as np

WIDE = np.longdouble


def wide(x):
    return np.asarray(x).astype(np.float64).astype(WIDE)


def work_dtype(dtype):
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def roundoff(dtype):
    return float(ml_dtypes.finfo(dtype).eps) / 2


def assert_within(actual, exact, bound):
    """`bound` is in roundoffs of the work. A 16-bit result is then rounded once more."""
    allowed = bound * roundoff(work_dtype(actual.dtype))
    if actual.itemsize == 2:
        spacing = float(ml_dtypes.finfo(actual.dtype).smallest_subnormal)
        allowed = allowed + np.maximum(roundoff(actual.dtype) * (abs(exact) + allowed), spacing / 2)
    assert actual.shape == exact.shape
    excess = abs(wide(actual) - exact) - allowed
    assert np.all(excess <= 0), f"{np.max(excess)} too far at {np.argmax(excess)}"


def depth(length):
    """The most additions between an element and its row's sum."""
    return min(math.ceil(length / 32), 32) + 4 + math.ceil(math.log2(math.ceil(length / 1024)))


def ordered_sum(x):
    """Along the last axis, in the order that docs/how-it-works.md states."""
    length, blocks = x.shape[-1], 1
    while 1024 * blocks < length:
        blocks *= 2
    padded = np.zeros((*x.shape[:-1], 1024 * blocks), work_dtype(x.dtype))
    padded[..., :length] = x
    links = padded.reshape(*x.shape[:-1], blocks, 32, 32)
    sums = np.zeros_like(links[..., 0, :])
    for link in range(32):
        sums = sums + links[..., link, :]
    for half in (16, 8, 4, 2, 1):
        sums = sums[..., :half] + sums[..., half:]
    sums = sums[..., 0]
    while sums.shape[-1] > 1:
        sums = sums[..., ::2] + sums[..., 1::2]
    return sums[..., 0]


def log_softmax(x):
    shifted = wide(x) - wide(x).max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def logsumexp(x):
    largest = wide(x).max(-1)
    return largest + np.log(np.exp(wide(x) - largest[..., None]).sum(-1))


def variance(x, ddof=0):
    x = wide(x)
    return (x - x[..., :1]).var(-1, ddof=ddof)


def standardised(x, eps, centred=True):
    x = wide(x)
    if centred:
        x = x - x[..., :1]
        x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def attention(q, k, v, mask=None, causal=False, scale=None):
    """The result, each query's log of its sum, and the bound of docs/rows.md."""
    q, k, v = wide(q), wide(k), wide(v)
    if q.ndim > 2 and q.shape[-3] > 1:
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], -3) if x.ndim > 2 else x for x in (k, v))
    scale = 1 / np.sqrt(WIDE(q.shape[-1])) if scale is None else scale
    scores, sizes = scale * q @ k.mT, abs(scale * q) @ abs(k).mT
    if mask is not None:
        added = np.where(mask, 0, -np.inf) if mask.dtype == bool else wide(mask)
        scores, sizes = scores + added, sizes + abs(added)
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    seen = scores > -np.inf
    largest = np.where(seen.any(-1), scores.max(-1, initial=-np.inf), 0)[..., None]
    weights = np.exp(scores - largest)
    total = np.maximum(weights.sum(-1, keepdims=True), 1)
    size = np.where(seen, sizes, 0).max(-1, keepdims=True, initial=0)
    keys = k.shape[-2]
    roundings = 2 * (q.shape[-1] + 5) * size + min(keys, 128) + keys / 128 + 64
    bound = roundings * (weights / total @ abs(v))
    return weights / total @ v, (largest + np.log(total))[..., 0], bound


def layouts(x):
    """The same values, laid out in other ways."""
    yield np.asfortranarray(x)
    yield np.flip(np.flip(x).copy())
    yield np.repeat(x, 2, -1)[..., ::2]
    if x.ndim > 1:
        yield x.mT.copy().mT
        yield np.repeat(x, 2, -2)[..., ::2, :]
    if x.ndim > 2:
        yield x.swapaxes(-2, -3).copy().swapaxes(-2, -3)
    if x.dtype != ml_dtypes.bfloat16:
        yield x.astype(x.dtype.newbyteorder())
