"""Runs a plan's shares: alone, with a crew of our own, or on a team that the caller has."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from os.resources cimport address_space_is_limited
from os.threads cimport startable_threads, this_thread
from os.waiting cimport milliseconds, sleep_while, wake
from runtime cimport (
    INTERRUPTED, OK, FloatMode, Share, Status, Watch, enter_float_mode, leave_float_mode,
    usable_threads,
)
from runtime.flags cimport add_to_flag, raise_flag, read_flag
from runtime.pools cimport (
    omp_get_max_threads, omp_get_proc_bind, pytorch_has_our_openmp, release_pools,
    run_in_pytorchs_pool,
)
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
    FIRST_POLL_MILLISECONDS = 50
    POLL_MILLISECONDS = 100
    WATCH_MILLISECONDS = 20

cdef struct Team:
    Work* work
    int working  # members that are taking shares
    int caller_sleeps

cdef bint is_forked  # and so a pool that OpenMP believes in may have no threads


cdef extern Watch tw_private_start_watch(bint (*signalled)() noexcept nogil) noexcept nogil:
    return Watch(signalled, this_thread(), milliseconds() + FIRST_POLL_MILLISECONDS, 0, False)


cdef extern bint interrupted(Watch* watch) noexcept nogil:
    cdef int64_t now
    if watch == NULL:
        return False
    if read_flag(&watch.stopped):
        return True
    if this_thread() != watch.caller:
        return False
    now = milliseconds()
    if now < watch.next_poll:
        return False
    watch.next_poll = now + POLL_MILLISECONDS
    if watch.signalled():
        raise_flag(&watch.stopped)
    return watch.stopped


cdef bint team_can_start(int threads) noexcept nogil:
    global pool_size
    if is_forked or address_space_is_limited():
        return False
    if pool_size < threads and startable_threads(threads) == threads:
        pool_size = threads
    return pool_size >= threads


cdef void join_team(Team* team, int core) noexcept nogil:
    cdef int64_t started = milliseconds()
    cdef int working
    if core >= team.work.cores:
        return
    add_to_flag(&team.working, 1)
    take_shares(team.work, core)
    if add_to_flag(&team.working, -1) == 1 and read_flag(&team.caller_sleeps):
        wake(&team.working, 1)
    # Only the caller sees signals, so in a long call it must not sleep at the team's barrier.
    if core == 0 and milliseconds() - started >= POLL_MILLISECONDS:
        raise_flag(&team.caller_sleeps)
        working = read_flag(&team.working)
        while working and not interrupted(team.work.watch):
            sleep_while(&team.working, working, WATCH_MILLISECONDS)
            working = read_flag(&team.working)


cdef void join_as_cores(int64_t first, int64_t stop, void* team) noexcept nogil:
    cdef int core
    for core in range(<int>first, <int>stop):
        join_team(<Team*>team, core)


cdef void run_together(Work* work, int threads) noexcept nogil:
    """PyTorch's workers are spinning anyway, and a program that binds threads has placed its own.

    Only a team of the usual size will do: libgomp ends the workers that a smaller one leaves out.
    """
    cdef bint has_tensor = work.watch != NULL and work.watch.beside_pytorch
    cdef bint is_pytorchs = has_tensor and tw_private_is_pytorchs_team(threads)
    cdef bint is_bound = omp_get_proc_bind() and threads == omp_get_max_threads()
    cdef Team team = Team(work, 0, False)
    cdef int core
    if not ((is_pytorchs or is_bound) and team_can_start(threads)):
        run_with_crew(work, work.cores)
    elif is_pytorchs and not pytorch_has_our_openmp():
        run_in_pytorchs_pool(threads, join_as_cores, &team)
    else:
        for core in prange(threads, schedule="static", chunksize=1, num_threads=threads):
            join_team(&team, core)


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
        release_pools()
        pool_size = 0


cdef extern void after_fork_in_child() noexcept nogil:
    global is_forked
    is_forked = True
    forget_crews()
