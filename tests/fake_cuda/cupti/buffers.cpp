#include "buffers.hpp"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <random>
#include <thread>
#include <utility>
#include <vector>

namespace fake::cupti {

std::atomic<size_t> dropped_count;

namespace {

constexpr std::chrono::milliseconds delivery_period(10);

struct Buffer {
    uint64_t owner;
    uint8_t *start = nullptr;
    size_t size_bytes = 0, max_records = 0, used_bytes = 0;
    bool is_full = false;
    std::vector<std::shared_ptr<Record>> records = {};

    bool try_add(const std::shared_ptr<Record> &record)
    {
        size_t needed_bytes = record_bytes(record->header.kind);
        is_full = is_full || needed_bytes > size_bytes - used_bytes ||
                  (max_records && records.size() == max_records);
        if (is_full)
            return false;
        used_bytes += needed_bytes;
        records.push_back(record);
        return true;
    }

    bool is_finished() const
    {
        return std::all_of(records.begin(), records.end(),
                           [](auto &record) { return record->is_finished.load(); });
    }
};

// The client's callbacks are never called under this lock.
struct Exchange {
    std::mutex lock;
    std::condition_variable changed;
    std::list<Buffer> buffers; // the newest first
    uint64_t flushes_asked = 0, flushes_done = 0;
    bool is_forced = false;
};

Exchange &exchange = *new Exchange; // The worker outlives the process's destructors.
std::atomic<CUpti_BuffersCallbackRequestFunc> request_buffer;
std::atomic<CUpti_BuffersCallbackCompleteFunc> complete_buffer;

void hand_back(Buffer &buffer, std::minstd_rand &random)
{
    std::shuffle(buffer.records.begin(), buffer.records.end(), random);
    uint8_t *next = buffer.start;
    for (const auto &record : buffer.records) {
        record->write(next);
        next += record_bytes(record->header.kind);
    }
    complete_buffer.load()(nullptr, 0, buffer.start, buffer.size_bytes, buffer.used_bytes);
    // CUPTI does not say how long a name lives, so here it dies with the callback.
    for (const auto &record : buffer.records)
        std::fill(record->kernel_name.begin(), record->kernel_name.end(), '?');
}

void deliver_forever()
{
    std::minstd_rand random;
    for (;;) {
        std::unique_lock lock(exchange.lock);
        bool is_flush = exchange.changed.wait_for(
            lock, delivery_period, [] { return exchange.flushes_asked > exchange.flushes_done; });
        uint64_t asked = exchange.flushes_asked;
        bool is_forced = std::exchange(exchange.is_forced, false);
        std::list<Buffer> due;
        for (auto next = exchange.buffers.begin(); next != exchange.buffers.end();) {
            auto buffer = next++;
            if (is_forced || ((is_flush || buffer->is_full) && buffer->is_finished()))
                due.splice(due.end(), exchange.buffers, buffer);
        }
        lock.unlock();
        for (Buffer &buffer : due)
            hand_back(buffer, random);
        due.clear();
        lock.lock();
        exchange.flushes_done = asked;
        exchange.changed.notify_all();
    }
}

} // namespace

void set_buffer_callbacks(CUpti_BuffersCallbackRequestFunc request,
                          CUpti_BuffersCallbackCompleteFunc complete)
{
    complete_buffer = complete;
    if (!request_buffer.exchange(request))
        std::thread(deliver_forever).detach();
}

bool has_buffer_callbacks()
{
    return request_buffer.load();
}

void store_record(const std::shared_ptr<Record> &record, uint64_t owner)
{
    std::unique_lock lock(exchange.lock);
    for (Buffer &buffer : exchange.buffers)
        if (buffer.owner == owner && buffer.try_add(record))
            return;
    lock.unlock();

    Buffer buffer = {owner};
    if (has_buffer_callbacks())
        request_buffer.load()(&buffer.start, &buffer.size_bytes, &buffer.max_records);
    if (uintptr_t(buffer.start) % ACTIVITY_RECORD_ALIGNMENT) {
        fake_explain("an activity buffer is not aligned to %d bytes, so it stays empty",
                     ACTIVITY_RECORD_ALIGNMENT);
        buffer.is_full = true;
    }
    if (!buffer.start || !buffer.try_add(record))
        dropped_count++;
    lock.lock();
    if (buffer.start)
        exchange.buffers.push_front(std::move(buffer));
}

void flush_buffers(bool is_forced)
{
    std::unique_lock lock(exchange.lock);
    uint64_t own = ++exchange.flushes_asked;
    exchange.is_forced |= is_forced;
    exchange.changed.notify_all();
    exchange.changed.wait(lock, [own] { return exchange.flushes_done >= own; });
}

} // namespace fake::cupti
