// When work runs, and events.
#include "gpu.hpp"

TEST(stream_runs_only_what_a_wait_depends_on)
{
    Gpu gpu;
    CUstream other = new_stream();
    float *value = pinned_float(0);
    OK(gpu.add(other, value, 1));
    OK(gpu.add(gpu.stream, value, 10));
    EQUAL(*value, 0);
    OK(gpu.wait());
    EQUAL(*value, 10);
    order_streams(other, gpu.stream);
    OK(gpu.add(other, value, 100));
    OK(gpu.wait());
    EQUAL(*value, 11);
    OK(cuStreamDestroy(other));
    OK(cuCtxSynchronize());
    EQUAL(*value, 111);
    REFUSED(cuStreamQuery(other), CUDA_ERROR_INVALID_HANDLE, "not a live stream");
}

TEST(stream_order_is_the_worst_one_when_nothing_fixes_it)
{
    Gpu gpu;
    LibraryUse use = {pinned_float(0)};
    OK(gpu.add(gpu.stream, use.value, 1));
    OK(launch_doubling(new_stream(), use));
    OK(cuCtxSynchronize());
    EQUAL(*use.value, 1);
    EQUAL(use.releases, 1);
}

TEST(stream_legacy_waits_for_blocking_streams_alone)
{
    Gpu gpu;
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    float *value = pinned_float(0);
    OK(gpu.add(blocking, value, 1));
    OK(gpu.add(gpu.stream, value, 10));
    OK(cuStreamSynchronize(nullptr));
    EQUAL(*value, 1);
    OK(gpu.add(nullptr, value, 100));
    OK(gpu.add(blocking, value, 1));
    OK(cuStreamSynchronize(blocking));
    EQUAL(*value, 102);
}

TEST(stream_makes_progress_when_polled)
{
    Gpu gpu;
    CUevent event = new_event();
    float *value = pinned_float(0);
    OK(cuEventQuery(event));
    OK(gpu.add(gpu.stream, value, 1));
    OK(cuEventRecord(event, gpu.stream));
    OK(gpu.add(gpu.stream, value, 1));
    EQUAL(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuEventQuery(event));
    EQUAL(*value, 1);
    EQUAL(cuStreamQuery(gpu.stream), CUDA_ERROR_NOT_READY);
    OK(cuStreamQuery(gpu.stream));
    EQUAL(*value, 2);
}

TEST(stream_events_time_only_finished_work)
{
    Gpu gpu;
    CUevent start = new_event(), end = new_event(), untimed = new_event(CU_EVENT_DISABLE_TIMING);
    float milliseconds = 0;
    OK(cuEventRecord(start, gpu.stream));
    REFUSED(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE, "never been recorded");
    OK(gpu.add(gpu.stream, pinned_float(0), 1));
    OK(cuEventRecord(untimed, gpu.stream));
    OK(cuEventRecord(end, gpu.stream));
    EQUAL(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&milliseconds, start, end));
    CHECK(milliseconds > 0);
    REFUSED(cuEventElapsedTime(&milliseconds, start, untimed), CUDA_ERROR_INVALID_HANDLE, "without timing");
}
