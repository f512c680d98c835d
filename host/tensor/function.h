/* A user's kernel, loaded on a device (bindings/kernel.h). */
#pragma once
#include "tensor/run_launch.h"

struct gh_function {
    gh_device *device;
    gh_function *next; /* of the device's */
    gh_backend_function *handle;
    gh_name op_name, kernel_name;
    int32_t parameter_count, argument_bytes;
    int32_t offsets[];
};

/* A call with all that running it needs, now or in a graph's replay. */
typedef struct gh_bound_call {
    const gh_function *function;
    gh_launch_shape shape;
    char *arguments;
    gh_ptx_memory *tensors; /* only on a device that checks kernels */
    int32_t tensor_count;
    bool has_addresses, is_inspected;
    int64_t sample_blocks;
} gh_bound_call;

/* It refers to the call's arguments, and to `tensors`, which this fills. */
gh_bound_call gh_function_bind(const gh_function *function, const gh_call *call,
                               gh_ptx_memory tensors[GH_MAX_PARAMETERS]);

/* The launch as the back end takes it. It refers to `call`, and to `addresses`, which this fills. */
gh_function_launch gh_function_prepare(const gh_bound_call *call, void *addresses[GH_MAX_PARAMETERS]);

/* As gh_run_launch, for work without a launch record. `node` is for a capture on a GPU, and otherwise NULL.
 */
gh_status gh_function_run(const gh_bound_call *call, const gh_work *work, gh_backend_node **node);

/* For an idle device that is closing. */
void gh_functions_unload(gh_device *device);
