/* Keeps signal handlers out of oneDNN. Before 3.11.2 its f32 GEMM points the stack into a buffer on the heap,
 * so a handler that interrupts it writes its frames over other allocations. Signals that arrive meanwhile go
 * to another thread, or wait. Those of faults stay open, since they cannot wait. */
#pragma once

/* Blocks signals on the calling thread, and on the OpenMP threads that it would now start a region with. With
 * oneDNN 3.11.2 or later it does nothing. */
void gh_shield_raise(void);

/* Gives the calling thread its mask back. OpenMP's own threads have no use for signals, and stay shielded. */
void gh_shield_lower(void);
