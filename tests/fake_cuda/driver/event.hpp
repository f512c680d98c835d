// Events, as graphs also need them.
#pragma once
#include "queue.hpp"

namespace fake {

// The latest recording of an event: in a stream, in a capture, or none.
struct Recording {
    Mark mark;
    std::shared_ptr<uint64_t> time_ns; // set when the mark is reached
    bool was_polled = false;
    std::shared_ptr<Capture> capture;
    std::vector<CUgraphNode> capture_tips;
};

struct Event : Resource {
    unsigned flags = CU_EVENT_DEFAULT;
    Recording latest;
};

void enqueue_record(Stream &stream, Event &event);

} // namespace fake
