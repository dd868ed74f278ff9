/* The part of OpenMP's interface that the library calls. zig comes with no omp.h. */
#pragma once

int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_proc_bind(void);
int omp_get_thread_limit(void);
int omp_get_thread_num(void);
int omp_in_parallel(void);
void omp_set_num_threads(int count);
