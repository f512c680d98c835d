// Activity records, in the newest layouts that the installed headers declare.
#pragma once
#include "library.hpp"

#include "toolkit_names.h"

#include <atomic>

namespace fake::cupti {

// 0 for a kind that the fake never writes.
size_t record_bytes(CUpti_ActivityKind kind);

struct Record {
    union {
        NEWEST_KERNEL_RECORD kernel;
        NEWEST_MEMCPY_RECORD copy;
        CUpti_ActivityMemcpyPtoP4 peer_copy;
        NEWEST_MEMSET_RECORD fill;
        NEWEST_OVERHEAD_RECORD overhead;
        CUpti_ActivityAPI api;
        CUpti_Activity header;
    };
    std::string kernel_name;

    // GPU work's times go here, and into the record only if they came before its delivery.
    uint64_t start_ns = 0, end_ns = 0;
    bool stays_untimed = false;
    std::atomic<bool> is_finished = true;

    explicit Record(CUpti_ActivityKind kind);

    // A kernel's name points into this object.
    void write(uint8_t *destination) const;
};

// NULL for work that has no record.
std::shared_ptr<Record> describe_work(const WorkDescription &work, const WorkOrigin &origin);

} // namespace fake::cupti
