#include "queue.hpp"

#include "persisting_l2.hpp"

#include <algorithm>

namespace fake {
namespace {

// As on a GPU, a full queue makes the host wait.
constexpr size_t max_pending_tasks = 1 << 14;

WorkOrigin running;

void run_task(Context &context, const Task &task)
{
    if (!task.work || context.sticky_error != CUDA_SUCCESS)
        return;
    pass_through_l2(context, *task.work);
    uint64_t start_ns = realtime_ns();
    running = task.origin;
    try {
        task.work->run();
    } catch (const Refusal &refusal) {
        context.sticky_error = refusal.result;
        return;
    }
    if (task.tool_ticket)
        attached_tool()->work_finished(task.tool_ticket.get(), start_ns,
                                       std::max(realtime_ns(), start_ns + 1));
}

// A task waits only for older ones, so this recurses at most once for each stream.
void run_until(const Mark &mark)
{
    while (!mark.is_reached()) {
        Stream &stream = *mark.stream;
        for (const Mark &earlier : stream.pending.front().after)
            run_until(earlier);
        run_task(*stream.context, stream.pending.front());
        stream.pending.pop_front();
        stream.finished_count++;
    }
}

void add_legacy_order(Stream &stream, std::vector<Mark> &after)
{
    if (!stream.is_blocking())
        return;
    for (const auto &other : stream.context->streams)
        if (other->is_blocking() && other->is_legacy != stream.is_legacy && !other->pending.empty())
            after.push_back(other->end());
}

} // namespace

bool Mark::is_reached() const
{
    return !stream || stream->finished_count >= count;
}

const WorkOrigin &running_origin()
{
    return running;
}

uint32_t next_stream_id()
{
    static uint32_t last = 6; // Real ids start above zero too.
    return ++last;
}

void enqueue(Stream &stream, WorkPointer work, std::vector<Mark> after, uint64_t node_id)
{
    static uint64_t serial;
    add_legacy_order(stream, after);
    const Context &context = *stream.context;
    const WorkOrigin origin = {uint32_t(context.device), context.id(), stream.id, current_correlation_id(),
                               node_id};
    std::shared_ptr<void> ticket =
        work && attached_tool() ? attached_tool()->work_queued(*work, origin) : nullptr;
    stream.pending.push_back({std::move(work), std::move(after), std::move(ticket), ++serial, origin});
    stream.was_polled = false;
    if (stream.pending.size() > max_pending_tasks)
        run_until({stream.shared_from_this(), stream.finished_count + max_pending_tasks / 2});
}

void wait_for(const Mark &mark)
{
    run_until(mark);
    if (mark.stream)
        mark.stream->context->check_health();
}

void wait_for_stream(Stream &stream)
{
    if (stream.is_legacy)
        enqueue(stream, nullptr);
    wait_for(stream.end());
}

void wait_for_context(Context &context)
{
    drain_streams(context);
    context.check_health();
}

void poll(const Mark &mark, bool &was_polled)
{
    if (!mark.is_reached() && !std::exchange(was_polled, true))
        answer(CUDA_ERROR_NOT_READY);
    wait_for(mark);
}

// The stream with the newest work goes first, which is the order that a missing dependency likes least.
void drain_streams(Context &context)
{
    auto &streams = context.streams;
    for (;;) {
        Stream *newest = nullptr;
        for (const auto &stream : streams)
            if (!stream->pending.empty() &&
                (!newest || stream->pending.back().serial > newest->pending.back().serial))
                newest = stream.get();
        if (!newest)
            break;
        run_until(newest->end());
    }
    streams.erase(
        std::remove_if(streams.begin(), streams.end(), [](auto &stream) { return stream->is_destroyed; }),
        streams.end());
}

} // namespace fake
