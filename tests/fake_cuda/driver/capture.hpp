// Stream capture and its prohibitions. A forbidden call fails and invalidates the captures that forbid it.
#pragma once
#include "graph.hpp"

#include <thread>

namespace fake {

struct Capture {
    uint64_t id;
    CUstreamCaptureMode mode;
    std::thread::id thread;
    Stream *origin;
    std::shared_ptr<Graph> graph; // NULL once the capture has ended
    bool is_invalid = false;

    [[noreturn]] void invalidate(CUresult result, const char *reason);
};

// Whether work for this stream is captured. Refuses if the stream can take no work at all now.
bool takes_capture(Stream &stream);

// Captures the work or queues it.
void submit(Stream &stream, WorkPointer work);

void capture_node(Stream &stream, Node node);

// Makes the stream part of the capture, after these nodes.
void join_capture(Stream &stream, const std::shared_ptr<Capture> &capture,
                  const std::vector<CUgraphNode> &tips);

// For what cuda.h calls a potentially unsafe call: the capture modes decide.
void forbid_unsafe_call();

// These hold in every mode.
void forbid_capture_of(Stream &stream);
void forbid_any_capture(Context &context);

void abandon_capture_begun_in(Stream &stream);
void abandon_captures(Context &context);

} // namespace fake
