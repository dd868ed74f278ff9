"""What the logarithm, the exponential, sin, cos, tanh and the logistic activations need."""

import math
from collections.abc import Iterator
from itertools import pairwise

from mpmath import mp

from tools.fits.polynomials import fit_series
from tools.fits.precision import Exact, Precision, to_fraction_bits
from tools.fits.small_tables import SmallTable

TURN_LEADING_ZEROS = 64  # let the window of bits start before the point, for angles from 1 up
SHORT_POWER_BITS = 8
GELU_CUBIC = "0.044715"


def huge_angle(precision: Precision) -> float:
    return precision.choose(2.0**18, 2.0**36)


def nearly_linear(precision: Precision) -> float:
    """Below this, x is within half an ULP of asinh(x) and atanh(x)."""
    return precision.choose(2.0**-12, 2.0**-27)


def expm1_moderate(precision: Precision) -> float:
    return math.floor((precision.digits - SHORT_POWER_BITS) * math.log(2))


def tanh_table(precision: Precision) -> SmallTable:
    limit, piece_bits, terms = precision.choose((9.25, 3, 6), (19.25, 2, 16))
    return SmallTable(
        *("TANH", "tanh(a).", precision, mp.tanh, "slope", limit, piece_bits, terms),
        flat_key=precision.choose(0.0, 4.0),  # float64's wide pieces would stray far from a slope
    )


def log_edges() -> list[float]:
    """Eighths of a binade, with 1 in the middle of one, so that its inverse is 1."""
    return [*(n / 32 for n in range(23, 32, 2)), *(n / 16 for n in range(17, 24, 2))]


def log_remainder(square: Exact) -> Exact:
    s = mp.sqrt(square)
    return 2 * mp.atanh(s) / s - 2


def exp_remainder(r: Exact) -> Exact:
    return mp.expm1(r) - r


def logarithm(precision: Precision) -> Iterator[str]:
    # Two thirds of the digits leave room to multiply by any exponent exactly.
    ln2_high = to_fraction_bits(mp.ln2, precision.digits * 2 // 3)
    yield precision.constant("LN2_HIGH", ln2_high)
    yield precision.constant("LN2_LOW", mp.ln2 - ln2_high)
    yield "/* log((1 + s) / (1 - s)) = 2 s + s^3 series(s^2), for ratios within sqrt(2) of 1. */"
    span = mp.zero, (3 - mp.sqrt(8)) ** 2
    yield from precision.series("LOG", fit_series(log_remainder, 1, precision.choose(3, 7), *span))

    yield "/* For mantissas from LOG_START to twice that, in eight runs of as many floats. */"
    edges = log_edges()
    inverses = [to_fraction_bits(2 / mp.mpf(low + high), 4) for low, high in pairwise(edges)]
    logs = [-mp.log(inverse) for inverse in inverses]
    highs = [to_fraction_bits(log, precision.digits * 2 // 3) for log in logs]
    # log 4 is written with the very parts of log 2 that the kernel uses, so that they can cancel.
    lows = [
        a - b + 2 * precision.round(mp.ln2 - ln2_high) for a, b in zip(logs, highs, strict=True)
    ]
    yield precision.constant("LOG_START", edges[0])
    yield from precision.array("LOG_INVERSES", [inverses])
    yield from precision.array("LOGS_HIGH", [[high + 2 * ln2_high for high in highs]])
    yield from precision.array("LOGS_LOW", [lows])
    yield "/* log(1 + r) = r + r^2 series(r), where 1 + r is a mantissa times its inverse. */"
    ends = [inverses[i] * edges[i + side] - 1 for i in range(8) for side in (0, 1)]
    terms = precision.choose(5, 11)
    relative = fit_series(lambda r: mp.log1p(r) / r - 1, 1, terms, min(ends), max(ends))
    yield from precision.series("LOG1P", relative)
    yield precision.constant("LOG_LEAST", 4 * precision.choose(2.0**-126, 2.0**-1022))
    yield precision.constant("NEARLY_LINEAR", nearly_linear(precision))


def exponential(precision: Precision) -> Iterator[str]:
    yield "/* exp(r) = 1 + r + r^2 series(r), for |r| up to log(2)/2. */"
    span = -mp.ln2 / 2, mp.ln2 / 2
    yield from precision.series("EXP", fit_series(exp_remainder, 2, precision.choose(5, 11), *span))

    yield "/* The same for |r| up to log(2)/16. */"
    span, terms = (-mp.ln2 / 16, mp.ln2 / 16), precision.choose(3, 6)
    yield from precision.series("SHORT_EXP", fit_series(exp_remainder, 2, terms, *span))
    yield "/* 2^(i/8). */"
    powers = [2 ** (mp.mpf(i) / 8) for i in range(8)]
    yield from precision.array("POWERS", [powers])
    yield from precision.array("POWER_ERRORS", [[p / precision.round(p) - 1 for p in powers]])
    short = to_fraction_bits(mp.ln2, precision.short_bits)
    yield precision.constant("LN2_SHORT", short)
    yield precision.constant("LN2_REST", mp.ln2 - short)
    yield precision.constant("EXP_UNDERFLOW", precision.choose(-105, -746))
    yield precision.constant("EXP_OVERFLOW", precision.choose(89, 710))


def exponential_less_one(precision: Precision) -> Iterator[str]:
    powers = [2 ** (mp.mpf(i) / 8) for i in range(8)]
    shorts = [to_fraction_bits(power, SHORT_POWER_BITS) for power in powers]
    errors = [mp.log(power / short) for power, short in zip(powers, shorts, strict=True)]
    yield from precision.array("SHORT_POWERS", [shorts])
    yield from precision.array("SHORT_POWER_ERRORS", [errors])
    yield precision.constant("EXPM1_MODERATE", expm1_moderate(precision))
    yield "/* expm1(r) = r + r^2 series(r), with a small relative error. */"
    span = min(errors) - mp.ln2 / 16, max(errors) + mp.ln2 / 16
    fit = fit_series(lambda r: exp_remainder(r) / r, 1, precision.choose(4, 7), *span)
    yield from precision.series("EXPM1", fit)


def trigonometry(precision: Precision) -> Iterator[str]:
    step = rest = mp.pi / 8
    for part in "HIGH", "MIDDLE", "LOW":
        yield precision.constant(f"STEP_{part}", rest)
        rest -= precision.round(rest)
    yield precision.constant("STEPS_PER_RADIAN", 1 / step)
    yield precision.constant("HUGE_ANGLE", huge_angle(precision))
    yield "/* sin(i pi / 8). */"
    yield from precision.high_and_low("SINES", [mp.sinpi(mp.mpf(i) / 8) for i in range(12)])

    # Past half a step, since the nearest step to a large angle is found only roughly.
    span = mp.zero, (precision.choose(0.55, 0.501) * step) ** 2
    yield "/* sin(r) = r + r^3 series(r^2), and cos(r) = 1 + r^2 series(r^2). */"
    sine = fit_series(lambda s: mp.sinc(mp.sqrt(s)) - 1, 1, precision.choose(2, 4), *span)
    cosine = fit_series(lambda s: mp.cos(mp.sqrt(s)) - 1, 1, precision.choose(3, 5), *span)
    yield from precision.series("SINE", sine)
    yield from precision.series("COSINE", cosine)


def turns_per_radian() -> Iterator[str]:
    """Enough bits of 1 / (2 pi) for a window of four words at the exponent of infinity."""
    words = (TURN_LEADING_ZEROS + 1024 - 52) // 64 + 4
    with mp.workprec(64 * (words + 1)):
        digits = int(mp.ldexp(1 / (2 * mp.pi), 64 * words - TURN_LEADING_ZEROS))
    text = f"{digits:0{16 * words}x}"
    yield f"#define TURN_LEADING_ZEROS {TURN_LEADING_ZEROS}"
    yield "static const uint64_t TURNS_PER_RADIAN[] = {"
    for line in range(0, len(text), 64):
        yield "  " + " ".join(f"0x{text[i : i + 16]}," for i in range(line, line + 64, 16))
    yield "};"


def activations(precision: Precision) -> Iterator[str]:
    yield from tanh_table(precision).declarations()
    yield "/* Where each rounds to -0. */"
    yield precision.constant("SILU_UNDERFLOW", precision.choose(-110, -753))
    yield precision.constant("GELU_TANH_UNDERFLOW", precision.choose(-11, -22))
    yield "/* gelu_tanh(x) = x sigmoid(linear x + cubic x^3). */"
    linear = mp.sqrt(8 / mp.pi)
    cubic = linear * mp.mpf(GELU_CUBIC)
    short = to_fraction_bits(linear, precision.digits - 8)  # so subtracting the slope is exact
    yield precision.constant("GELU_LINEAR_HIGH", short)
    yield precision.constant("GELU_LINEAR_LOW", linear - short)
    yield precision.constant("GELU_CUBIC_HIGH", cubic)
    yield precision.constant("GELU_CUBIC_LOW", cubic - precision.round(cubic))


def declarations(precision: Precision) -> Iterator[str]:
    for part in logarithm, exponential, exponential_less_one, trigonometry, activations:
        yield from part(precision)
