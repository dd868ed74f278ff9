"""Compiled bindings to libtilewise, one for each family and one for the runtime."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":  # elsewhere each binding holds the path to the library
    os.add_dll_directory(str(Path(__file__).parent.with_name("lib")))
