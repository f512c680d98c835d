/* Users' own kernels: compiling, loading and launching them, and changing a launch that a graph holds. */
#pragma once
#include "bindings/graph.h"
#include "bindings/source_counts.h"
#include "bindings/tensor.h"

enum { GH_MAX_PARAMETERS = 256, GH_MAX_PARAMETER_ALIGNMENT = 128 };

/* Loads NVRTC, which needs no GPU. The path lasts; the version is such as 13000. */
gh_status gh_compiler_load(const char **path, int32_t *version);

typedef struct gh_compiler_input {
    const char *source;
    const char **options, **headers, **names; /* each ends with NULL; two names at most */
    const char *header_text;                  /* of every one of the headers */
} gh_compiler_input;

typedef struct gh_compiler_output {
    char *log, *cubin, *ptx, *symbols[2]; /* one symbol for each name */
    int64_t cubin_bytes;
} gh_compiler_output;

/* Fails with GH_ERR_FORMAT if the log says why. Whatever the result, gh_compiler_output_clear must follow. */
gh_status gh_compiler_run(const gh_compiler_input *input, gh_compiler_output *output);
void gh_compiler_output_clear(gh_compiler_output *output);

/* A kernel on one device, which owns it until it closes. */
typedef struct gh_function gh_function;

typedef struct gh_function_spec {
    const char *image; /* for a GPU: a cubin or PTX, with a NUL after it */
    const char *ptx;   /* for the CPU and the fake GPU; NULL for a ready cubin */
    int64_t ptx_bytes;
    const char *path; /* what messages call PTX that has no source lines */
    const char *symbol;
    gh_name op_name, kernel_name; /* in traces; a GPU's collector gives the second itself */
    int32_t parameter_count, argument_bytes;
    int32_t offsets[GH_MAX_PARAMETERS]; /* of each parameter in a call's arguments */
} gh_function_spec;

/* On the CPU, GH_ERR_DEVICE says that the PTX has something that cannot be run there. */
gh_status gh_function_load(gh_device *device, const gh_function_spec *spec, gh_function **out);

typedef struct gh_launch_shape {
    uint32_t grid[3], block[3];
    uint32_t cluster[3]; /* zeros: none */
    uint32_t shared_bytes;
    bool is_cooperative; /* its blocks wait for each other */
} gh_launch_shape;

typedef struct gh_call {
    gh_launch_shape shape;
    int64_t flops, bytes; /* -1 if unknown */
    char *arguments;      /* aligned to GH_MAX_PARAMETER_ALIGNMENT */
    /* The tensors whose addresses are among the arguments, all on the function's device. */
    int32_t tensor_count;
    gh_tensor *tensors[GH_MAX_PARAMETERS];
    bool is_written[GH_MAX_PARAMETERS];
    int32_t parameters[GH_MAX_PARAMETERS]; /* that each is given to */
    bool has_addresses; /* other arguments are FFI pointers, or structs that may hold some */
    /* On the CPU: whether to count even outside a trace, and if not 0, how many blocks to run. */
    bool is_inspected;
    int64_t sample_blocks;
} gh_call;

/* Queues the call on the current stream, recorded as gh_dispatch would. While a graph is being captured, it
 * sets *number to the call's in that graph. */
gh_status gh_function_call(gh_function *function, const gh_call *call, gh_name source, int32_t *number);

/* Copies host memory to the start of a variable of the function's module, in order with the current stream's
 * work. */
gh_status gh_function_set_variable(gh_function *function, const char *symbol, const void *data,
                                   int64_t size_bytes);

/* What the CPU counted in the function's latest launch that was traced or inspected, for each line that ran.
 */
const gh_line_counts *gh_function_counts(const gh_function *function, int32_t *count);

/* Lets kernels on the CPU reach the tensor's memory by its address, without the tensor being an argument. */
void gh_tensor_lend(const gh_tensor *tensor);

/* Later replays make this call instead, with the cluster of the captured one. */
gh_status gh_graph_update(gh_graph *graph, int32_t number, const gh_call *call);
