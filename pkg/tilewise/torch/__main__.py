"""`python -m tilewise.torch`: runs a program with the switch on, in its child processes too."""

import os
import signal
import subprocess
import sys

from tilewise.torch._switch import startup
from tilewise.torch._switch.registry import check_pytorch

_USAGE = "usage: python -m tilewise.torch (script.py | -m module | -c code) [argument ...]"


def _main(program: list[str]) -> None:
    if not program or (program[0].startswith("-") and program[0] not in ("-m", "-c")):
        sys.exit(_USAGE)
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("python -m tilewise.torch needs PYTHONPATH and site: leave out -I, -E and -S")
    check_pytorch()
    # Python's own options are kept. The last of them ends in our "m", as in -m or -um.
    *options, last = sys.orig_argv[1 : -len(program)]
    last = options.pop() if last == "tilewise.torch" else last.removesuffix("tilewise.torch")
    if last != "-m":
        options.append(last.removesuffix("m"))
    folders = [*startup.__path__, os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    command = [sys.executable, *options, *program]
    if sys.platform == "win32":  # where execv would not quote, wait or pass on the exit status
        signal.signal(signal.SIGINT, lambda *_: None)  # the program gets Ctrl-C too, and decides
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


if __name__ == "__main__":
    _main(sys.argv[1:])
