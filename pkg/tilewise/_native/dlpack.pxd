# What ext/dlpack/binding.pyx gives the other bindings.

from runtime.view cimport View

# Raises BufferError unless it is a dense tensor in the CPU's memory.
cdef int describe_tensor(View* view, tensor, bint is_written) except -1

# Whether it is a tensor, or an array that was made from one here.
cdef bint is_pytorchs(operand) noexcept
