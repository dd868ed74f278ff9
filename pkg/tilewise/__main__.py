"""`python -m tilewise`: the configuration, or what a C build needs."""

import argparse
import shlex

from tilewise import get_include, get_library_dir, show_config


def _main() -> None:
    library = get_library_dir()
    options = {
        "--cflags": ("compiler flags", shlex.join([f"-I{get_include()}"])),
        "--libs": (
            "linker flags",
            shlex.join([f"-L{library}", f"-Wl,-rpath,{library}", "-ltilewise"]),
        ),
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
    if texts := parser.parse_args().texts:
        print(*texts)
    else:
        show_config()


if __name__ == "__main__":
    _main()
