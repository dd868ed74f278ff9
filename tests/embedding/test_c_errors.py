"""A bad C argument gives a status and a message that names it, and writes nothing."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from c_library import HEADER, LIBRARY, SONAME, call

INVALID_ARGUMENT = 1
KERNELS = [name for name in HEADER if name.endswith(("_f32", "gemm")) and "packed" not in name]
KERNELS.remove("tw_matmul_quantized_f32")  # its b must be real: see tests/gemm
KERNELS = [name for name in KERNELS if "conv" not in name]  # these take a struct: see tests/conv
SIZES = ["m", "n", "k", "count", "images", "channels", "height", "width", "box_count", "pool_size"]
SIZES += ["outer", "length", "inner", "rows", "batch", "heads", "key_heads", "queries", "keys"]
SIZES += ["capacity", "key_size", "value_size", "mask_batch", "mask_head", "mask_query"]
BAD_VALUES = {
    **{size: [-1, 2**62] for size in SIZES},
    **{leading: [1, 0, -1] for leading in ("lda", "ldb", "ldc")},
    "pool_size": [0, 65537],
    "pixels": [-1, 2**62],
    "groups": [0, 3],
    "roi_count": [-1, 2**31],
    "output_height": [0, 4097],
    "output_width": [0, 4097],
    "spatial_scale": [np.nan, -np.inf],
    "sampling_ratio": [1025],
    "trans_a": [b"X"],
    "trans_b": [b"\0"],
    "activation": [7, -1],
    "layout": [2],
    "eps": [-1, np.nan],
    "scale": [np.inf],
    "mask_kind": [3],
}


def good_arguments(name):
    fixed = {
        "trans_a": b"N",
        "trans_b": b"N",
        "activation": 0,
        "layout": 0,
        "c_row": 4,
        "c_item": 8,
    }
    return {
        parameter: np.zeros(1024, np.int32) if kind.endswith("*") else fixed.get(parameter, 2)
        for parameter, kind in HEADER[name][1].items()
    }


def refusal(name, **changes):
    arguments = good_arguments(name)
    arrays = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    for array in arrays:
        array[:] = 1
    assert call(name, *(arguments | changes).values()) == INVALID_ARGUMENT
    assert all((array == 1).all() for array in arrays)
    return call("tw_last_error").decode()


def bad_arguments():
    for name in KERNELS:
        for parameter, kind in HEADER[name][1].items():
            optional = parameter in ("bias", "weight")
            optional |= (name, parameter) == ("tw_border_align_f32", "argmax")
            null = [None] if kind.endswith("*") and not optional else []
            for value in null if kind.endswith("*") else BAD_VALUES.get(parameter, []):
                if not (name.endswith("gemm") and value == 2**62):  # blamed on lda or ldb
                    yield name, parameter, value


@pytest.mark.parametrize(("name", "parameter", "value"), list(bad_arguments()))
def test_each_bad_argument_is_named(name, parameter, value):
    assert refusal(name, **{parameter: value}).startswith(f"{parameter} must")


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("tw_matmul_f32", {"c_col": 0}, "c must not have a stride of 0"),
        ("tw_matmul_stack_f32", {"c_item": 0}, "c must not have a stride of 0"),
        ("tw_matmul_f32", {"c_row": 2, "c_col": 2}, "c must not have strides that"),
        ("tw_matmul_f32", {"a_row": -(2**63)}, "a must span at most"),
        ("tw_matmul_f32", {"m": 2**40, "k": 2**40}, "a must span at most"),
        ("tw_sgemm", {"ldc": 2**62}, "c must span at most"),
        ("tw_border_align_f32", {"height": 2**40, "width": 2**40}, "input must span at most"),
        ("tw_roi_align_f32", {"rois": np.float32([1] * 5 + [2] * 5)}, "rois[1][0] must be the"),
        ("tw_attention_f32", {"heads": 3}, "key_heads must divide 3"),
        ("tw_attention_f32", {"capacity": 1}, "capacity must be from 2"),
        ("tw_attention_f32", {"batch": 2**40, "heads": 2**40}, "q must span at most"),
        ("tw_matmul_packed_f32", {"b": None}, "b must come from"),
        ("tw_set_num_threads", {"n": 0}, "n must be from 1 to 4096"),
        ("tw_set_local_num_threads", {"n": 10**6}, "n must be from 0 to 4096"),
        (
            "tw_border_align_backward_f32",
            {"argmax": np.int32([0] * 31 + [3])},
            "every argmax must be from 0 to 2",
        ),
    ],
)
def test_other_refusals(name, changes, message):
    assert refusal(name, **changes).startswith(message)


def test_overlap_is_refused():
    x = np.ones(1024, np.float32)
    assert "overlap x" in refusal("tw_acosh_f32", x=x, y=x[1:])
    assert "overlap b" in refusal("tw_isclose_f32", b=x, close=x)
    assert "overlap a" in refusal("tw_matmul_f32", a=x, c=x)
    dense = {"a_row": 2, "a_col": 1, "b_row": 1, "b_col": 2, "c_row": 2, "c_col": 1}
    assert "overlap a" in refusal("tw_matmul_f32", **dense, a=x, c=x[3:])
    assert "overlap b" in refusal("tw_matmul_f32", **dense, b=x[1:], c=x)
    assert "overlap bias" in refusal("tw_matmul_f32", **dense, bias=x[2:], c=x)
    assert "overlap bias" in refusal("tw_matmul_f32", bias=x, c=x)
    assert "overlap argmax" in refusal("tw_border_align_f32", argmax=x, output=x)
    assert "overlap boxes" in refusal("tw_border_align_f32", boxes=x, output=x[1:])
    assert "overlap argmax" in refusal("tw_border_align_backward_f32", argmax=x, grad_input=x)
    assert "overlap input" in refusal("tw_border_align_f32", input=x, output=x[3:])
    assert "overlap x" in refusal("tw_sum_f32", x=x, y=x)
    assert "overlap x" in refusal("tw_softmax_f32", x=x, y=x[1:])
    assert "overlap weight" in refusal("tw_rms_norm_f32", weight=x, y=x)
    assert "overlap mask" in refusal("tw_attention_f32", mask=x, y=x[7:])
    assert (x == 1).all()


def test_a_result_is_refused_exactly_when_two_of_its_elements_share_a_place(rng):
    ones, memory, verdicts = np.ones(1, np.float32), np.zeros(400, np.float32), set()
    for _ in range(1500):
        shape, strides = rng.integers(1, 5, 3), rng.integers(-13, 14, 3)
        places = np.indices(shape).reshape(3, -1).T @ strides
        operands = ones, 0, 0, 0, ones, 0, 0, 0, memory[200:], *strides.tolist()
        status = call("tw_matmul_stack_f32", *shape.tolist(), 1, *operands, None, 0)
        assert status == (len(set(places)) < len(places)), (shape, strides)
        verdicts.add(status)
    assert verdicts == {0, INVALID_ARGUMENT}


def test_a_packed_matrix_keeps_its_type():
    packed = ctypes.c_void_p()
    assert call("tw_pack_f64", 2, 2, np.eye(2), 2, 1, ctypes.addressof(packed)) == 0
    assert "same or a narrower type" in refusal("tw_matmul_packed_f32", b=packed)
    call("tw_packed_free", packed)
    call("tw_packed_free", None)


def test_the_message_belongs_to_the_thread():
    assert refusal("tw_acosh_f32", x=None) == "x must not be NULL"
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call, "tw_last_error").result() == b""


@pytest.mark.parametrize("library", sorted({LIBRARY, SONAME}))
def test_c_and_python_share_their_settings(library):
    assert call("tw_version", library=library).decode() == tw.__version__
    assert call("tw_target", library=library).decode() == tw.target()
    assert call("tw_set_num_threads", 5, library=library) == 0
    assert tw.get_num_threads() == 5
    with tw.num_threads(3):
        assert call("tw_get_num_threads", library=library) == 3
        assert call("tw_set_local_num_threads", 0, library=library) == 0
        assert tw.get_num_threads() == 5
