"""Builds hyperbolic.pyx. In this folder: python build_hyperbolic.py build_ext --inplace"""

import sys

from setuptools import Extension, setup

import tilewise

setup(
    ext_modules=[
        Extension(
            "hyperbolic",
            ["hyperbolic.pyx"],
            include_dirs=[tilewise.get_include()],
            libraries=["tilewise"],
            library_dirs=[tilewise.get_library_dir()],
            # On Windows, importing tilewise first is what finds the library.
            runtime_library_dirs=[] if sys.platform == "win32" else [tilewise.get_library_dir()],
        )
    ]
)
