/* What the stages of a tokenizer share. */
#pragma once
#include "base/interrupt.h"
#include "base/list.h"
#include "base/status.h"

#define gh_tokenizer_out_of_memory() gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the tokenizer")

typedef struct gh_slice {
    const char *text;
    size_t size_bytes;
} gh_slice;

/* Takes the next part of a text from the stage before. */
typedef gh_status gh_slice_sink(void *context, gh_slice part);

static inline gh_slice gh_slice_of(gh_slice whole, size_t start, size_t end)
{
    return (gh_slice){whole.text + start, end - start};
}

/* Counts a small unit of work, and now and then checks for Ctrl-C. */
static inline gh_status gh_count_work(uint64_t *count)
{
    enum { UNITS_PER_CHECK = 1 << 16 };
    return (*count)++ % UNITS_PER_CHECK == 0 ? gh_interrupt_check() : GH_OK;
}
