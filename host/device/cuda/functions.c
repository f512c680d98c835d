#include "device/cuda/functions.h"

struct gh_backend_function {
    CUmodule module;
    CUfunction handle;
    uint32_t allowed_shared_bytes; /* the most dynamic shared memory that it has opted in to */
};

gh_status gh_cuda_function_load(gh_gpu *gpu, const gh_function_spec *spec, gh_backend_function **out)
{
    GH_TRY(gh_gpu_enter(gpu));
    if (gh_library_bind(&gh_cu.library, gh_driver_kernel_symbols, &gh_cu) != GH_OK)
        return gh_fail(GH_ERR_DEVICE, "%s; your own kernels need driver 545 or later", gh_last_error());
    gh_backend_function *function = calloc(1, sizeof *function);
    if (!function)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a kernel");
    CUstreamCaptureMode mode = gh_gpu_begin_setup(gpu);
    CUresult result = gh_cu.module_load(&function->module, spec->image);
    if (result == CUDA_SUCCESS) {
        result = gh_cu.module_function(&function->handle, function->module, spec->symbol);
        if (result != CUDA_SUCCESS)
            gh_cu.module_unload(function->module);
    }
    gh_gpu_end_setup(gpu, mode);
    if (result == CUDA_SUCCESS) {
        if (gh_cu.checker && spec->ptx)
            gh_cu.checker->attach_ptx(function->module, spec->ptx, spec->path, false);
        *out = function;
        return GH_OK;
    }
    free(function);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return gh_fail(GH_ERR_DEVICE,
                       "cannot load it on cuda:%d: %s; compile it for this GPU and driver (%s)",
                       gpu->info->index, gh_driver_error_text(result).text, gpu->info->details);
    return gh_gpu_check(gpu, result, "load it");
}

void gh_cuda_function_unload(gh_gpu *gpu, gh_backend_function *function)
{
    if (gh_gpu_enter(gpu) == GH_OK)
        gh_cu.module_unload(function->module);
    free(function);
}

gh_status gh_cuda_function_variable(gh_gpu *gpu, gh_backend_function *function, const char *symbol,
                                    void **memory, size_t *size_bytes)
{
    GH_TRY(gh_gpu_enter(gpu));
    CUdeviceptr address = 0;
    CUresult result = gh_cu.module_variable(&address, size_bytes, function->module, symbol);
    *memory = (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    return result == CUDA_ERROR_NOT_FOUND ? GH_OK : gh_gpu_check(gpu, result, "find a variable");
}

/* Static plus dynamic shared memory may pass 48 KiB only by request. Below it, asking does no harm. */
static gh_status allow_shared(gh_gpu *gpu, const gh_function_launch *launch)
{
    gh_backend_function *function = launch->function;
    uint32_t size_bytes = launch->shape.shared_bytes;
    if (size_bytes <= function->allowed_shared_bytes)
        return GH_OK;
    CUstreamCaptureMode mode = gh_gpu_begin_setup(gpu);
    CUresult result = gh_cu.function_set_attribute(
        function->handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)size_bytes);
    gh_gpu_end_setup(gpu, mode);
    if (result == CUDA_ERROR_INVALID_VALUE)
        return gh_fail(GH_ERR_ARGUMENT, "a block on cuda:%d cannot have %u bytes of dynamic shared memory",
                       gpu->info->index, size_bytes);
    GH_TRY(gh_gpu_check(gpu, result, "allow shared memory"));
    function->allowed_shared_bytes = size_bytes;
    return GH_OK;
}

/* With NULL, it ends the description. */
static void describe(const gh_function_launch *launch)
{
    if (gh_cu.checker && launch)
        gh_cu.checker->describe(launch->reach.tensors, launch->reach.tensor_count, launch->reach.find_memory,
                                gh_interrupt_signal);
    else if (gh_cu.checker)
        gh_cu.checker->describe(NULL, -1, false, NULL);
}

static CUresult queue(CUstream stream, const gh_function_launch *launch)
{
    const gh_launch_shape *shape = &launch->shape;
    const uint32_t *grid = shape->grid, *block = shape->block, *cluster = shape->cluster;
    CUlaunchAttribute attributes[2];
    unsigned count = 0;
    if (cluster[0] > 0)
        attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                  .value.clusterDim = {cluster[0], cluster[1], cluster[2]}};
    if (shape->is_cooperative)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    if (count == 0)
        return gh_cu.launch(launch->function->handle, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                            shape->shared_bytes, stream, launch->arguments, NULL);
    CUlaunchConfig config = {grid[0], grid[1],    grid[2], block[0], block[1], block[2], shape->shared_bytes,
                             stream,  attributes, count};
    return gh_cu.launch_with(&config, launch->function->handle, launch->arguments, NULL);
}

/* What was captured last is all that the stream's next work would depend on. */
static gh_status find_node(gh_gpu *gpu, CUstream stream, gh_backend_node **node)
{
    CUstreamCaptureStatus status;
    const CUgraphNode *tips = NULL;
    size_t count = 0;
    GH_TRY(gh_gpu_check(gpu, gh_cu.capture_info(stream, &status, NULL, NULL, &tips, NULL, &count),
                        "find its node"));
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1)
        return gh_fail(GH_ERR_DEVICE, "the driver does not say which node of the graph the launch became");
    *node = (gh_backend_node *)tips[0];
    return GH_OK;
}

gh_status gh_cuda_function_launch(gh_gpu *gpu, gh_backend_stream *stream, const gh_function_launch *launch,
                                  gh_backend_node **node)
{
    GH_TRY(gh_gpu_enter(gpu));
    GH_TRY(allow_shared(gpu, launch));
    describe(launch);
    CUresult result = queue((CUstream)stream, launch);
    describe(NULL);
    GH_TRY(gh_gpu_check(gpu, result, "launch it"));
    return node ? find_node(gpu, (CUstream)stream, node) : GH_OK;
}

gh_status gh_cuda_function_update(gh_gpu *gpu, CUgraphExec instance, CUgraphNode node,
                                  const gh_function_launch *launch)
{
    GH_TRY(allow_shared(gpu, launch));
    const gh_launch_shape *shape = &launch->shape;
    CUDA_KERNEL_NODE_PARAMS_v2 parameters = {.func = launch->function->handle,
                                             .gridDimX = shape->grid[0],
                                             .gridDimY = shape->grid[1],
                                             .gridDimZ = shape->grid[2],
                                             .blockDimX = shape->block[0],
                                             .blockDimY = shape->block[1],
                                             .blockDimZ = shape->block[2],
                                             .sharedMemBytes = shape->shared_bytes,
                                             .kernelParams = launch->arguments};
    describe(launch);
    CUresult result = gh_cu.instance_set_kernel(instance, node, &parameters);
    describe(NULL);
    return gh_gpu_check(gpu, result, "update its node");
}
