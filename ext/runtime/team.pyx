"""Runs a plan's shares: alone, with a crew of our own, or on the caller's OpenMP team."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from posix.unistd cimport usleep

from os.threads cimport (
    address_space_is_limited, omp_get_max_threads, omp_get_proc_bind, pthread_self,
    release_openmp_workers, startable_threads,
)
from os.waiting cimport milliseconds
from runtime cimport (
    INTERRUPTED, OK, FloatMode, Share, Status, Watch, enter_float_mode, leave_float_mode,
    usable_threads,
)
from runtime.flags cimport add_to_flag, raise_flag, read_flag
from runtime.settings cimport tw_private_is_pytorchs_team
from runtime.work cimport Work, divide, take_shares

cdef extern from * nogil:
    """
    /* Of the calling thread, since OpenMP keeps a pool of workers for each caller. */
    static _Thread_local int pool_size;
    """
    int pool_size  # the largest team that we have started, or 0

cdef extern void run_with_crew(Work* work, int threads) noexcept nogil
cdef extern void dismiss_idle_crews() noexcept nogil
cdef extern void forget_crews() noexcept nogil

cdef enum:
    POLL_MILLISECONDS = 100

cdef bint is_forked  # and so a pool that OpenMP believes in may have no threads


cdef extern bint interrupted(Watch* watch) noexcept nogil:
    cdef int64_t now
    if watch == NULL:
        return False
    if read_flag(&watch.stopped):
        return True
    if pthread_self() != watch.caller:
        return False
    now = milliseconds()
    if now < watch.next_poll:
        return False
    watch.next_poll = now + POLL_MILLISECONDS
    if watch.signalled():
        raise_flag(&watch.stopped)
    return watch.stopped


cdef bint suits_callers_team(int threads, const Watch* watch) noexcept nogil:
    """PyTorch's workers are spinning anyway, and a program that binds threads has placed its own.

    Only a team of the usual size will do: libgomp ends the workers that a smaller one leaves out.
    """
    global pool_size
    cdef bint beside_pytorch = watch != NULL and watch.beside_pytorch
    if not (beside_pytorch and tw_private_is_pytorchs_team(threads) or omp_get_proc_bind()):
        return False
    if is_forked or threads != omp_get_max_threads() or address_space_is_limited():
        return False
    if pool_size < threads and startable_threads(threads) == threads:
        pool_size = threads
    return pool_size >= threads


cdef void join_team(Work* work, int core, int* working) noexcept nogil:
    cdef int64_t started = milliseconds()
    if core >= work.cores:
        return
    add_to_flag(working, 1)
    take_shares(work, core)
    add_to_flag(working, -1)
    # Only the caller sees signals, so in a long call it must not sleep at OpenMP's barrier.
    if core == 0 and milliseconds() - started >= POLL_MILLISECONDS:
        while read_flag(working) and not interrupted(work.watch):
            usleep(100)


cdef void run_together(Work* work, int threads) noexcept nogil:
    cdef int working = 0, core
    if not suits_callers_team(threads, work.watch):
        run_with_crew(work, work.cores)
        return
    for core in prange(threads, schedule="static", chunksize=1, num_threads=threads):
        join_team(work, core, &working)


cdef extern Status run_shares(
    Py_ssize_t count, Py_ssize_t cores, Share share, void* context, Watch* watch
) noexcept nogil:
    cdef int threads = usable_threads() if min(count, cores) > 1 else 1
    cdef FloatMode callers
    cdef Py_ssize_t index
    cdef Work work
    if threads > 1:
        work.share, work.context, work.watch = share, context, watch
        work.cores = min(count, cores, threads)
        divide(&work, count)
        run_together(&work, threads)
    else:
        callers = enter_float_mode()
        for index in range(count):
            share(context, index, 0)
            if watch != NULL and watch.stopped:
                break
        leave_float_mode(callers)
    return INTERRUPTED if watch != NULL and watch.stopped else OK


cdef extern void before_fork() noexcept nogil:
    global pool_size
    dismiss_idle_crews()
    if pool_size and not is_forked:
        release_openmp_workers()
        pool_size = 0


cdef extern void after_fork_in_child() noexcept nogil:
    global is_forked
    is_forked = True
    forget_crews()
