/* Opening a GPU, and its memory, streams and events. A stream's or an event's handle is the driver's own. */
#include "device/cuda/backend.h"

#include "device/cuda/attention.h"
#include "device/cuda/convolution.h"
#include "device/cuda/functions.h"
#include "device/cuda/gemm.h"
#include "device/cuda/graphs.h"
#include "device/cuda/launches.h"
#include "device/cuda/line_counts.h"
#include "device/cuda/transfers.h"
#include "device/extent.h"
#include "trace/cupti/collector.h"

#include <stdio.h>

/* Left to CUPTI's buffers, the libraries' lazily loaded kernels and graphs. */
enum { SPARE_BYTES = 256 << 20 };

static gh_status stream_create(gh_gpu *gpu, gh_backend_stream **out)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_gpu_check(gpu, gh_cu.stream_create((CUstream *)out, CU_STREAM_NON_BLOCKING), "make a stream");
}

static gh_status clear_fault(gh_gpu *gpu)
{
    *gpu->fault = (gh_fault){0};
    GH_TRY(gh_gpu_check(gpu, gh_cu.set_bytes(gpu->fault_claim, 0, sizeof(int32_t), gpu->own_stream),
                        "set memory"));
    return gh_gpu_check(gpu, gh_cu.stream_synchronize(gpu->own_stream), "wait");
}

static gh_status open_error_slot(gh_gpu *gpu)
{
    void *slot;
    GH_TRY(gh_gpu_check(gpu, gh_cu.pinned_allocate(&slot, sizeof(gh_fault), CU_MEMHOSTALLOC_DEVICEMAP),
                        "pin host memory"));
    gpu->fault = slot;
    GH_TRY(gh_gpu_check(gpu, gh_cu.pinned_address(&gpu->mapped_fault, slot, 0), "map host memory"));
    GH_TRY(gh_gpu_check(gpu, gh_cu.allocate(&gpu->fault_claim, sizeof(int32_t)), "allocate"));
    return clear_fault(gpu);
}

static gh_status read_attribute(gh_gpu *gpu, CUdevice_attribute attribute, int *value)
{
    return gh_gpu_check(gpu, gh_cu.device_attribute(value, attribute, gpu->device), "read an attribute");
}

static gh_status describe(gh_gpu *gpu, const gh_kernel_images **images)
{
    gh_device_info *info = gpu->info;
    int major, minor, processors, cache_bytes;
    GH_TRY(gh_gpu_check(gpu, gh_cu.device_get(&gpu->device, info->index), "find the GPU"));
    GH_TRY(
        gh_gpu_check(gpu, gh_cu.device_name(info->model, sizeof info->model, gpu->device), "read the name"));
    GH_TRY(read_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    GH_TRY(read_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    GH_TRY(read_attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &processors));
    GH_TRY(read_attribute(gpu, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes));
    info->cache_bytes = cache_bytes;
    *images = gh_kernel_images_for(10 * major + minor);
    if (!*images)
        return gh_fail(GH_ERR_DEVICE,
                       "%s has compute capability %d.%d, and gpuhost needs 8.0 (A100, RTX 30) or later; use "
                       "another GPU, or --device cpu",
                       info->model, major, minor);
    GH_TRY(gh_cublaslt_load());
    snprintf(info->details, sizeof info->details, "sm_%d%d%s, %d SMs, driver for CUDA %.16s, cuBLASLt %.32s",
             major, minor, (*images)->is_ptx ? " from PTX" : "", processors,
             gh_cuda_version_text(gh_cu.cuda_version).text,
             gh_library_version_text(gh_lt.cublasLtGetVersion()).text);
    return GH_OK;
}

static gh_status start(gh_gpu *gpu)
{
    const gh_kernel_images *images;
    GH_TRY(describe(gpu, &images));
    GH_TRY(gh_gpu_check(gpu, gh_cu.context_retain(&gpu->context, gpu->device), "make a context"));
    GH_TRY(stream_create(gpu, (gh_backend_stream **)&gpu->own_stream));
    GH_TRY(gh_modules_load(gpu, images));
    GH_TRY(open_error_slot(gpu));
    GH_TRY(gh_transfers_open(gpu));
    GH_TRY(gh_gemm_open(gpu));

    size_t free_bytes, total_bytes;
    GH_TRY(gh_gpu_check(gpu, gh_cu.memory_info(&free_bytes, &total_bytes), "read the free memory"));
    gpu->info->capacity_bytes =
        (int64_t)(free_bytes - (free_bytes / 8 < SPARE_BYTES ? free_bytes / 8 : SPARE_BYTES));
    return GH_OK;
}

static void close_gpu(gh_gpu *gpu)
{
    if (gpu->context) {
        (void)gh_gpu_enter(gpu);
        gh_convolution_close(gpu);
        gh_attention_close(gpu);
        gh_gemm_close(gpu);
        gh_transfers_close(gpu);
        gh_modules_unload(gpu);
        if (gpu->fault_claim)
            gh_cu.deallocate(gpu->fault_claim);
        if (gpu->fault)
            gh_cu.pinned_deallocate(gpu->fault);
        if (gpu->own_stream)
            gh_cu.stream_destroy(gpu->own_stream);
        gh_gpu_leave(gpu);
        gh_cu.context_release(gpu->device);
    }
    free(gpu->own_blocks.items);
    free(gpu);
}

static gh_status open_gpu(int32_t index, int32_t threads, gh_device_info *info, gh_gpu **out)
{
    GH_TRY(gh_driver_load());
    if (index < 0 || index >= gh_cu.gpu_count)
        return gh_fail(GH_ERR_ARGUMENT, "there is no cuda:%d; the driver sees %d GPU%s, counted from 0",
                       index, gh_cu.gpu_count, gh_cu.gpu_count == 1 ? "" : "s");
    gh_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the cuda device");
    gpu->info = info;
    gh_status status = start(gpu);
    if (status == GH_OK) {
        *out = gpu;
        return GH_OK;
    }
    char cause[GH_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", gh_last_error());
    close_gpu(gpu);
    return gh_fail(status, "%s", cause);
}

static gh_status allocate(gh_gpu *gpu, int64_t size_bytes, void **out)
{
    GH_TRY(gh_gpu_enter(gpu));
    CUdeviceptr address = 0;
    CUstreamCaptureMode mode = gh_gpu_begin_setup(gpu);
    CUresult result = gh_cu.allocate(&address, (size_t)size_bytes);
    gh_gpu_end_setup(gpu, mode);
    *out = gh_pointer_of(address);
    return gh_gpu_check(gpu, result, "allocate");
}

static void deallocate(gh_gpu *gpu, void *memory, int64_t size_bytes)
{
    if (gh_gpu_enter(gpu) == GH_OK)
        gh_cu.deallocate(gh_address_of(memory));
}

static gh_status upload(gh_gpu *gpu, gh_backend_stream *stream, void *to, const void *from, size_t size_bytes)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_transfer_up(gpu, (CUstream)stream, to, from, size_bytes);
}

static gh_status download(gh_gpu *gpu, gh_backend_stream *stream, void *to, const void *from,
                          size_t size_bytes)
{
    GH_TRY(gh_gpu_enter(gpu));
    GH_TRY(gh_transfer_down(gpu, (CUstream)stream, to, from, size_bytes));
    gpu->has_just_waited = true;
    return GH_OK;
}

static void describe_operands(const gh_launch *record)
{
    gh_ptx_memory operands[GH_MAX_INPUTS + GH_MAX_OUTPUTS + GH_LISTS * GH_MAX_LISTED];
    int32_t count = 0;
    for (int32_t i = 0; i < GH_MAX_OUTPUTS; i++)
        if (record->outputs[i].data)
            operands[count++] = gh_array_extent(&record->outputs[i], -1, "output", i + 1);
    for (int32_t i = 0; i < GH_MAX_INPUTS; i++)
        if (record->inputs[i].data)
            operands[count++] = gh_array_extent(&record->inputs[i], -1, "input", i + 1);
    for (int list = 0; list < GH_LISTS; list++) {
        for (int32_t i = 1; i < record->listed.count && record->listed.data[list][0]; i++) {
            gh_array member = gh_listed_array(record, list, i);
            operands[count++] = gh_array_extent(&member, -1, "listed tensor", i + 1);
        }
    }
    gh_cu.checker->describe(operands, count, true, gh_interrupt_signal); /* It also has scratch memory. */
}

static gh_status launch(gh_gpu *gpu, gh_backend_stream *stream, const gh_launch *record, gh_scratch *scratch)
{
    GH_TRY(gh_gpu_enter(gpu));
    if (gh_cu.checker)
        describe_operands(record);
    gh_status status = gh_queue_launch(&(gh_queue){gpu, (CUstream)stream, scratch, record->modes}, record);
    if (gh_cu.checker)
        gh_cu.checker->describe(NULL, -1, false, NULL);
    return status;
}

static bool checks_kernels(void)
{
    return gh_cu.checker;
}

static void stream_destroy(gh_gpu *gpu, gh_backend_stream *stream)
{
    if (gh_gpu_enter(gpu) == GH_OK)
        gh_cu.stream_destroy((CUstream)stream);
}

static gh_status stream_synchronize(gh_gpu *gpu, gh_backend_stream *stream, gh_fault *fault)
{
    bool is_idle = gpu->has_just_waited;
    gpu->has_just_waited = false;
    GH_TRY(gh_gpu_enter(gpu));
    if (!is_idle)
        GH_TRY(gh_gpu_check(
            gpu, stream ? gh_cu.stream_synchronize((CUstream)stream) : gh_cu.context_synchronize(), "wait"));
    const char *finding = gh_cu.checker ? gh_cu.checker->take_finding() : NULL;
    if (finding)
        return gh_fail(GH_ERR_DEVICE, "%s", finding);
    /* A kernel on another stream may be writing the slot, and sets this last. */
    if (!__atomic_load_n(&gpu->fault->occurred, __ATOMIC_ACQUIRE))
        return GH_OK;
    *fault = *gpu->fault;
    return clear_fault(gpu);
}

static gh_status stream_wait(gh_gpu *gpu, gh_backend_stream *stream, gh_backend_event *event)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_gpu_check(gpu, gh_cu.stream_wait((CUstream)stream, (CUevent)event, 0), "make a stream wait");
}

static gh_status event_create(gh_gpu *gpu, gh_backend_event **out)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_gpu_check(gpu, gh_cu.event_create((CUevent *)out, CU_EVENT_DEFAULT), "make an event");
}

static void event_destroy(gh_gpu *gpu, gh_backend_event *event)
{
    if (event && gh_gpu_enter(gpu) == GH_OK)
        gh_cu.event_destroy((CUevent)event);
}

static gh_status event_record(gh_gpu *gpu, gh_backend_event *event, gh_backend_stream *stream)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_gpu_check(gpu, gh_cu.event_record((CUevent)event, (CUstream)stream), "record an event");
}

static gh_status event_query(gh_gpu *gpu, gh_backend_event *event, bool *has_happened)
{
    GH_TRY(gh_gpu_enter(gpu));
    CUresult result = gh_cu.event_query((CUevent)event);
    *has_happened = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? GH_OK : gh_gpu_check(gpu, result, "query an event");
}

static gh_status event_synchronize(gh_gpu *gpu, gh_backend_event *event)
{
    GH_TRY(gh_gpu_enter(gpu));
    return gh_gpu_check(gpu, gh_cu.event_synchronize((CUevent)event), "wait for an event");
}

static gh_status event_elapsed(gh_gpu *gpu, gh_backend_event *start, gh_backend_event *end,
                               int64_t *elapsed_ns)
{
    GH_TRY(gh_gpu_enter(gpu));
    float elapsed_ms = 0;
    CUresult result = gh_cu.event_elapsed(&elapsed_ms, (CUevent)start, (CUevent)end);
    *elapsed_ns = (int64_t)(elapsed_ms * 1e6);
    return gh_gpu_check(gpu, result, "time two events");
}

/* cuProfilerStart and Stop only signal an attached tool, so their results do not matter. */

static void trace_begin(gh_gpu *gpu)
{
    gh_device_info *info = gpu->info;
    if (gh_gpu_enter(gpu) == GH_OK) {
        gh_cu.profiler_start();
        gh_line_counts_begin();
        gpu->is_collecting =
            gh_collector_attach(gh_cu.cuda_version) == GH_OK && gh_collector_start() == GH_OK;
        if (!gpu->is_collecting)
            gh_line_counts_end();
    }
    if (!gpu->is_collecting && !gpu->death[0]) {
        snprintf(info->untimed_reason, sizeof info->untimed_reason, "%s", gh_last_error());
        info->is_left_to_tool = gh_collector_is_left_to_tool();
    }
}

static void trace_end(gh_gpu *gpu)
{
    bool is_alive = gh_gpu_enter(gpu) == GH_OK;
    if (gpu->is_collecting) {
        gh_collector_stop();
        gh_line_counts_end();
    }
    gpu->is_collecting = false;
    if (is_alive)
        gh_cu.profiler_stop();
}

const gh_backend gh_cuda_backend = {
    .kind = "cuda",
    .open = open_gpu,
    .close = close_gpu,
    .allocate = allocate,
    .deallocate = deallocate,
    .upload = upload,
    .download = download,
    .launch = launch,
    .function_load = gh_cuda_function_load,
    .function_unload = gh_cuda_function_unload,
    .function_launch = gh_cuda_function_launch,
    .function_variable = gh_cuda_function_variable,
    .checks_kernels = checks_kernels,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
    .trace_begin = trace_begin,
    .trace_end = trace_end,
    .graph_begin = gh_cuda_graph_begin,
    .graph_node_count = gh_cuda_graph_node_count,
    .graph_end = gh_cuda_graph_end,
    .graph_launch = gh_cuda_graph_launch,
    .graph_update = gh_cuda_graph_update,
    .graph_destroy = gh_cuda_graph_destroy,
};
