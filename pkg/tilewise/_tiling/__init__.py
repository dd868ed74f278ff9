"""The planners: sizes, a core count and cache sizes in, a plan out.

They are written in Cython's pure mode. The build includes each one, after `arithmetic.py`, in its
family's binding and in the C library, so the package never imports them and needs no Cython.
The tests run them as plain Python. Compiled `//` and `%` truncate, so operands are never negative.
A struct is declared `Any` so that mypy accepts it in annotations.
"""
