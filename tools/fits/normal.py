"""What the normal distribution's functions need, and erf and its relatives."""

from collections.abc import Iterator
from dataclasses import dataclass

from mpmath import mp
from scipy.special import ndtri_exp

from tools.fits.anchors import ANCHOR_ROWS, AnchorTable
from tools.fits.polynomials import fit_pieces, piece_terms, pieces
from tools.fits.precision import FLOAT32, Exact, Precision
from tools.fits.small_tables import SmallTable

NDTRI_TAIL = 2.0**-12  # rare enough that uniform input seldom pays for a logarithm
NDTRI_TAIL_START = 8.0  # the power of two below -log(NDTRI_TAIL)
NDTR_OFFSET = 2.0  # pieces of |x| + 2 widen with their distance from the complex zeros of ndtr
ERFINV_TAIL = 2.0**-8  # as far down as a small table reaches
ERFINV_TAIL_START = 4.0  # the power of two below -log(ERFINV_TAIL)
ERF_BOOST = 2.0**60
ERF_ANCHOR_BITS = 7  # anchors are the multiples of 2**-bits,
ERF_ANCHOR_LIMIT = 6  # up to where erf rounds to 1
ERFINV_ANCHOR_BITS = 6  # 1 - anchor is a float with this many bits of mantissa,
ERFINV_ANCHOR_LIMIT = 2.0**-12  # down to where uniform input seldom goes


@dataclass(frozen=True)
class LargeTables:
    """The sizes of ndtri's and ndtr's tables."""

    ndtri_piece_bits: int  # a binade has 2**bits pieces
    ndtr_piece_bits: int
    largest_minus_log: float  # of the least subnormal
    ndtr_limit: float  # ndtr(-limit) rounds to 0


def large_tables(precision: Precision) -> LargeTables:
    return precision.choose(LargeTables(4, 5, 103.3, 14.25), LargeTables(3, 3, 744.5, 38.75))


def ndtri_of_exp(log_p: Exact) -> Exact:
    """ndtri(exp(log_p)). Newton's method leaves no trace of SciPy's first guess."""
    x = mp.mpf(float(ndtri_exp(float(log_p))))
    for _ in range(2):
        p = mp.ncdf(x)
        x -= (mp.log(p) - log_p) * p / mp.npdf(x)
    return x


def ndtri_slope(q: Exact) -> Exact:
    return ndtri_of_exp(mp.log(q)) / (q - 0.5)


def ndtri_tail(w: Exact) -> Exact:
    return -ndtri_of_exp(-w)


def ndtr_exponent(key: Exact) -> Exact:
    """Halving puts every value below -1, so that adding 1 to a sum with c0 in it is exact."""
    a = key - NDTR_OFFSET
    return mp.log(mp.ncdf(-a) / 2) + a * a / 2


def erfc_exponent(a: Exact) -> Exact:
    return mp.log(mp.erfc(a)) + a * a


def normal_exponent(a: Exact) -> Exact:
    return erfc_exponent(a / mp.sqrt(2))


def log_ndtr_exponent(a: Exact) -> Exact:
    return mp.log(-mp.log1p(-mp.ncdf(-a))) + a * a / 2


def erfinv_slope(q: Exact) -> Exact:
    return ndtri_slope(q / 2) / mp.sqrt(8)


def erfinv_tail(w: Exact) -> Exact:
    return ndtri_tail(w + mp.ln2) / mp.sqrt(2)


def small_tables(precision: Precision) -> dict[str, SmallTable]:
    choose, bits = precision.choose, precision.choose(3, 2)
    normal_limit = choose(14.5, 38.75)  # gelu(-limit) rounds to -0
    tables = [
        SmallTable(
            *("ERF", "erf(a) ERF_BOOST.", precision, lambda a: mp.erf(a) * ERF_BOOST, "slope"),
            limit=4.0,
            piece_bits=4,
            terms=5,
        ),
        SmallTable(
            *("ERFC_EXPONENT", "log erfc(a) + a^2.", precision, erfc_exponent, "short value"),
            limit=choose(10.125, 27.25),
            piece_bits=bits,
            terms=choose(5, 13),
        ),
        SmallTable(
            *("NORMAL_EXPONENT", "log(2 ndtr(-a)) + a^2/2.", precision, normal_exponent),
            head="short value",
            limit=normal_limit,
            piece_bits=bits,
            terms=choose(5, 13),
        ),
        SmallTable(
            *("LOG_NDTR_EXPONENT", "log(-log ndtr(a)) + a^2/2.", precision, log_ndtr_exponent),
            head="short value",
            limit=normal_limit,
            piece_bits=bits,
            terms=choose(6, 18),
        ),
        SmallTable(
            *("ERFINV_BODY", "erfinv(1 - q) / (1 - q).", precision, erfinv_slope, "value"),
            start=ERFINV_TAIL,
            limit=1.0,
            piece_bits=bits - 1,
            terms=choose(6, 16),
        ),
        SmallTable(
            *("ERFINV_TAIL", "erfinv(1 - exp(-w)).", precision, erfinv_tail, "value"),
            start=ERFINV_TAIL_START,
            limit=ERFINV_TAIL_START / ERFINV_TAIL,
            piece_bits=bits - 1,
            terms=choose(6, 16),
        ),
    ]
    return {table.name: table for table in tables if precision is FLOAT32 or table.name != "ERF"}


def erfinv(x: Exact) -> Exact:
    return ndtri_of_exp(mp.log((1 + x) / 2)) / mp.sqrt(2) if x else x


def erf_slope(x: Exact) -> Exact:
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def anchor_tables() -> dict[str, AnchorTable]:
    """For float64 only."""

    def for_erf(x0: Exact, _: Exact, d: Exact) -> tuple[Exact, Exact]:
        return x0 * d, d * d

    def for_erfinv(_: Exact, y0: Exact, d: Exact) -> tuple[Exact, Exact]:
        return for_erf(y0, None, d / erf_slope(y0))

    evenly = [i / 2**ERF_ANCHOR_BITS for i in range((ERF_ANCHOR_LIMIT << ERF_ANCHOR_BITS) + 1)]
    from_one = [1 - q for q, _ in pieces(ERFINV_ANCHOR_LIMIT, 1, ERFINV_ANCHOR_BITS)]
    tables = [
        AnchorTable(
            *("ERF_ANCHORS", "erf and its slope.", mp.erf, lambda x, _: erf_slope(x)),
            *(for_erf, evenly, (5, 4, 2)),
        ),
        AnchorTable(
            *("ERFC_ANCHORS", "erfc and its slope.", mp.erfc, lambda x, _: -erf_slope(x)),
            *(for_erf, evenly, (6, 5, 3)),
        ),
        AnchorTable(
            *("ERFINV_ANCHORS", "erfinv and its slope.", erfinv, lambda _, y: 1 / erf_slope(y)),
            *(for_erfinv, from_one, (5, 4, 3)),
        ),
    ]
    return {table.name: table for table in tables}


def far_tail_series(terms: int) -> list[Exact]:
    """The logarithm of the asymptotic series 1 - 1/(2s) + 3/(2s)**2 - ..., term by term."""
    series = [mp.fac2(2 * n - 1) / mp.mpf(-2) ** n for n in range(terms)]
    logs = [mp.zero]
    for n in range(1, terms):
        logs.append(series[n] - mp.fsum(k * logs[k] * series[n - k] for k in range(1, n)) / n)
    return [mp.log(4 * mp.pi) / 2, *(-c for c in logs[1:])]


def ndtri_and_ndtr(precision: Precision) -> Iterator[str]:
    sizes = large_tables(precision)
    yield f"#define PIECE_TERMS {piece_terms(precision)}"
    yield "/* ndtri(q) / (q - 1/2) by q; then, from NDTRI_TAIL_ROW, -ndtri(q) by -log q. */"
    bits = sizes.ndtri_piece_bits
    body = fit_pieces(precision, ndtri_slope, NDTRI_TAIL, 0.5, bits)
    tail = fit_pieces(precision, ndtri_tail, NDTRI_TAIL_START, sizes.largest_minus_log, bits)
    yield f"#define NDTRI_PIECE_BITS {bits}"
    yield f"#define NDTRI_TAIL_ROW {len(body)}"
    yield precision.constant("NDTRI_TAIL", NDTRI_TAIL)
    yield precision.constant("NDTRI_TAIL_START", NDTRI_TAIL_START)
    yield from precision.array("NDTRI_PIECES", body + tail)

    yield "/* log(ndtr(-a) / 2) + a^2/2 by a + NDTR_OFFSET. */"
    bits, last = sizes.ndtr_piece_bits, NDTR_OFFSET + sizes.ndtr_limit
    yield f"#define NDTR_PIECE_BITS {bits}"
    yield precision.constant("NDTR_OFFSET", NDTR_OFFSET)
    yield precision.constant("NDTR_LIMIT", sizes.ndtr_limit)
    rows = fit_pieces(precision, ndtr_exponent, NDTR_OFFSET, last, bits)
    yield from precision.array("NDTR_PIECES", rows)


def declarations(precision: Precision) -> Iterator[str]:
    yield from ndtri_and_ndtr(precision)
    tables = small_tables(precision)
    for table in tables.values():
        yield from table.declarations()
    yield f"#define ANCHOR_ROWS {ANCHOR_ROWS}"
    if precision is FLOAT32:
        yield f"static const AnchorTable {', '.join(anchor_tables())}; /* unused */"
    else:
        yield "static const SmallTable ERF; /* unused */"
        for anchors in anchor_tables().values():
            yield from anchors.declarations()
    yield precision.constant("ERF_BOOST", ERF_BOOST)
    yield f"#define ERF_ANCHOR_BITS {ERF_ANCHOR_BITS}"
    yield f"#define ERFINV_ANCHOR_BITS {ERFINV_ANCHOR_BITS}"
    yield precision.constant("ERF_ANCHOR_LIMIT", ERF_ANCHOR_LIMIT)
    yield precision.constant("ERFINV_ANCHOR_LIMIT", ERFINV_ANCHOR_LIMIT)
    yield precision.constant("ERFINV_TAIL_START", tables["ERFINV_BODY"].edges[0] * 1.0001)
    yield "/* -log ndtr(-a) = s + log(s) / 2 + series(1 / s), where s = a^2/2 is large. */"
    yield from precision.series("FAR_TAIL", far_tail_series(precision.choose(4, 6)))
    for name, value in ("LN2", +mp.ln2), ("SQRT2", mp.sqrt(2)):
        yield precision.constant(f"{name}_NEAREST", value)
        yield precision.constant(f"{name}_ERROR", value - precision.round(value))
