// Modules, and the limits of a launch.
#include "gpu.hpp"

static int attribute_of(CUfunction function, CUfunction_attribute attribute)
{
    int value;
    OK(cuFuncGetAttribute(&value, attribute, function));
    return value;
}

static void check_add_kernel(const Gpu &gpu)
{
    float *value = pinned_float(1);
    OK(gpu.add(gpu.stream, value, 2));
    OK(gpu.wait());
    EQUAL(*value, 3);
    REFUSED(gpu.launch("add", {1, 257}, value, 1, 1.0f), CUDA_ERROR_INVALID_VALUE, "the limit is 256");
}

static void check_cubin(const Gpu &gpu)
{
    check_add_kernel(gpu);
    EQUAL(attribute_of(gpu.function("block_sum"), CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), 128);
    EQUAL(attribute_of(gpu.function("add"), CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), 0);
    int registers = attribute_of(gpu.function("add"), CU_FUNC_ATTRIBUTE_NUM_REGS);
    CHECK(registers >= 4 && registers <= 16);
}

TEST(launch_reads_a_cubin_of_its_own_generation)
{
    Gpu gpu;
    CUfunction function;
    check_cubin(gpu);
    EQUAL(cuModuleGetFunction(&function, gpu.module, "absent"), CUDA_ERROR_NOT_FOUND);
    REFUSED(load_kernels(&gpu.module, "sm_80.cubin"), CUDA_ERROR_NO_BINARY_FOR_GPU,
            "sm_80 cannot run on sm_90");
    REFUSED(cuModuleLoadData(&gpu.module, "nonsense"), CUDA_ERROR_INVALID_IMAGE, "neither");
}

TEST_WITH(launch_reads_a_cubin_of_an_earlier_minor_version, "compute_capability=86")
{
    check_cubin(Gpu("sm_80.cubin"));
}

TEST_WITH(launch_reads_ptx, "compute_capability=120")
{
    check_add_kernel(Gpu("compute_80.ptx"));
}

TEST_WITH(launch_refuses_images_newer_than_the_driver, "driver_version=11080")
{
    CUcontext context;
    CUmodule module;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    REFUSED(load_kernels(&module, "compute_80.ptx"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "too new");
    REFUSED(load_kernels(&module, "sm_90.cubin"), CUDA_ERROR_INVALID_IMAGE, "too new");
}

TEST(launch_keeps_to_the_limits)
{
    Gpu gpu;
    CUfunction function = gpu.function("exit_before_barrier");
    auto launch = [&](unsigned grid_y, unsigned block_y, unsigned block_z) {
        return cuLaunchKernel(function, 1, grid_y, 1, 1, block_y, block_z, 0, gpu.stream, nullptr, nullptr);
    };
    REFUSED(launch(65536, 1, 1), CUDA_ERROR_INVALID_VALUE, "grid y is 65536");
    REFUSED(launch(0, 1, 1), CUDA_ERROR_INVALID_VALUE, "grid y is 0");
    REFUSED(launch(1, 1, 65), CUDA_ERROR_INVALID_VALUE, "block z is 65");
    REFUSED(launch(1, 64, 17), CUDA_ERROR_INVALID_VALUE, "1088 threads");
    OK(launch(65535, 1, 1));
    OK(gpu.wait());
    OK(cuModuleUnload(gpu.module));
    REFUSED(launch(1, 1, 1), CUDA_ERROR_INVALID_HANDLE, "not a live function");
}

TEST(launch_needs_leave_for_much_shared_memory)
{
    Gpu gpu;
    CUdeviceptr values = gpu.upload({1});
    auto allow = [&](int size_bytes) {
        return cuFuncSetAttribute(gpu.function("reverse"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  size_bytes);
    };
    OK(gpu.launch("reverse", {1, 1, 48 << 10}, values));
    REFUSED(gpu.launch("reverse", {1, 1, 49 << 10}, values), CUDA_ERROR_INVALID_VALUE, "dynamic shared");
    REFUSED(allow(228 << 10), CUDA_ERROR_INVALID_VALUE, "cannot be set");
    OK(allow(227 << 10));
    OK(gpu.launch("reverse", {1, 1, 227 << 10}, values));
    OK(gpu.wait());
}

TEST(launch_takes_a_packed_buffer_of_the_right_size)
{
    Gpu gpu;
    struct {
        float *value;
        int count;
        float amount;
    } packed = {pinned_float(1), 1, 4};
    size_t size_bytes = sizeof packed;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size_bytes,
                     nullptr};
    auto launch = [&] {
        return cuLaunchKernel(gpu.function("add"), 1, 1, 1, 1, 1, 1, 0, gpu.stream, nullptr, extra);
    };
    OK(launch());
    packed.amount = 100;
    OK(gpu.wait());
    EQUAL(*packed.value, 5);
    size_bytes -= 4;
    REFUSED(launch(), CUDA_ERROR_INVALID_VALUE, "takes 16 bytes of parameters, not 12");
}

TEST(launch_opens_device_memory_to_a_library)
{
    Gpu gpu;
    CUdeviceptr address = gpu.upload({3});
    OK(gpu.wait());
    LibraryUse use = {as_pointer<float>(address), true};
    OK(launch_doubling(gpu.stream, use));
    EQUAL(gpu.download(address, 1)[0], 6);
    OK(cuMemFree(address));
    OK(launch_doubling(gpu.stream, use));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "doubling");
    EQUAL(launch_doubling(gpu.stream, use), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(use.releases, 3);
}

TEST_WITH(launch_faults_the_chosen_kernel, "fault_kernel=posit")
{
    Gpu gpu;
    float *value = pinned_float(0);
    OK(gpu.add(gpu.stream, value, 1));
    OK(gpu.launch("require_positive", {1, 1}, 1));
    OK(gpu.add(gpu.stream, value, 1));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "require_positive");
    EQUAL(*value, 1);
}

TEST(launch_clusters_must_divide_the_grid)
{
    Gpu gpu;
    int value = 1;
    void *arguments[] = {&value};
    CUlaunchAttribute cluster = {};
    cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster.value.clusterDim = {2, 1, 1};
    CUlaunchConfig config = {4, 1, 1, 1, 1, 1, 0, gpu.stream, &cluster, 1};
    OK(cuLaunchKernelEx(&config, gpu.function("require_positive"), arguments, nullptr));
    config.gridDimX = 3;
    REFUSED(cuLaunchKernelEx(&config, gpu.function("require_positive"), arguments, nullptr),
            CUDA_ERROR_INVALID_CLUSTER_SIZE, "clusters of 2");
    OK(gpu.wait());
}
