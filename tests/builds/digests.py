"""Builds and runs digests.c, which prints a digest of every kernel's results."""

from pathlib import Path

import tilewise as tw
from support import run


def digest_program(compiler, libraries, folder):
    flags = f"-I{tw.get_include()}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltilewise"
    run(*compiler, "-O1", Path(__file__).with_suffix(".c"), *flags, "-o", folder / "digests")
    return folder / "digests"


def digests(target, *command, **environment):
    ran, *lines = run(*command, TILEWISE_TARGET=target, **environment).splitlines()
    assert ran == target
    assert len(lines) > 500
    return lines
