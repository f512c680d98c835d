// The client's buffers. They are asked for on the thread that makes a record, and handed back by a thread of
// the fake's own: the newest first, each with its records shuffled.
#pragma once
#include "record.hpp"

namespace fake::cupti {

void set_buffer_callbacks(CUpti_BuffersCallbackRequestFunc request,
                          CUpti_BuffersCallbackCompleteFunc complete);
bool has_buffer_callbacks();

// Gives the record room in the open buffer of `owner`, or counts it as dropped if the client declines.
void store_record(const std::shared_ptr<Record> &record, uint64_t owner);

// Returns when the buffers have been handed back. One with an unfinished record is held unless forced.
void flush_buffers(bool is_forced);

extern std::atomic<size_t> dropped_count;

} // namespace fake::cupti
