/* Runs generated PTX through the executor, and keeps track of which opcodes have been tested. */
#pragma once
#include "device/ptx/ptx.h"
#include "tests/c/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define HEADING ".version 8.8\n.target sm_90a\n.address_size 64\n"

/* Formatted text, which lasts until 64 more have been made. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same numbers in every run. */
uint64_t random_bits(void);

static inline uint64_t low_bits(uint64_t value, int count)
{
    return count >= 0 && count < 64 ? value % (UINT64_C(1) << count) : value;
}

/* Whether a word stands between an opcode's dots. */
bool has(const char *opcode, const char *word);
/* Calls `test` for each opcode of a pattern such as "add{,.sat}.{s32,u32}", and counts it as tested. */
void each_opcode(const char *pattern, void (*test)(const char *opcode, const void *context),
                 const void *context);
void note_tested(const char *opcode);
/* The distinct opcodes tested so far, and NULL after the last. */
const char *tested_opcode(size_t number);

/* A launch of the kernel `k`, whose two parameters point to `in` and `out`. */
typedef struct job {
    uint32_t threads; /* more than 1024 are cut into blocks of 256 */
    void *in, *out;
    size_t in_bytes, out_bytes;
    uint32_t shared_bytes;
    int32_t (*interrupt_signal)(void);
} job;

/* Reads, decodes and runs a module. With GPUHOST_PTX_SEEDS set, it also saves the text in that folder. */
gh_status try_module(const char *module, job job);

/* A module whose kernel runs `body`. There %i is the thread's number, and %in and %out point to the thread's
 * equal shares of the job's memory, of `in_stride` and `out_stride` bytes. It has registers %p0, %h0, %r0 and
 * %x0 to 39 of each, for predicates and for 16, 32 and 64 bits. */
const char *module_of(const char *declarations, const char *body, size_t in_stride, size_t out_stride);

/* Runs a body, which must succeed, with a thread for each row of two arrays. */
#define RUN_ROWS(body, in, out)                                                                              \
    assert_ok(try_module(module_of("", body, sizeof *(in), sizeof *(out)),                                   \
                         (job){COUNT(in), in, out, sizeof(in), sizeof(out), 0, NULL}))

/* Runs a body in one thread, and returns what it leaves in %x0. */
uint64_t result_of(const char *declarations, const char *body);
void assert_fails(gh_status status, gh_status expected, const char *part_of_message);

int test_integers(void), test_bits(void), test_floats(void), test_conversions(void), test_comparisons(void),
    test_video(void), test_memory(void), test_warps(void), test_matrices(void), test_printing(void),
    test_syntax(void), test_bad_input(void), test_limits(void), test_coverage(void);
