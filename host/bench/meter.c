#include "bindings/meter.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "bench/kernel_sum.h"
#include "device/bench_support.h"

enum { UNKNOWN_CACHE_BYTES = 64 << 20, MOST_FLUSHES = 16 };

typedef struct pending_sample {
    gh_reading reading;
    gh_device_event *start, *end;
} pending_sample;

struct gh_meter {
    gh_device *device;
    const gh_bench_support *support;
    int32_t kind;
    bool is_begun;
    int64_t start_ns, throttle_history;

    void *flush_memory; /* NULL: warm */
    int64_t flush_bytes, flush_ns, flushes, set_aside_bytes;

    pending_sample pending[GH_METER_MOST_PENDING];
    int32_t pending_count;
    gh_kernel_sum kernels;

    int64_t allocated_before_bytes, peak_before_bytes;
};

static gh_status flush(const gh_meter *meter, int64_t count)
{
    gh_device *device = meter->device;
    for (int64_t i = 0; i < count && meter->flush_memory; i++)
        GH_TRY(meter->support->flush(device->state, &device->info, device->stream->handle,
                                     meter->flush_memory, meter->flush_bytes));
    return GH_OK;
}

/* What was pinned is flushed at once, as the work may set that part aside again while a flush is queued. */
static gh_status unpin(gh_meter *meter)
{
    int64_t found_bytes = 0;
    if (meter->flush_memory && meter->support->unpin)
        GH_TRY(meter->support->unpin(meter->device->state, &found_bytes));
    if (found_bytes == 0)
        return GH_OK;
    meter->set_aside_bytes = found_bytes;
    GH_TRY(flush(meter, 1));
    return gh_device_synchronize(meter->device);
}

static gh_status time_flush(gh_meter *meter)
{
    const pending_sample *events = &meter->pending[0];
    GH_TRY(flush(meter, 1));
    GH_TRY(gh_event_record(events->start, meter->device->stream));
    GH_TRY(flush(meter, 1));
    GH_TRY(gh_event_record(events->end, meter->device->stream));
    return gh_event_elapsed(events->start, events->end, &meter->flush_ns);
}

static gh_status prepare(gh_meter *meter, bool is_cold)
{
    gh_device *device = meter->device;
    GH_TRY(gh_device_synchronize(device));
    for (int i = 0; i < GH_METER_MOST_PENDING && meter->kind == GH_METER_EVENTS; i++) {
        GH_TRY(gh_event_create(device, &meter->pending[i].start));
        GH_TRY(gh_event_create(device, &meter->pending[i].end));
    }
    if (!is_cold)
        return GH_OK;
    meter->flush_bytes = 2 * (device->info.cache_bytes ? device->info.cache_bytes : UNKNOWN_CACHE_BYTES);
    gh_status status = device->backend->allocate(device->state, meter->flush_bytes, &meter->flush_memory);
    if (status != GH_OK) {
        meter->flush_memory = NULL;
        return gh_fail(status, "no room for the %s that flush the cache; a warm cache needs none",
                       gh_bytes_text(meter->flush_bytes).text);
    }
    GH_TRY(unpin(meter));
    return meter->kind == GH_METER_EVENTS ? time_flush(meter) : GH_OK;
}

gh_status gh_meter_create(gh_device *device, int32_t kind, bool is_cold, gh_meter **out)
{
    gh_meter *meter = *out = calloc(1, sizeof *meter);
    if (!meter)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a benchmark");
    meter->device = gh_device_retain(device);
    meter->support = &gh_cpu_bench_support;
#ifdef GH_CUDA_TOOLKIT
    meter->support = device->backend->runs_on_host ? meter->support : &gh_cuda_bench_support;
#endif
    meter->kind = kind == GH_METER_EVENTS && device->backend->runs_on_host ? GH_METER_HOST : kind;
    meter->flushes = 1;
    meter->throttle_history = -1;
    (void)meter->support->pace(device->state, &meter->throttle_history);
    gh_status status = prepare(meter, is_cold);
    if (status != GH_OK) {
        gh_meter_destroy(meter);
        *out = NULL;
    }
    return status;
}

void gh_meter_destroy(gh_meter *meter)
{
    if (!meter)
        return;
    gh_device *device = meter->device;
    (void)gh_device_wait(device, NULL);
    if (meter->is_begun && meter->kind == GH_METER_KERNELS)
        (void)gh_kernel_sum_end(device);
    gh_device_keep_tally(device, NULL);
    if (meter->set_aside_bytes > 0)
        meter->support->repin(device->state, meter->set_aside_bytes);
    if (meter->flush_memory)
        device->backend->deallocate(device->state, meter->flush_memory, meter->flush_bytes);
    for (int i = 0; i < GH_METER_MOST_PENDING; i++) {
        gh_event_release(meter->pending[i].start);
        gh_event_release(meter->pending[i].end);
    }
    gh_device_release(device);
    free(meter);
}

/* The other streams wait too, or their work would run during the flush, before the start. */
static gh_status begin_events(gh_device *device, gh_device_event *start)
{
    GH_TRY(gh_event_record(start, device->stream));
    for (int32_t i = 0; i < device->stream_count; i++)
        if (&device->streams[i] != device->stream)
            GH_TRY(gh_stream_wait(&device->streams[i], start));
    return GH_OK;
}

gh_status gh_meter_begin(gh_meter *meter)
{
    gh_device *device = meter->device;
    GH_TRY(gh_interrupt_check());
    if (meter->pending_count == GH_METER_MOST_PENDING)
        return gh_fail(GH_ERR_STATE, "too many samples await a read");
    GH_TRY(unpin(meter));
    GH_TRY(flush(meter, meter->flushes));
    GH_TRY(meter->kind == GH_METER_EVENTS ? begin_events(device, meter->pending[meter->pending_count].start)
                                          : gh_device_synchronize(device));
    if (meter->kind == GH_METER_KERNELS)
        GH_TRY(gh_kernel_sum_begin(device, &meter->kernels));
    meter->is_begun = true;
    (void)gh_clock_ns(); /* The flush evicted the clock's own code. */
    meter->start_ns = gh_clock_ns();
    return GH_OK;
}

/* An idle GPU would count the host's time to queue the work. So it is kept flushing for that long. */
static gh_status end_events(gh_meter *meter, pending_sample *sample)
{
    gh_device *device = meter->device;
    double queueing_ns = sample->reading.queueing_ns, hidden_ns = (double)(meter->flushes * meter->flush_ns);
    sample->reading.queueing_ns = queueing_ns > hidden_ns ? queueing_ns - hidden_ns : 0;
    if (meter->flush_ns > 0) {
        int64_t wanted = 1 + (int64_t)(1.5 * queueing_ns) / meter->flush_ns;
        meter->flushes = wanted < MOST_FLUSHES ? wanted : MOST_FLUSHES;
    }
    if (device->stream_count > 1)
        GH_TRY(gh_stream_join_all(device));
    return gh_event_record(sample->end, device->stream);
}

gh_status gh_meter_end(gh_meter *meter)
{
    int64_t end_ns = gh_clock_ns();
    gh_device *device = meter->device;
    pending_sample *sample = &meter->pending[meter->pending_count++];
    sample->reading = (gh_reading){.queueing_ns = (double)(end_ns - meter->start_ns)};
    meter->is_begun = false;
    if (meter->kind == GH_METER_EVENTS)
        return end_events(meter, sample);

    gh_status status = gh_device_synchronize(device);
    sample->reading.time_ns =
        (double)((device->backend->runs_on_host ? end_ns : gh_clock_ns()) - meter->start_ns);
    if (meter->kind == GH_METER_KERNELS) {
        GH_TRY(gh_kernel_sum_end(device));
        sample->reading =
            (gh_reading){.time_ns = (double)meter->kernels.time_ns,
                         .kernels = meter->kernels.awaited > 0 ? -1 : (int32_t)meter->kernels.kernels};
    }
    return status;
}

gh_status gh_meter_read(gh_meter *meter, gh_reading *readings, int32_t *count)
{
    *count = meter->pending_count;
    meter->pending_count = 0;
    GH_TRY(gh_device_synchronize(meter->device));
    for (int32_t i = 0; i < *count; i++) {
        const pending_sample *sample = &meter->pending[i];
        readings[i] = sample->reading;
        int64_t elapsed_ns;
        if (meter->kind == GH_METER_EVENTS) {
            GH_TRY(gh_event_elapsed(sample->start, sample->end, &elapsed_ns));
            readings[i].time_ns = (double)elapsed_ns;
        }
    }
    return GH_OK;
}

void gh_meter_pace(gh_meter *meter, gh_pace *out)
{
    *out = meter->support->pace(meter->device->state, &meter->throttle_history);
}

void gh_meter_begin_probe(gh_meter *meter, gh_tally *tally)
{
    gh_device *device = meter->device;
    *tally = (gh_tally){.product_dtype = -1};
    meter->allocated_before_bytes = device->memory.allocated_bytes;
    meter->peak_before_bytes = device->memory.peak_bytes;
    gh_device_reset_peak(device);
    gh_device_keep_tally(device, tally);
}

void gh_meter_end_probe(gh_meter *meter, int64_t *peak_bytes)
{
    gh_memory_stats *memory = &meter->device->memory;
    gh_device_keep_tally(meter->device, NULL);
    *peak_bytes = memory->peak_bytes - meter->allocated_before_bytes;
    if (memory->peak_bytes < meter->peak_before_bytes)
        memory->peak_bytes = meter->peak_before_bytes;
}
