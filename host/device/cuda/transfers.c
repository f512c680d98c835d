#include "device/cuda/transfers.h"

enum { SLAB_BYTES = 4 << 20 };

gh_status gh_transfers_open(gh_gpu *gpu)
{
    void *memory;
    GH_TRY(gh_gpu_check(gpu, gh_cu.pinned_allocate(&memory, (size_t)GH_SLAB_COUNT * SLAB_BYTES, 0),
                        "pin host memory"));
    for (size_t i = 0; i < GH_SLAB_COUNT; i++) {
        gpu->slabs[i].memory = (char *)memory + i * SLAB_BYTES;
        GH_TRY(gh_gpu_check(gpu, gh_cu.event_create(&gpu->slabs[i].idle, CU_EVENT_DISABLE_TIMING),
                            "make an event"));
    }
    return GH_OK;
}

void gh_transfers_close(gh_gpu *gpu)
{
    for (size_t i = 0; i < GH_SLAB_COUNT; i++)
        if (gpu->slabs[i].idle)
            gh_cu.event_destroy(gpu->slabs[i].idle);
    if (gpu->slabs[0].memory)
        gh_cu.pinned_deallocate(gpu->slabs[0].memory);
}

/* Room for a copy of at most a slab. One slab serves one stream, so that one event tells when it is idle. */
static gh_status reserve(gh_gpu *gpu, CUstream stream, size_t size_bytes, char **room)
{
    gh_slab *slab = &gpu->slabs[gpu->slab];
    if (slab->used_bytes > 0 && (slab->stream != stream || slab->used_bytes + size_bytes > SLAB_BYTES)) {
        gpu->slab = (gpu->slab + 1) % GH_SLAB_COUNT;
        slab = &gpu->slabs[gpu->slab];
        if (slab->used_bytes > 0)
            GH_TRY(gh_gpu_check(gpu, gh_cu.event_synchronize(slab->idle), "wait for a copy"));
        slab->used_bytes = 0;
    }
    *room = slab->memory + slab->used_bytes;
    slab->stream = stream;
    slab->used_bytes += (size_bytes + GH_ALIGNMENT_BYTES - 1) / GH_ALIGNMENT_BYTES * GH_ALIGNMENT_BYTES;
    return GH_OK;
}

gh_status gh_transfer_up(gh_gpu *gpu, CUstream stream, void *to, const void *from, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes; done += SLAB_BYTES) {
        size_t part = size_bytes - done < SLAB_BYTES ? size_bytes - done : SLAB_BYTES;
        char *room;
        GH_TRY(reserve(gpu, stream, part, &room));
        memcpy(room, (const char *)from + done, part);
        GH_TRY(
            gh_gpu_check(gpu, gh_cu.upload(gh_address_of(to) + done, room, part, stream), "copy to the GPU"));
        GH_TRY(gh_gpu_check(gpu, gh_cu.event_record(gpu->slabs[gpu->slab].idle, stream), "copy to the GPU"));
    }
    return GH_OK;
}

gh_status gh_transfer_down(gh_gpu *gpu, CUstream stream, void *to, const void *from, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes; done += SLAB_BYTES) {
        size_t part = size_bytes - done < SLAB_BYTES ? size_bytes - done : SLAB_BYTES;
        char *room;
        GH_TRY(reserve(gpu, stream, part, &room));
        GH_TRY(gh_gpu_check(gpu, gh_cu.download(room, gh_address_of(from) + done, part, stream),
                            "copy from the GPU"));
        GH_TRY(gh_gpu_check(gpu, gh_cu.stream_synchronize(stream), "copy from the GPU"));
        memcpy((char *)to + done, room, part);
        gpu->slabs[gpu->slab].used_bytes = 0; /* All its copies were on this stream. */
    }
    return GH_OK;
}
