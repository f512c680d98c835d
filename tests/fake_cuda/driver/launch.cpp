// Launching kernels: a module's, whose PTX is executed, and the fake libraries'.
#include "address_space.hpp"
#include "capture.hpp"
#include "counting.hpp"
#include "function.hpp"

#include <cstring>
#include <cuda_runtime_api.h>
#include <cupti_runtime_cbid.h>
#include <generated_cuda_runtime_api_meta.h>

using namespace fake;

namespace {

using Shape = unsigned[3];

// A launch's arguments, copied when it is made and laid out as the image says.
class Arguments {
    struct alignas(128) Line {
        char bytes[128];
    };
    std::vector<Line> lines;
    std::vector<void *> addresses;

    static const char *packed_buffer(const KernelImage &image, void **extra)
    {
        const char *buffer = nullptr;
        const size_t *size_bytes = nullptr;
        for (; uintptr_t(extra[0]) != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
            if (uintptr_t(extra[0]) == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
                buffer = static_cast<const char *>(extra[1]);
            else if (uintptr_t(extra[0]) == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
                size_bytes = static_cast<const size_t *>(extra[1]);
            else
                refuse(CUDA_ERROR_INVALID_VALUE, "`extra` has the unknown key %p", extra[0]);
        }
        if (!buffer || !size_bytes)
            refuse(CUDA_ERROR_INVALID_VALUE, "`extra` needs both a buffer and its size");
        if (*size_bytes != image.parameter_bytes())
            refuse(CUDA_ERROR_INVALID_VALUE, "%s takes %zu bytes of parameters, not %zu", image.name.c_str(),
                   image.parameter_bytes(), *size_bytes);
        return buffer;
    }

public:
    Arguments(const KernelImage &image, void **values, void **extra)
        : lines(image.parameter_bytes() / sizeof(Line) + 1)
    {
        if (values && extra)
            refuse(CUDA_ERROR_INVALID_VALUE, "%s is given both kernelParams and extra", image.name.c_str());
        const char *buffer = extra && !image.parameters.empty() ? packed_buffer(image, extra) : nullptr;
        for (const KernelParameter &parameter : image.parameters) {
            const void *value = buffer   ? buffer + parameter.offset
                                : values ? values[addresses.size()]
                                         : nullptr;
            if (!value)
                refuse(CUDA_ERROR_INVALID_VALUE, "parameter %zu of %s is missing", addresses.size(),
                       image.name.c_str());
            addresses.push_back(reinterpret_cast<char *>(lines.data()) + parameter.offset);
            memcpy(addresses.back(), value, parameter.size_bytes);
        }
    }

    void give_to(gh_ptx_launch &launch) const
    {
        launch.arguments = addresses.data();
        launch.argument_count = int32_t(addresses.size());
        launch.arguments_end = lines.data() + lines.size();
    }
};

std::shared_ptr<Work> describe_kernel(const char *name, const Shape grid, const Shape block,
                                      unsigned launch_bound)
{
    auto work = std::make_shared<Work>();
    work->type = CU_GRAPH_NODE_TYPE_KERNEL;
    work->kernel_name = name;
    for (int axis = 0; axis < 3; axis++) {
        unsigned max_grid = device_attribute(CUdevice_attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis));
        unsigned max_block = device_attribute(CUdevice_attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis));
        if (grid[axis] == 0 || grid[axis] > max_grid)
            refuse(CUDA_ERROR_INVALID_VALUE, "%s: grid %c is %u, not 1 to %u", name, "xyz"[axis], grid[axis],
                   max_grid);
        if (block[axis] == 0 || block[axis] > max_block)
            refuse(CUDA_ERROR_INVALID_VALUE, "%s: block %c is %u, not 1 to %u", name, "xyz"[axis],
                   block[axis], max_block);
        work->grid[axis] = grid[axis];
        work->block[axis] = block[axis];
    }
    if (block[0] * block[1] * block[2] > launch_bound)
        refuse(CUDA_ERROR_INVALID_VALUE, "%s: a block has %u threads, and the limit is %u", name,
               block[0] * block[1] * block[2], launch_bound);
    return work;
}

void fail_if_chosen(const char *name)
{
    static const char *faulty = fake_setting("fault_kernel");
    if (faulty && strstr(name, faulty))
        refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "kernel %s: FAKE_CUDA sets fault_kernel", name);
}

void submit_kernel(CUstream handle, WorkPointer work)
{
    std::shared_ptr<Stream> stream = stream_of(handle);
    stream->check_is_current("stream");
    submit(*stream, std::move(work));
}

void load_at_first_launch(Function &function)
{
    if (function.decoded)
        return;
    uint64_t start_ns = realtime_ns();
    function.decoded = function.code->decode(function.image.name);
    if (const Tool *tool = attached_tool())
        tool->function_loaded(current_correlation_id(), start_ns, realtime_ns());
}

WorkPointer describe_launch(const cuLaunchKernel_params &call)
{
    std::shared_ptr<Function> function = function_of(call.f);
    function->check_is_current("function");
    const KernelImage &image = function->image;
    const Shape grid = {call.gridDimX, call.gridDimY, call.gridDimZ};
    const Shape block = {call.blockDimX, call.blockDimY, call.blockDimZ};
    std::shared_ptr<Work> work = describe_kernel(image.name.c_str(), grid, block, image.launch_bound);
    if (block[0] * block[1] * block[2] > function->max_threads())
        refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "%s: with %u registers a block can have only %u threads",
               image.name.c_str(), image.registers, function->max_threads());
    if (call.sharedMemBytes > function->max_dynamic_shared_bytes)
        refuse(CUDA_ERROR_INVALID_VALUE,
               "%s: %u bytes of dynamic shared memory, and the function's limit is %u", image.name.c_str(),
               call.sharedMemBytes, function->max_dynamic_shared_bytes);
    load_at_first_launch(*function);
    work->registers = image.registers;
    work->static_shared_bytes = image.static_shared_bytes;
    work->dynamic_shared_bytes = call.sharedMemBytes;
    work->local_bytes = image.local_bytes;

    auto arguments = std::make_shared<Arguments>(image, call.kernelParams, call.extra);
    gh_ptx_launch launch = {};
    std::copy(grid, grid + 3, launch.grid);
    std::copy(block, block + 3, launch.block);
    launch.shared_bytes = call.sharedMemBytes;
    arguments->give_to(launch);
    work->run = [function, arguments, launch, description = current_description()] {
        const char *name = function->image.name.c_str();
        if (function->is_unloaded)
            refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "kernel %s: its module has been unloaded", name);
        fail_if_chosen(name);
        execute(function->decoded, name, launch, description);
    };
    return work;
}

void check_cooperation(const CUlaunchConfig &config, CUfunction function)
{
    int threads = int(config.blockDimX * config.blockDimY * config.blockDimZ);
    uint64_t most = uint64_t(resident_blocks(*function_of(function), threads, config.sharedMemBytes)) *
                    device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    if (uint64_t(config.gridDimX) * config.gridDimY * config.gridDimZ > most)
        refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "only %zu of its blocks can run at once",
               size_t(most));
}

// A cluster's blocks run like any others, so only its size is looked at.
void check_attributes(const CUlaunchConfig &config, CUfunction function)
{
    constexpr unsigned portable_cluster_blocks = 8;
    for (unsigned index = 0; index < config.numAttrs; index++) {
        const CUlaunchAttribute &attribute = (&output(config.attrs))[index];
        if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
            check_cooperation(config, function);
            continue;
        }
        if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            refuse(CUDA_ERROR_NOT_SUPPORTED, "launch attribute %d is not imitated", attribute.id);
        auto [x, y, z] = attribute.value.clusterDim;
        if (compute_capability() < 90)
            refuse(CUDA_ERROR_NOT_SUPPORTED, "sm_%d has no clusters", compute_capability());
        if (x * y * z - 1 >= portable_cluster_blocks || config.gridDimX % x || config.gridDimY % y ||
            config.gridDimZ % z)
            refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the grid cannot be cut into clusters of %u x %u x %u", x,
                   y, z);
    }
}

struct LibraryKernel : fake_library_kernel {
    explicit LibraryKernel(const fake_library_kernel &kernel) : fake_library_kernel(kernel) {}
    LibraryKernel(const LibraryKernel &) = delete;

    ~LibraryKernel()
    {
        if (release)
            release(payload);
    }
};

void launch_library_kernel(CUstream stream, const std::shared_ptr<LibraryKernel> &kernel)
{
    std::shared_ptr<Work> work =
        describe_kernel(kernel->name, kernel->grid, kernel->block, GH_PTX_MAX_BLOCK_THREADS);
    if (kernel->shared_bytes >
        unsigned(device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)))
        refuse(CUDA_ERROR_INVALID_VALUE, "%s: the device lacks %u bytes of shared memory", kernel->name,
               kernel->shared_bytes);
    work->registers = kernel->registers;
    work->dynamic_shared_bytes = kernel->shared_bytes;
    work->run = [kernel] {
        fail_if_chosen(kernel->name);
        if (samples_blocks())
            return;
        open_ranges_that_are_checked(true);
        CUresult result = kernel->run(kernel->payload);
        open_ranges_that_are_checked(false);
        if (result != CUDA_SUCCESS)
            refuse(result, "kernel %s failed", kernel->name);
        if (const Allocation *overrun = find_overrun())
            refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "kernel %s wrote just outside the %zu bytes at %p",
                   kernel->name, overrun->size_bytes, static_cast<void *>(overrun->start));
    };
    submit_kernel(stream, work);
}

} // namespace

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **values, void **extra)
{
    const cuLaunchKernel_params call = {function, grid_x,       grid_y, grid_z, block_x, block_y,
                                        block_z,  shared_bytes, stream, values, extra};
    const std::string name = function_name(function);
    return CALL_WITH(cuLaunchKernel, &call).of_kernel(name.c_str())(Needs::context, [&] {
        submit_kernel(stream, describe_launch(call));
    });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **values, void **extra)
{
    const std::string name = function_name(function);
    return CALL(cuLaunchKernelEx, config, function, values, extra)
        .of_kernel(name.c_str())(Needs::context, [&] {
            check_attributes(output(config), function);
            submit_kernel(config->hStream,
                          describe_launch({function, config->gridDimX, config->gridDimY, config->gridDimZ,
                                           config->blockDimX, config->blockDimY, config->blockDimZ,
                                           config->sharedMemBytes, config->hStream, values, extra}));
        });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec exec, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS_v2 *given)
{
    return CALL(cuGraphExecKernelNodeSetParams_v2, exec, node, given)(Needs::context, [&] {
        const CUDA_KERNEL_NODE_PARAMS_v2 &with = output(given);
        if (with.kern || with.ctx)
            refuse(CUDA_ERROR_NOT_SUPPORTED, "`kern` and `ctx` are not imitated, and must be zero");
        replace_work(exec, node,
                     describe_launch({with.func, with.gridDimX, with.gridDimY, with.gridDimZ, with.blockDimX,
                                      with.blockDimY, with.blockDimZ, with.sharedMemBytes, nullptr,
                                      with.kernelParams, with.extra}));
    });
}

CUresult fake_launch_library_kernel(CUstream stream, const fake_library_kernel *described)
{
    auto kernel = std::make_shared<LibraryKernel>(*described);
    const Shape &grid = kernel->grid, &block = kernel->block;
    const cudaLaunchKernel_v7000_params outer = {
        kernel->name, {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]},
        nullptr,      kernel->shared_bytes,        stream};
    const cuLaunchKernel_params inner = {nullptr,  grid[0],  grid[1],  grid[2],
                                         block[0], block[1], block[2], kernel->shared_bytes,
                                         stream,   nullptr,  nullptr};
    Call runtime_call(
        {Layer::runtime, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "cudaLaunchKernel", &outer});
    return runtime_call.of_kernel(kernel->name).around([&] {
        return CALL_WITH(cuLaunchKernel, &inner).of_kernel(kernel->name)(Needs::context, [&] {
            launch_library_kernel(stream, kernel);
        });
    });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
    return CALL(cuLaunchHostFunc, stream, function, argument)(Needs::context, [&] {
        if (!function)
            refuse(CUDA_ERROR_INVALID_VALUE, "the function is NULL");
        auto work = std::make_shared<Work>();
        work->type = CU_GRAPH_NODE_TYPE_HOST;
        work->run = [function, argument] {
            close_device_memory();
            function(argument);
        };
        submit(*stream_of(stream), work);
    });
}
