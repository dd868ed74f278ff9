"""The planners: sizes and a `Machine` in, a plan out. No choice made here changes a bit.

The build translates each module to Cython (`toolchain/planners.py`). The library's C API cimports
it as `tiling.<name>`, and Python imports an extension of the module's own name. So a planner keeps
to constants, `IntEnum`s, `NamedTuple` records and annotated functions of those. The build refuses
any syntax that C would read differently. Two differences depend on values, and are left to the
author: compiled integers have 64 bits, so multiply sizes as floats, and `//` and `%` round towards
zero, so divide no negative number.
"""
