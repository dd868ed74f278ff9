"""Runs a plan's shares on a team of threads: the library's one `prange`."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from posix.unistd cimport usleep

from runtime cimport (
    INTERRUPTED, OK, FloatMode, Share, Status, Watch, enter_float_mode, leave_float_mode,
    usable_threads,
)
from runtime.flags cimport add_to_flag, raise_flag, read_flag
from os.system cimport (
    milliseconds, omp_get_num_threads, pthread_create, pthread_join, pthread_mutex_init,
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, pthread_self, pthread_t,
    release_openmp_workers,
)

cdef extern from * nogil:
    """
    /* Of the calling thread, since OpenMP keeps a pool of workers for each caller. */
    static _Thread_local struct { int size, held_at_fork, lost; } pool;
    """
    int pool_size "pool.size"
    bint pool_held_at_fork "pool.held_at_fork"
    bint pool_lost "pool.lost"

cdef enum:
    POLL_MILLISECONDS = 100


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


cdef void* pass_gate(void* gate) noexcept nogil:
    pthread_mutex_lock(<pthread_mutex_t*>gate)
    pthread_mutex_unlock(<pthread_mutex_t*>gate)
    return NULL


cdef int startable_threads(int wanted) noexcept nogil:
    """Tries starting threads first, because libgomp ends the process when it cannot."""
    cdef pthread_t* threads = <pthread_t*>malloc(wanted * sizeof(pthread_t))
    cdef pthread_mutex_t gate
    cdef int started = 0, i
    if threads == NULL:
        return 0
    pthread_mutex_init(&gate, NULL)
    pthread_mutex_lock(&gate)
    while started < wanted and pthread_create(&threads[started], NULL, pass_gate, &gate) == 0:
        started += 1
    pthread_mutex_unlock(&gate)
    for i in range(started):
        pthread_join(threads[i], NULL)
    free(threads)
    return started


cdef int team_size(Py_ssize_t shares) noexcept nogil:
    global pool_size
    cdef int allowed = 1 if pool_lost else usable_threads()
    cdef int running = max(pool_size, 1)
    # libgomp ends the workers that a smaller team leaves out. Waking them is far cheaper.
    cdef int size = min(max(shares, running), allowed)
    if size > running:
        size = running + startable_threads(size - running)
    if size > 1:
        pool_size = size
    return size


cdef void run_share(Share share, void* context, Py_ssize_t index, int core) noexcept nogil:
    cdef FloatMode callers = enter_float_mode()
    share(context, index, core)
    leave_float_mode(callers)


cdef void watch_until_done(Watch* watch, int* finished, int count, int64_t started) noexcept nogil:
    """Only the caller sees signals, so in a long call it must not sleep at OpenMP's barrier."""
    if watch == NULL or milliseconds() - started < POLL_MILLISECONDS:
        return
    while read_flag(finished) < count and not interrupted(watch):
        usleep(100)


cdef extern Status run_shares(
    Py_ssize_t count, Py_ssize_t cores, Share share, void* context, Watch* watch
) noexcept nogil:
    cdef int size = team_size(cores) if cores > 1 else 1
    cdef int finished = 0
    cdef int64_t started
    cdef Py_ssize_t index
    if size == 1:
        for index in range(count):
            run_share(share, context, index, 0)
    else:
        started = milliseconds()
        for index in prange(count, schedule="static", chunksize=1, num_threads=size):
            run_share(share, context, index, threadid())
            add_to_flag(&finished)
            if threadid() == 0 and index + omp_get_num_threads() >= count:
                watch_until_done(watch, &finished, count, started)
    return INTERRUPTED if watch != NULL and watch.stopped else OK


cdef extern void before_fork() noexcept nogil:
    global pool_size, pool_held_at_fork
    if not pool_lost:
        pool_held_at_fork = not release_openmp_workers()
        pool_size = 0


cdef extern void after_fork_in_child() noexcept nogil:
    global pool_lost
    pool_lost = pool_held_at_fork
