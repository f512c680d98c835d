#include "device/cuda/modules.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };

const gh_kernel_images *gh_kernel_images_for(int32_t architecture)
{
    const gh_kernel_images *images = gh_embedded_kernels, *best = NULL;
    for (; !images->is_ptx; images++)
        if (images->architecture / 10 == architecture / 10 && images->architecture <= architecture)
            best = images;
    return best ? best : images->architecture <= architecture ? images : NULL;
}

/* On success the caller frees *out. */
static gh_status decompress(const char *start, const char *end, char **out)
{
    uint32_t size_bytes; /* gzip ends with it */
    memcpy(&size_bytes, end - sizeof size_bytes, sizeof size_bytes);
    *out = malloc(size_bytes);
    z_stream stream = {.next_in = (Bytef *)start,
                       .avail_in = (uInt)(end - start),
                       .next_out = (Bytef *)*out,
                       .avail_out = size_bytes};
    bool is_done =
        *out && inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    inflateEnd(&stream);
    if (is_done)
        return GH_OK;
    free(*out);
    *out = NULL;
    return gh_fail(GH_ERR_HOST_MEMORY, "cannot unpack the kernels: %s",
                   stream.msg ? stream.msg : "no host memory");
}

static gh_status load_module(gh_gpu *gpu, const gh_kernel_images *images, int index)
{
    gh_kernel_image image = images->modules[index];
    char *unpacked = NULL;
    if (images->is_compressed)
        GH_TRY(decompress(image.start, image.end, &unpacked));
    CUresult result = gh_cu.module_load(&gpu->modules[index], unpacked ? unpacked : image.start);
    free(unpacked); /* The driver keeps a copy. */
    return gh_gpu_check(gpu, result, "load the kernels");
}

gh_status gh_modules_load(gh_gpu *gpu, const gh_kernel_images *images)
{
    const gh_kernel_images *texts = images;
    while (!texts->is_ptx)
        texts++;
    for (int i = 0; i < GH_MODULE_COUNT; i++) {
        GH_TRY(load_module(gpu, images, i));
        if (gh_cu.checker)
            gh_cu.checker->attach_ptx(gpu->modules[i], texts->modules[i].start, "(built-in PTX)", true);
    }
    return GH_OK;
}

void gh_modules_unload(gh_gpu *gpu)
{
    gh_cache_clear(&gpu->functions, NULL);
    for (int i = 0; i < GH_MODULE_COUNT; i++)
        if (gpu->modules[i])
            gh_cu.module_unload(gpu->modules[i]);
}

static gh_short_text full_name(gh_kernel_name kernel)
{
    static const char *const endings[] = {"_f32", "_bf16", "_f16", "_vec4", "_any", "_integers", ""};
    gh_short_text made;
    snprintf(made.text, sizeof made.text, "gh_%s%s", kernel.name, endings[kernel.variant]);
    return made;
}

static gh_status check_kernel(gh_gpu *gpu, CUresult result, gh_kernel_name kernel)
{
    if (result == CUDA_SUCCESS)
        return GH_OK;
    char action[sizeof(gh_short_text) + 8];
    snprintf(action, sizeof action, "launch %s", full_name(kernel).text);
    return gh_gpu_check(gpu, result, action);
}

static gh_status find_function(gh_gpu *gpu, gh_kernel_name kernel, CUfunction *function)
{
    void **slot = gh_cache_slot(&gpu->functions, &kernel, sizeof kernel);
    if (!slot)
        return GH_ERR_HOST_MEMORY;
    if (!*slot) {
        CUstreamCaptureMode mode = gh_gpu_begin_setup(gpu);
        CUresult result =
            gh_cu.module_function(function, gpu->modules[kernel.module], full_name(kernel).text);
        gh_gpu_end_setup(gpu, mode);
        GH_TRY(check_kernel(gpu, result, kernel));
        *slot = *function;
    }
    *function = *slot;
    return GH_OK;
}

gh_status gh_queue_kernel(const gh_queue *queue, gh_kernel_name kernel, gh_grid grid, const void *parameters,
                          size_t size_bytes)
{
    if (grid.blocks == 0)
        return GH_OK;
    if (grid.blocks > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "%s would need %" PRId64 " blocks, which is more than a GPU takes",
                       full_name(kernel).text, grid.blocks);
    CUfunction function;
    GH_TRY(find_function(queue->gpu, kernel, &function));
    /* In this form the driver is told the size, and can refuse a struct that is not the kernel's. */
    void *buffer[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)parameters,
                      CU_LAUNCH_PARAM_BUFFER_SIZE, // NOLINT(performance-no-int-to-ptr)
                      &size_bytes, CU_LAUNCH_PARAM_END};
    return check_kernel(queue->gpu,
                        gh_cu.launch(function, (unsigned)grid.blocks, 1, 1, grid.threads_x, grid.threads_y, 1,
                                     0, queue->stream, NULL, buffer),
                        kernel);
}
