// Streams as queues. Work runs only when something waits for it, and only what that wait depends on.
#pragma once
#include "context.hpp"

#include <deque>
#include <functional>

namespace fake {

constexpr int greatest_stream_priority = -5;

struct Work : WorkDescription {
    std::function<void()> run; // a refusal in it becomes the context's sticky error
};
using WorkPointer = std::shared_ptr<const Work>;

// The point in a stream after its first `count` tasks.
struct Mark {
    std::shared_ptr<Stream> stream;
    uint64_t count = 0;

    bool is_reached() const;
};

struct Task {
    WorkPointer work; // NULL if it only waits
    std::vector<Mark> after;
    std::shared_ptr<void> tool_ticket;
    uint64_t serial; // over all streams
    WorkOrigin origin;
};

// Of the work that is running.
const WorkOrigin &running_origin();

struct Capture;
uint32_t next_stream_id();

struct Stream : Resource, std::enable_shared_from_this<Stream> {
    uint32_t id = next_stream_id();
    unsigned flags = CU_STREAM_DEFAULT;
    int priority = 0;
    bool is_legacy = false, is_destroyed = false, was_polled = false;
    std::deque<Task> pending;
    uint64_t finished_count = 0;
    std::shared_ptr<Capture> capture;
    std::vector<CUgraphNode> capture_tips; // what the next captured node depends on

    bool is_blocking() const { return !(flags & CU_STREAM_NON_BLOCKING); }
    Mark end() { return {shared_from_this(), finished_count + pending.size()}; }
};

// The stream of a handle, which may name the current context's legacy stream.
std::shared_ptr<Stream> stream_of(CUstream handle);

// Queues the work behind the stream's earlier tasks, `after`, and what the legacy stream's rules add.
void enqueue(Stream &stream, WorkPointer work, std::vector<Mark> after = {}, uint64_t node_id = 0);

// These end the call with the sticky error, if there is one afterwards.
void wait_for(const Mark &mark);
void wait_for_stream(Stream &stream);
void wait_for_context(Context &context);

// Answers "not ready" the first time that there is work to do, and does the work the second time.
void poll(const Mark &mark, bool &was_polled);

void drain_streams(Context &context);

} // namespace fake
