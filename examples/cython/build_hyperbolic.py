"""Builds hyperbolic.pyx. In this folder: python build_hyperbolic.py build_ext --inplace"""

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
            runtime_library_dirs=[tilewise.get_library_dir()],
        )
    ]
)
