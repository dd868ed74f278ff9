"""The elementary functions, the activations, and erf's family."""

from typing import Any

from tilewise._elementwise import _apply, _elementwise


@_elementwise
def exp(x: Any, /, out: Any = None) -> Any:
    """Compute the exponential.

    The error is at most 1 ULP.

    Examples
    --------
    >>> tw.exp([0.0, 1.0])
    array([1.        , 2.71828183])
    """
    return _apply(exp, (x,), out)


@_elementwise
def expm1(x: Any, /, out: Any = None) -> Any:
    """Compute `exp(x) - 1`, without losing accuracy near 0.

    The error is at most 1 ULP.

    Examples
    --------
    >>> tw.expm1([1e-20])
    array([1.e-20])
    """
    return _apply(expm1, (x,), out)


@_elementwise
def log(x: Any, /, out: Any = None) -> Any:
    """Compute the natural logarithm.

    The result is -inf at 0, and NaN below 0. The error is at most 1 ULP.

    Examples
    --------
    >>> tw.log([1.0, 2.0, 0.0])
    array([0.        , 0.69314718,       -inf])
    """
    return _apply(log, (x,), out)


@_elementwise
def log2(x: Any, /, out: Any = None) -> Any:
    """Compute the logarithm to base 2.

    The result is -inf at 0, NaN below 0, and exact at a power of two. The error is at most 1 ULP.

    Examples
    --------
    >>> tw.log2([0.125, 1.0, 1024.0])
    array([-3.,  0., 10.])
    """
    return _apply(log2, (x,), out)


@_elementwise
def pow(x: Any, y: Any, /, out: Any = None) -> Any:
    """Raise `x` to the power `y`.

    The error is at most 1 ULP, and the powers 2, 0.5 and -1 are correctly rounded. The special
    values are those of C. For example, `pow(1, y)` and `pow(x, 0)` are 1 even for NaN, and a
    negative `x` gives NaN unless `y` is a whole number.

    Parameters
    ----------
    x, y : array_like
        Real numbers, which broadcast and promote as in NumPy 2. So a Python number is first
        rounded to the other operand's float.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`
        or `y`.

    Returns
    -------
    ndarray or scalar
        The result for each pair. Integers become float64. Labelled, masked and lazy arrays give
        their own kind.

    Raises
    ------
    TypeError
        If an operand is not real or has a unit, or if `out` has the wrong dtype.
    ValueError
        If the shapes do not broadcast, or `out` has the wrong shape.

    Examples
    --------
    >>> tw.pow([[4.0], [-2.0]], [0.5, 3.0])
    array([[ 2., 64.],
           [nan, -8.]])
    """
    return _apply(pow, (x, y), out)


@_elementwise
def log1p(x: Any, /, out: Any = None) -> Any:
    """Compute `log(1 + x)`, without losing accuracy near 0.

    The result is -inf at -1, and NaN below -1. The error is at most 1 ULP.

    Examples
    --------
    >>> tw.log1p([1e-20])
    array([1.e-20])
    """
    return _apply(log1p, (x,), out)


@_elementwise
def tanh(x: Any, /, out: Any = None) -> Any:
    """Compute the hyperbolic tangent.

    The error is at most 1 ULP.

    Examples
    --------
    >>> tw.tanh([0.0, 1.0])
    array([0.        , 0.76159416])
    """
    return _apply(tanh, (x,), out)


@_elementwise
def asinh(x: Any, /, out: Any = None) -> Any:
    """Compute the inverse hyperbolic sine.

    The error is at most 1 ULP.

    Examples
    --------
    >>> tw.asinh([0.0, 1.0])
    array([0.        , 0.88137359])
    """
    return _apply(asinh, (x,), out)


@_elementwise
def atanh(x: Any, /, out: Any = None) -> Any:
    """Compute the inverse hyperbolic tangent.

    The result is infinite at -1 and 1, and NaN beyond them. The error is at most 1 ULP.

    Examples
    --------
    >>> tw.atanh([0.5, 1.0])
    array([0.54930614,        inf])
    """
    return _apply(atanh, (x,), out)


@_elementwise
def sin(x: Any, /, out: Any = None) -> Any:
    """Compute the sine of an angle in radians.

    Arguments beyond 2**18 in float32, or 2**36 in float64, are slower but just as accurate. The
    error is at most 1 ULP.

    Examples
    --------
    >>> tw.sin([0.0, np.pi / 6])
    array([0. , 0.5])
    """
    return _apply(sin, (x,), out)


@_elementwise
def cos(x: Any, /, out: Any = None) -> Any:
    """Compute the cosine of an angle in radians.

    Arguments beyond 2**18 in float32, or 2**36 in float64, are slower but just as accurate. The
    error is at most 1 ULP.

    Examples
    --------
    >>> tw.cos([0.0, np.pi / 3])
    array([1. , 0.5])
    """
    return _apply(cos, (x,), out)


@_elementwise
def sigmoid(x: Any, /, out: Any = None) -> Any:
    """Compute the logistic function, `1 / (1 + exp(-x))`, which SciPy calls `expit`.

    The error is at most 1 ULP, or 2 in float64.

    Examples
    --------
    >>> tw.sigmoid([0.0, 2.0])
    array([0.5       , 0.88079708])
    """
    return _apply(sigmoid, (x,), out)


@_elementwise
def gelu(x: Any, /, out: Any = None) -> Any:
    """Compute the Gaussian error linear unit, `x * ndtr(x)`.

    At -inf the result is the limit, -0, where PyTorch gives NaN. The error is at most 2 ULP, or 4
    in float64.

    Examples
    --------
    >>> tw.gelu([-1.0, 1.0])
    array([-0.15865525,  0.84134475])
    """
    return _apply(gelu, (x,), out)


@_elementwise
def gelu_tanh(x: Any, /, out: Any = None) -> Any:
    """Compute the tanh approximation of `gelu`.

    It is `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`. At -inf the result is the
    limit, -0, where PyTorch gives NaN. The error is at most 2 ULP, or 4 in float64.

    Examples
    --------
    >>> tw.gelu_tanh([-1.0, 1.0])
    array([-0.15880801,  0.84119199])
    """
    return _apply(gelu_tanh, (x,), out)


@_elementwise
def softplus(x: Any, /, out: Any = None) -> Any:
    """Compute `log(1 + exp(x))`, without overflow, and accurately far below 0.

    The error is at most 1 ULP.

    Examples
    --------
    >>> tw.softplus([-100.0, 0.0, 1000.0])
    array([3.72007598e-44, 6.93147181e-01, 1.00000000e+03])
    """
    return _apply(softplus, (x,), out)


@_elementwise
def silu(x: Any, /, out: Any = None) -> Any:
    """Compute the sigmoid linear unit, `x * sigmoid(x)`.

    At -inf the result is the limit, -0, where PyTorch gives NaN. The error is at most 2 ULP, or 4
    in float64.

    Examples
    --------
    >>> tw.silu([-1.0, 1.0])
    array([-0.26894142,  0.73105858])
    """
    return _apply(silu, (x,), out)


@_elementwise
def erf(x: Any, /, out: Any = None) -> Any:
    """Compute the error function.

    The error is at most 1 ULP, or 2 in float64.

    Examples
    --------
    >>> tw.erf([0.0, 1.0])
    array([0.        , 0.84270079])
    """
    return _apply(erf, (x,), out)


@_elementwise
def erfc(x: Any, /, out: Any = None) -> Any:
    """Compute `1 - erf(x)`, without losing accuracy for large `x`.

    The error is at most 1 ULP, or 2 in float64.

    Examples
    --------
    >>> tw.erfc([10.0])
    array([2.08848758e-45])
    """
    return _apply(erfc, (x,), out)


@_elementwise
def erfinv(x: Any, /, out: Any = None) -> Any:
    """Compute the inverse of `erf`.

    The result is infinite at -1 and 1, and NaN beyond them. The error is at most 1 ULP, or 2 in
    float64.

    Examples
    --------
    >>> tw.erfinv([0.5, 1.0])
    array([0.47693628,        inf])
    """
    return _apply(erfinv, (x,), out)


@_elementwise
def erfcinv(x: Any, /, out: Any = None) -> Any:
    """Compute the inverse of `erfc`.

    The result is infinite at 0 and 2, and NaN outside [0, 2]. The error is at most 1 ULP, or 2 in
    float64.

    Examples
    --------
    >>> tw.erfcinv([0.5, 1.0])
    array([0.47693628, 0.        ])
    """
    return _apply(erfcinv, (x,), out)


@_elementwise
def log_ndtr(x: Any, /, out: Any = None) -> Any:
    """Compute `log(ndtr(x))`, without losing accuracy in either tail.

    It stays finite long after `ndtr` has rounded to 0. The error is at most 1 ULP, or 2 in float64.

    Examples
    --------
    >>> tw.log_ndtr([-40.0])
    array([-804.60844201])
    """
    return _apply(log_ndtr, (x,), out)


@_elementwise
def ndtri_exp(x: Any, /, out: Any = None) -> Any:
    """Compute `ndtri(exp(x))`, the inverse of `log_ndtr`.

    The result is inf at 0, and NaN above 0. The error is at most 1 ULP, or 2 in float64.

    Examples
    --------
    >>> tw.ndtri_exp(tw.log_ndtr([-1000.0]))
    array([-1000.])
    """
    return _apply(ndtri_exp, (x,), out)
