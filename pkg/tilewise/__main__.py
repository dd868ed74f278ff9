"""`python -m tilewise`: the configuration, a check of the results, or what a C build needs."""

import argparse
import shlex
import sys
from pathlib import Path

from tilewise import get_include, get_library_dir, show_config


def _main() -> None:
    # Compilers on Windows take forward slashes, which no shell there treats as an escape.
    include, library = Path(get_include()).as_posix(), Path(get_library_dir()).as_posix()
    if sys.platform == "win32":  # a program finds its DLLs beside it, or on PATH
        from subprocess import list2cmdline as join

        search = []
    else:
        join, search = shlex.join, [f"-Wl,-rpath,{library}"]
    options = {
        "--cflags": ("compiler flags", join([f"-I{include}"])),
        "--libs": ("linker flags", join([f"-L{library}", *search, "-ltilewise"])),
        "--pkgconfigdir": ("the folder for PKG_CONFIG_PATH", f"{library}/pkgconfig"),
        "--cmakedir": ("the folder for CMake's tilewise_DIR", f"{library}/cmake/tilewise"),
    }
    parser = argparse.ArgumentParser(
        prog="python -m tilewise", description="With no option, print tilewise's configuration."
    )
    for flag, (meaning, text) in options.items():
        parser.add_argument(
            flag, dest="texts", action="append_const", const=text, help=f"print {meaning}"
        )
    parser.add_argument(
        "--check", action="store_true", help="check that every function gives the released bits"
    )
    chosen = parser.parse_args()
    if chosen.texts:
        print(*chosen.texts)
    else:
        show_config()
    if chosen.check:
        from tilewise._check import check

        sys.exit(0 if check() else 1)


if __name__ == "__main__":
    _main()
