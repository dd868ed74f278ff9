import pytest


@pytest.fixture(autouse=True)
def _pytorch_as_it_was(torch):
    import tilewise.torch as twt

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, its spinning workers make tiny operators crawl
    torch.manual_seed(0)
    yield
    twt.disable()
    torch.set_num_threads(threads)


@pytest.fixture
def alone():
    from tilewise.torch._switch.registry import is_only_thread

    if not is_only_thread():
        pytest.skip("the test runner, or an earlier test, has left a thread running")
