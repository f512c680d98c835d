#include "capture.hpp"

#include <algorithm>

namespace fake {
namespace {

auto &open_captures = *new std::vector<std::shared_ptr<Capture>>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void check_mode(CUstreamCaptureMode mode)
{
    if (unsigned(mode) > CU_STREAM_CAPTURE_MODE_RELAXED)
        refuse(CUDA_ERROR_INVALID_VALUE, "there is no capture mode %d", mode);
}

template <class Predicate>
void forbid_if(Predicate forbids, const char *reason)
{
    bool is_forbidden = false;
    for (const auto &capture : open_captures)
        if (forbids(*capture))
            is_forbidden = capture->is_invalid = true;
    if (is_forbidden)
        refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s", reason);
}

// The capture of a stream that the legacy stream would wait for, or NULL.
Capture *implicit_capture(const Stream &stream)
{
    if (stream.is_legacy)
        for (const auto &other : stream.context->streams)
            if (other->capture && other->is_blocking())
                return other->capture.get();
    return nullptr;
}

void begin_capture(Stream &stream, CUstreamCaptureMode mode)
{
    static uint64_t last_id;
    check_mode(mode);
    if (stream.is_legacy)
        refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    if (stream.capture)
        refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is in capture already");
    stream.capture = std::make_shared<Capture>(
        Capture{++last_id, mode, std::this_thread::get_id(), &stream, create_graph()});
    stream.capture->graph->is_in_capture = true;
    open_captures.push_back(stream.capture);
}

// Whether the origin stream comes after every node.
bool is_joined(const Capture &capture)
{
    const std::vector<Node> &nodes = capture.graph->nodes;
    std::vector<bool> is_awaited(nodes.size());
    for (CUgraphNode tip : capture.origin->capture_tips)
        is_awaited[Graph::index_of(tip)] = true;
    for (const Node &node : nodes)
        for (CUgraphNode dependency : node.dependencies)
            is_awaited[Graph::index_of(dependency)] = true;
    return std::find(is_awaited.begin(), is_awaited.end(), false) == is_awaited.end();
}

std::shared_ptr<Graph> close_capture(Stream &origin)
{
    std::shared_ptr<Capture> capture = origin.capture;
    open_captures.erase(std::find(open_captures.begin(), open_captures.end(), capture));
    for (const auto &stream : origin.context->streams)
        if (stream->capture == capture) {
            stream->capture = nullptr;
            stream->capture_tips.clear();
        }
    capture->graph->is_in_capture = false;
    return std::move(capture->graph);
}

CUgraph end_capture(Stream &stream)
{
    std::shared_ptr<Capture> capture = stream.capture;
    if (!capture)
        refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not in capture");
    if (capture->origin != &stream)
        capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream");
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != std::this_thread::get_id())
        capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    if (!capture->is_invalid && is_joined(*capture))
        return close_capture(stream)->handle;
    destroy_graph(*close_capture(stream));
    if (capture->is_invalid)
        refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
    refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "work in a forked stream was never joined");
}

void get_capture_info(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id = nullptr,
                      CUgraph *graph = nullptr, const CUgraphNode **tips = nullptr,
                      size_t *tip_count = nullptr)
{
    std::shared_ptr<Stream> stream = stream_of(handle);
    if (implicit_capture(*stream))
        refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy stream is asked about while a blocking one captures");
    const Capture *capture = stream->capture.get();
    if (!capture || capture->is_invalid) {
        output(status) = capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_NONE;
        return;
    }
    output(status) = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = capture->id;
    if (graph)
        *graph = capture->graph->handle;
    if (tips)
        *tips = stream->capture_tips.data();
    if (tip_count)
        *tip_count = stream->capture_tips.size();
}

} // namespace

void Capture::invalidate(CUresult result, const char *reason)
{
    is_invalid = true;
    refuse(result, "%s", reason);
}

bool takes_capture(Stream &stream)
{
    if (Capture *capture = implicit_capture(stream))
        capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                            "the legacy stream would wait for a blocking stream in capture");
    if (stream.capture && stream.capture->is_invalid)
        refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
    return stream.capture != nullptr;
}

void submit(Stream &stream, WorkPointer work)
{
    if (takes_capture(stream))
        capture_node(stream, {work->type, work, nullptr, {}});
    else
        enqueue(stream, std::move(work));
}

void capture_node(Stream &stream, Node node)
{
    Graph &graph = *stream.capture->graph;
    CUgraphNode handle = graph.node(graph.nodes.size());
    node.dependencies = std::exchange(stream.capture_tips, {handle});
    graph.nodes.push_back(std::move(node));
    if (const Tool *tool = attached_tool())
        tool->node_created(stream.context->handle(), graph.handle, handle, graph.nodes.back().type);
}

void join_capture(Stream &stream, const std::shared_ptr<Capture> &capture,
                  const std::vector<CUgraphNode> &tips)
{
    if (!capture->graph)
        refuse(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture that has ended");
    if (stream.is_legacy)
        capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join a capture");
    if (stream.context != capture->origin->context)
        capture->invalidate(CUDA_ERROR_NOT_SUPPORTED, "capture across devices is not imitated");
    if (stream.capture && stream.capture != capture) {
        stream.capture->is_invalid = true;
        capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE, "the wait would merge two captures");
    }
    stream.capture = capture;
    std::vector<CUgraphNode> &own = stream.capture_tips;
    for (CUgraphNode tip : tips)
        if (std::find(own.begin(), own.end(), tip) == own.end())
            own.push_back(tip);
}

void forbid_unsafe_call()
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return;
    forbid_if(
        [](const Capture &capture) {
            if (capture.thread == std::this_thread::get_id())
                return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
            return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                   thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        },
        "this call is not permitted during a capture");
}

void forbid_capture_of(Stream &stream)
{
    if (takes_capture(stream))
        stream.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is in capture");
}

void forbid_any_capture(Context &context)
{
    forbid_if([&](const Capture &capture) { return capture.origin->context == &context; },
              "a stream of this context is in capture");
}

void abandon_capture_begun_in(Stream &stream)
{
    if (stream.capture && stream.capture->origin == &stream)
        destroy_graph(*close_capture(stream));
}

void abandon_captures(Context &context)
{
    for (const auto &stream : context.streams)
        abandon_capture_begun_in(*stream);
}

} // namespace fake

using namespace fake;

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    return CALL(cuStreamBeginCapture_v2, stream, mode)(Needs::context,
                                                       [&] { begin_capture(*stream_of(stream), mode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    return CALL(cuStreamEndCapture, stream, graph)(Needs::driver, [&] {
        output(graph) = nullptr;
        *graph = end_capture(*stream_of(stream));
    });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    return CALL(cuStreamIsCapturing, stream, status)(Needs::driver,
                                                     [&] { get_capture_info(stream, status); });
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **tips, size_t *tip_count)
{
    return CALL(cuStreamGetCaptureInfo_v2, stream, status, id, graph, tips, tip_count)(
        Needs::driver, [&] { get_capture_info(stream, status, id, graph, tips, tip_count); });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **tips, const CUgraphEdgeData **edges,
                                   size_t *tip_count)
{
    return CALL(cuStreamGetCaptureInfo_v3, stream, status, id, graph, tips, edges,
                tip_count)(Needs::driver, [&] {
        static auto &plain_edges = *new std::vector<CUgraphEdgeData>;
        require_driver(12030);
        if (edges && !tips)
            refuse(CUDA_ERROR_INVALID_VALUE, "edge data is asked for without the dependencies");
        get_capture_info(stream, status, id, graph, tips, tip_count);
        plain_edges.resize(std::max(plain_edges.size(), stream_of(stream)->capture_tips.size()));
        if (edges)
            *edges = plain_edges.data();
    });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    return CALL(cuThreadExchangeStreamCaptureMode, mode)(Needs::driver, [&] {
        check_mode(output(mode));
        std::swap(*mode, thread_mode);
    });
}
