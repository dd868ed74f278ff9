"""The planners: sizes and a `Machine` in, a plan out. No choice made here changes a bit.

The build translates each module to Cython (`toolchain/planners.py`). The library's C API cimports
it as `tiling.<name>`, and Python imports an extension of the module's own name. So a planner keeps
to constants, `NamedTuple` records and annotated functions of int, float, bool and records. Compiled
integers have 64 bits, and `//` and `%` truncate: multiply sizes as floats, and divide no negatives.
"""
