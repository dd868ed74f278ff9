import pytest


@pytest.fixture(autouse=True)
def _fresh_compiler(torch):
    import tilewise.torch as twt
    from tilewise.torch._compile.workspaces import IDLE

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.compiler.reset()
    for workspace in IDLE:
        workspace.__init__()
    with torch.no_grad():
        yield
    twt.disable()
    torch.set_num_threads(threads)
