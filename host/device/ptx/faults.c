/* Ends a launch with a message that names the line and the threads. */
#include "device/ptx/shadow.h"

#include <stdarg.h>
#include <stdio.h>

void gh_ptx_stop(ptx_worker *worker, gh_status status, gh_ptx_fault fault, const char *message)
{
    ptx_grid *grid = worker->grid;
    gh_ptx_unlock_page(worker);
    pthread_mutex_lock(&grid->lock);
    if (!grid->has_stopped) {
        grid->status = status;
        grid->fault = fault;
        snprintf(grid->message, sizeof grid->message, "%s", message);
        grid->has_stopped = true;
    }
    pthread_mutex_unlock(&grid->lock);
    longjmp(worker->escape, 1);
}

void *gh_ptx_require_memory(ptx_worker *worker, void *memory)
{
    if (!memory)
        gh_ptx_stop(worker, GH_ERR_HOST_MEMORY, GH_PTX_OTHER_FAULT,
                    "no host memory to run and check the kernel");
    return memory;
}

static void describe(const ptx_warp *warp, const ptx_instruction *i, char *message, const char *format,
                     va_list values)
{
    int length = snprintf(message, GH_MESSAGE_BYTES, "%s: ", gh_ptx_line_text(warp->kernel, i).text);
    vsnprintf(message + length, GH_MESSAGE_BYTES - length, format, values);
}

void gh_ptx_confirm_suspicion(ptx_block *block)
{
    if (block->suspicion[0])
        gh_ptx_stop(block->worker, GH_ERR_ARGUMENT, GH_PTX_OTHER_FAULT, block->suspicion);
}

void gh_ptx_fail(const ptx_warp *warp, const ptx_instruction *i, gh_ptx_fault fault, const char *format, ...)
{
    gh_ptx_confirm_suspicion(warp->block); /* It came first, and may be the cause. */
    char message[GH_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    describe(warp, i, message, format, values);
    va_end(values);
    gh_ptx_stop(warp->block->worker, GH_ERR_ARGUMENT, fault, message);
}

void gh_ptx_suspect(const ptx_warp *warp, const ptx_instruction *i, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    describe(warp, i, warp->block->suspicion, format, values);
    va_end(values);
}

static int print_line(char *text, size_t room, const char *format, gh_ptx_line line)
{
    enum { MOST_PATH_BYTES = 130 };
    size_t length = strlen(line.file), cut = length > MOST_PATH_BYTES ? length - MOST_PATH_BYTES : 0;
    return snprintf(text, room, format, cut ? "..." : "", line.file + cut, line.number);
}

ptx_text gh_ptx_line_text(const gh_ptx_kernel *kernel, const ptx_instruction *i)
{
    gh_ptx_line line = kernel->lines.items[i->line], outer = kernel->lines.items[i->outer_line];
    const char *slash = strrchr(outer.file, '/');
    outer.file = slash && outer.file == line.file ? slash + 1 : outer.file;
    ptx_text made;
    int length = print_line(made.text, sizeof made.text, "%s%s:%d", line);
    if (i->outer_line != i->line)
        print_line(made.text + length, sizeof made.text - length, " (called from %s%s:%d)", outer);
    return made;
}

/* With only as many coordinates as the shape has. */
static int print_index(char *text, size_t room, const char *noun, const uint32_t index[3],
                       const uint32_t shape[3])
{
    const char *format = shape[2] > 1 ? "%s (%u, %u, %u)" : shape[1] > 1 ? "%s (%u, %u)" : "%s %u";
    return snprintf(text, room, format, noun, index[0], index[1], index[2]);
}

ptx_text gh_ptx_thread_text(const ptx_grid *grid, uint64_t ordinal, uint32_t thread)
{
    const uint32_t *shape = grid->launch->block;
    uint32_t in_block[] = {thread % shape[0], thread / shape[0] % shape[1], thread / shape[0] / shape[1]},
             in_grid[3];
    gh_ptx_block_index(grid, ordinal, in_grid);
    ptx_text made;
    int length = print_index(made.text, sizeof made.text, "thread", in_block, shape);
    print_index(made.text + length, sizeof made.text - length, " of block", in_grid, grid->launch->grid);
    return made;
}

ptx_text gh_ptx_lane_text(const ptx_warp *warp, unsigned lane)
{
    return gh_ptx_thread_text(grid_of(warp), warp->block->ordinal, thread_of(warp, lane));
}
