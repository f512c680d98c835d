/* Runs a GPU kernel's PTX on the CPU, checks every access that it makes, and counts what it would cost.
 *
 * The text is untrusted: whatever it says, a launch touches only the memory that its caller describes. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

/* docs/reference/limits.md states these. */
enum {
    GH_PTX_MAX_TEXT_BYTES = 256 << 20,
    GH_PTX_MAX_INSTRUCTIONS = 1 << 20, /* of a kernel, with the functions that it calls */
    GH_PTX_MAX_OPERANDS = 1 << 22,     /* of the same */
    GH_PTX_MAX_OPCODES = 1 << 13,      /* different ones, of the same */
    GH_PTX_MAX_CONSTANTS = 1 << 17,    /* different ones, of the same */
    GH_PTX_MAX_NAMES = 1 << 22, /* of a module, or inside the same; scopes and source positions count too */
    GH_PTX_MAX_REGISTER_BYTES = 32 << 20, /* of one function, for a warp */
    GH_PTX_MAX_NESTING = 64,
    GH_PTX_MAX_VARIABLE_BYTES = 1 << 30, /* of all a module's global and constant variables */
    GH_PTX_MAX_PARAMETER_BYTES = 32764,
    GH_PTX_MAX_SHARED_BYTES = 227 << 10,
    GH_PTX_MAX_LOCAL_BYTES = 512 << 10,
    GH_PTX_MAX_CALL_DEPTH = 1024,
    GH_PTX_MAX_STACK_BYTES = 1 << 30, /* the registers and local memory of one block */
    GH_PTX_MAX_BLOCK_THREADS = 1024,
};

typedef struct gh_ptx_module gh_ptx_module;
typedef struct gh_ptx_kernel gh_ptx_kernel;

/* Reads the declarations, and keeps a copy of the text. Code without line information is located in `path`.
 */
gh_status gh_ptx_module_read(const char *text, size_t size_bytes, const char *path, gh_ptx_module **out);
/* Also frees its kernels. Accepts NULL. */
void gh_ptx_module_destroy(gh_ptx_module *module);

/* Decodes a kernel and all that it calls. GH_ERR_DEVICE names an instruction that cannot be run here, and
 * GH_ERR_FORMAT says what is wrong with the text. */
gh_status gh_ptx_kernel_decode(gh_ptx_module *module, const char *symbol, const gh_ptx_kernel **out);

/* The memory of a global or constant variable; false if the module has none of that symbol. */
bool gh_ptx_variable_find(const gh_ptx_module *module, const char *symbol, void **memory, size_t *size_bytes);

/* A line of the kernel's source. What was inlined from NVIDIA's headers belongs to the line that called it.
 */
typedef struct gh_ptx_line {
    const char *file;
    int32_t number;
} gh_ptx_line;

const gh_ptx_line *gh_ptx_kernel_lines(const gh_ptx_kernel *kernel, int32_t *count);

typedef struct gh_ptx_counts {
    int64_t instructions; /* of warps */
    int64_t sectors, ideal_sectors, wavefronts, ideal_wavefronts, divergent_branches;
} gh_ptx_counts;

/* Global memory that a kernel may use. */
typedef struct gh_ptx_memory {
    uint64_t start, size_bytes;
    int32_t parameter;     /* the one that points to it, from 0; -1 for any that holds an address inside it */
    int32_t element_bytes; /* 0 if it has no elements */
    char name[104];        /* for messages */
    bool has_integers;
} gh_ptx_memory;

/* All the global memory that a launch may use, besides its module's variables. */
typedef struct gh_ptx_reach {
    const gh_ptx_memory *tensors;
    int32_t tensor_count;
    /* Describes other memory around an address, if the kernel may use it. One call runs at a time. Optional.
     */
    bool (*find_memory)(const void *context, uint64_t address, gh_ptx_memory *out);
    const void *context;
} gh_ptx_reach;

typedef struct gh_ptx_launch {
    uint32_t grid[3], block[3], shared_bytes;
    void *const *arguments; /* the address of each, in one buffer */
    int32_t argument_count;
    const void *arguments_end;

    gh_ptx_reach reach;
    int32_t (*interrupt_signal)(void); /* the launch stops once it gives one. Optional. */

    int32_t threads;
    int64_t sample_blocks; /* if not 0, only so many blocks run, and the counts are scaled to the grid */
    gh_ptx_counts *counts; /* NULL, or one for each of the kernel's lines, to fill */
    /* With counts, it is told the addresses of the lanes of each access to global memory, by the thread that
     * runs the block. Optional. */
    void (*observe)(void *observer, const uint64_t *addresses, uint32_t lanes, bool writes);
    void *observer;
} gh_ptx_launch;

/* What a GPU would make of a kernel's bug. */
typedef enum gh_ptx_fault {
    GH_PTX_OTHER_FAULT,
    GH_PTX_ILLEGAL_ADDRESS,
    GH_PTX_MISALIGNED_ADDRESS,
    GH_PTX_FAILED_ASSERTION,
} gh_ptx_fault;

/* Runs the grid to its end or to its first bug. A bug is GH_ERR_ARGUMENT, and sets *fault. Results and counts
 * do not depend on the number of threads. */
gh_status gh_ptx_run(const gh_ptx_kernel *kernel, const gh_ptx_launch *launch, gh_ptx_fault *fault);
