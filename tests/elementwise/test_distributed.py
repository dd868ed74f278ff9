"""Work spread over a Dask cluster gives the bits that one process gives."""

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, assert_same_bits

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_elementwise_functions(client, rng, dtype):
    x = rng.uniform(0, 2, (301, 203)).astype(dtype)
    chunked = da.from_array(x, chunks=(170, 99))
    for function in (tw.acosh, tw.ndtri, tw.ndtr, lambda x: tw.isclose(x, x[0], atol=0.25)):
        assert_same_bits(client.compute(function(chunked)).result(), function(x))


@pytest.mark.parametrize("prepare", [np.asarray, tw.pack])
def test_matmul_by_chunks_of_rows(client, rng, prepare):
    a, b = rng.standard_normal((200, 700), np.float32), rng.standard_normal((700, 90), np.float32)
    rows = da.from_array(a, chunks=((1, 7, 64, 128), -1))
    product = rows.map_blocks(tw.matmul, prepare(b), chunks=(rows.chunks[0], 90), dtype=a.dtype)
    assert_same_bits(client.compute(product).result(), tw.matmul(a, b))
