/* The standard streams, beyond the bindings. */
#pragma once

/* Fills each one that is closed, or else a file that is opened later would take its number and what is
 * printed. A standard input or output then fails as a closed one does, and children still find it closed. */
void gh_streams_reserve(void);
