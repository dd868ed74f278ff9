"""A small product called from C, where the cost of the call itself shows."""

from functools import partial
from importlib.metadata import files
from pathlib import Path

import tilewise as tw
from bench.case import Call, Case, Group, SelfTimed, Work, at_least
from bench.support import compile_c, printed_number


def small_sgemm() -> Work:
    folder = tw.get_library_dir()
    flags = f"-I{tw.get_include()}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltilewise", "-ldl"
    run = partial(printed_number, compile_c(Path(__file__).with_name("small_sgemm.c"), *flags))

    def with_openblas() -> Call:
        # SciPy's wheel holds a current OpenBLAS with 32-bit integers.
        for file in files("scipy") or []:
            if file.name.startswith("libscipy_openblas"):
                return SelfTimed(partial(run, str(file.locate()), "scipy_cblas_sgemm"))
        raise ImportError("this SciPy does not ship OpenBLAS")

    return Work(SelfTimed(run), lambda seconds: seconds > 0, peers={"openblas": with_openblas})


CASES = [Case("tw_sgemm 16x16x16", small_sgemm, Group("Called from C"), goals=[at_least(1.0)])]
