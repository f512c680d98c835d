/* Line editing on the terminal, through libedit. */
#pragma once
#include <stddef.h>

typedef struct gh_completion {
    const char *inserted; /* at the cursor; may be NULL */
    const char *listed;   /* lines to print under the input; may be NULL */
} gh_completion;

typedef gh_completion gh_completer(void *state, const char *before_cursor, size_t size_bytes);

/* One line with its newline, valid until the next call. NULL at the end of input, or once the interrupt flag
 * is set. The terminal is in its usual mode again either way. */
const char *gh_editor_read(const char *prompt, gh_completer *complete, void *state);

/* Adds a line to what the arrow keys recall. */
void gh_editor_remember(const char *line);
