/* Brings the checker's counts by source line (checker.h) into a trace. With a real driver these do nothing.
 */
#pragma once

/* Before the collector starts, and after it has stopped. They nest, once for each GPU. */
void gh_line_counts_begin(void);
void gh_line_counts_end(void);
