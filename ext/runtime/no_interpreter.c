/* Cython's prange releases the GIL if its thread holds it. Nothing in the library touches Python,
 * so these stand-ins, which the library does not export, answer that it is not held. */
#include <stddef.h>

int PyGILState_Check(void) { return 0; }
void *_PyThreadState_UncheckedGet(void) { return NULL; }
void *PyThreadState_GetUnchecked(void) { return NULL; }
void *PyEval_SaveThread(void) { return NULL; }
void PyEval_RestoreThread(void *state) { (void)state; }
