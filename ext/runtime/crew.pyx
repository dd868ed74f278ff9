"""Workers of our own, which help a caller when they can, and otherwise keep out of the way.

An OpenMP team cannot do that: its caller waits for every member, even one that has no core, and
idle members spin for milliseconds against other pools. So the `prange` over cores runs on a thread
in the background, and each of its iterations is a worker that outlives many calls. A build
without OpenMP starts the same workers as threads of the system.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.string cimport memset

from os.resources cimport HARDWARE_LINE, affinity_cpus
from os.threads cimport leave_cpu, start_thread, startable_threads, this_cpu
from os.waiting cimport microseconds, milliseconds, pause_briefly, sleep_while, wake
from runtime cimport MAX_THREADS, interrupted
from runtime.flags cimport add_to_flag, change_flag, raise_flag, read_flag, swap_flag
from runtime.pools cimport HAS_OPENMP
from runtime.work cimport Work, take_shares

cdef enum:
    MAX_CREWS = 64  # one for each call at a time; further callers work alone
    DISMISSED = -1  # in place of a number of seats
    # Bridges uneven shares and the gap between two calls. Longer would slow a neighbouring pool.
    SPIN_MICROSECONDS = 200
    WATCH_MILLISECONDS = 20
    REHIRE_MILLISECONDS = 1000  # after no thread at all could be started

cdef struct Crew:
    int seats  # open in the work in hand. A worker takes the highest, as its core's number
    int sleepers
    int caller_cpu
    bint is_crowded  # it has more threads than CPUs
    Work* work
    char padding[HARDWARE_LINE]
    int finished  # workers that have left the work in hand
    int caller_sleeps
    int taken  # by a caller, who alone uses the fields below
    int size, present, newcomers, cpus
    int64_t next_hiring  # -1 for never
    char more_padding[HARDWARE_LINE]

cdef Crew crews[MAX_CREWS]
cdef int hiring  # a lock, so that two callers do not count on the same room for threads


cdef bint spin_while(const Crew* crew, int* word, int value) noexcept nogil:
    """Returns whether it changed. Yielding would hand a busy neighbour a whole time slice."""
    cdef int64_t deadline = microseconds() + SPIN_MICROSECONDS
    while read_flag(word) == value:
        if crew.is_crowded or microseconds() > deadline:
            return False
        pause_briefly()
    return True


cdef void serve(Crew* crew) noexcept nogil:
    cdef int seat
    add_to_flag(&crew.present, 1)
    wake(&crew.present, 1)
    seat = read_flag(&crew.seats)
    while seat != DISMISSED:
        # When every CPU is busy, Linux tends to wake us on the caller's, where we are no help.
        if seat > 0 and not crew.is_crowded:
            leave_cpu(crew.caller_cpu)
        if seat > 0 and change_flag(&crew.seats, seat, seat - 1):
            take_shares(crew.work, seat)
            add_to_flag(&crew.finished, 1)
            if read_flag(&crew.caller_sleeps):
                wake(&crew.finished, 1)
        elif seat == 0 and not spin_while(crew, &crew.seats, 0):
            add_to_flag(&crew.sleepers, 1)
            sleep_while(&crew.seats, 0, 0)
            add_to_flag(&crew.sleepers, -1)
        seat = read_flag(&crew.seats)
    add_to_flag(&crew.present, -1)
    wake(&crew.present, 1)


cdef void* serve_as_team(void* context) noexcept nogil:
    cdef Crew* crew = <Crew*>context
    cdef int size = crew.newcomers, _worker
    for _worker in prange(size, schedule="static", chunksize=1, num_threads=size):
        serve(crew)
    return NULL


cdef void* serve_alone(void* crew) noexcept nogil:
    serve(<Crew*>crew)
    return NULL


cdef int start_workers(Crew* crew, int count, bint as_team) noexcept nogil:
    """Returns how many started, once they have all read what they need of the crew."""
    cdef int started = 0, present = read_flag(&crew.present), awaited = present
    if as_team:  # the first to arrive shows that the team's size has been read
        crew.newcomers = count
        if start_thread(serve_as_team, crew):
            started, awaited = count, present + 1
    else:
        while started < count and start_thread(serve_alone, crew):
            started += 1
        awaited += started
    while present < awaited:
        sleep_while(&crew.present, present, 0)
        present = read_flag(&crew.present)
    return started


cdef void hire(Crew* crew, int wanted) noexcept nogil:
    """Takes at most half of the threads that can start, and leaves the rest to the program."""
    cdef int affordable, started
    if not 0 <= crew.next_hiring <= milliseconds():
        return
    while swap_flag(&hiring, True):
        sleep_while(&hiring, True, 0)
    crew.cpus = affinity_cpus()
    affordable = startable_threads(2 * wanted) // 2
    # OpenMP ends the process if it cannot start a thread, so it is not used near a limit.
    started = start_workers(crew, affordable, HAS_OPENMP and affordable == wanted)
    crew.size += started
    if started < wanted:
        crew.next_hiring = -1 if crew.size else milliseconds() + REHIRE_MILLISECONDS
    swap_flag(&hiring, False)
    wake(&hiring, 1)


cdef void wait_for_workers(Crew* crew, int count) noexcept nogil:
    """Sleeping frees this core for a worker that has lost its own. Only the caller sees signals."""
    cdef int finished = read_flag(&crew.finished)
    while finished < count and spin_while(crew, &crew.finished, finished):
        finished = read_flag(&crew.finished)
    if finished == count:
        return
    raise_flag(&crew.caller_sleeps)
    finished = read_flag(&crew.finished)
    while finished < count:
        sleep_while(&crew.finished, finished, WATCH_MILLISECONDS)
        interrupted(crew.work.watch)
        finished = read_flag(&crew.finished)
    swap_flag(&crew.caller_sleeps, False)


cdef Crew* take_crew() noexcept nogil:
    cdef int i
    for i in range(MAX_CREWS):
        if change_flag(&crews[i].taken, False, True):
            return &crews[i]
    return NULL


cdef extern void run_with_crew(Work* work, int threads) noexcept nogil:
    cdef Crew* crew = take_crew()
    cdef int seats
    if crew == NULL:
        take_shares(work, 0)
        return
    if crew.size < threads - 1:
        hire(crew, threads - 1 - crew.size)
    seats = min(threads - 1, crew.size)
    crew.work, crew.finished, crew.caller_cpu = work, 0, this_cpu()
    crew.is_crowded = seats >= crew.cpus
    swap_flag(&crew.seats, seats)
    if read_flag(&crew.sleepers) > crew.size - seats:
        wake(&crew.seats, seats)
    take_shares(work, 0)
    wait_for_workers(crew, seats - swap_flag(&crew.seats, 0))
    swap_flag(&crew.taken, False)


cdef extern void dismiss_idle_crews() noexcept nogil:
    """Before a fork, since Python warns if a process that forks has other threads."""
    cdef Crew* crew
    cdef int i, present
    for i in range(MAX_CREWS):
        crew = &crews[i]
        if not change_flag(&crew.taken, False, True):
            continue
        if crew.size:
            swap_flag(&crew.seats, DISMISSED)
            wake(&crew.seats, MAX_THREADS)
            present = read_flag(&crew.present)
            while present:
                sleep_while(&crew.present, present, 0)
                present = read_flag(&crew.present)
            swap_flag(&crew.seats, 0)
        crew.size = crew.next_hiring = 0
        swap_flag(&crew.taken, False)


cdef extern void forget_crews() noexcept nogil:
    """In the child of a fork, which has none of their threads."""
    global hiring
    memset(crews, 0, sizeof(crews))
    hiring = False
