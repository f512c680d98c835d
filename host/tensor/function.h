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

/* The launch as the back end takes it. It refers to `arguments`, and to `addresses`, which this fills. */
gh_function_launch gh_function_prepare(const gh_function *function, const gh_launch_shape *shape,
                                       char *arguments, void *addresses[GH_MAX_PARAMETERS]);

/* As gh_run_launch, for work without a launch record. `node` is for a capture on a GPU, and otherwise NULL.
 */
gh_status gh_function_run(const gh_function *function, const gh_launch_shape *shape, char *arguments,
                          const gh_work *work, gh_backend_node **node);

/* For an idle device that is closing. */
void gh_functions_unload(gh_device *device);
