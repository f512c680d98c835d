// A CUPTI client that keeps copies of all that it is handed.
#pragma once
#include "gpu.hpp"

#include "toolkit_names.h"

#include <cstring>
#include <cupti.h>
#include <mutex>
#include <unistd.h>

class Tracer {
    static inline Tracer *only;

    static void request(uint8_t **buffer, size_t *size_bytes, size_t *max_records)
    {
        *size_bytes = only->buffer_bytes;
        *buffer = *size_bytes ? new uint8_t[*size_bytes] : nullptr;
        *max_records = 0;
    }

    static void complete(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid_bytes)
    {
        std::lock_guard guard(only->lock);
        only->delivering_thread = gettid();
        only->buffers.emplace_back(buffer, buffer + valid_bytes);
        delete[] buffer;
        for (CUpti_Activity *record : walk(only->buffers.back(), cuptiActivityGetNextRecord))
            if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
                only->kernel_names.emplace_back(+reinterpret_cast<Kernel *>(record)->name);
    }

public:
    using Kernel = NEWEST_KERNEL_RECORD;
    using Bytes = std::vector<uint8_t>;

    std::mutex lock;
    size_t buffer_bytes;
    pid_t delivering_thread = 0;
    std::vector<Bytes> buffers;
    std::vector<std::string> kernel_names;

    explicit Tracer(size_t buffer_bytes = 1 << 16) : buffer_bytes(buffer_bytes)
    {
        only = this;
        OK(cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM));
        OK(cuptiActivityRegisterCallbacks(request, complete));
        for (CUpti_ActivityKind kind :
             {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
              CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_OVERHEAD})
            OK(cuptiActivityEnable(kind));
    }

    ~Tracer() { OK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)); }

    static std::vector<CUpti_Activity *> walk(Bytes &buffer,
                                              decltype(cuptiActivityGetNextRecord) *next_record)
    {
        std::vector<CUpti_Activity *> records;
        CUpti_Activity *record = nullptr;
        CUptiResult result;
        while ((result = next_record(buffer.data(), buffer.size(), &record)) == CUPTI_SUCCESS)
            records.push_back(record);
        EQUAL(result, CUPTI_ERROR_MAX_LIMIT_REACHED);
        return records;
    }

    template <class Fields>
    std::vector<Fields> delivered(CUpti_ActivityKind kind)
    {
        std::lock_guard guard(lock);
        std::vector<Fields> found;
        for (Bytes &buffer : buffers)
            for (CUpti_Activity *record : walk(buffer, cuptiActivityGetNextRecord))
                if (record->kind == kind)
                    found.push_back(*reinterpret_cast<Fields *>(record));
        return found;
    }

    std::vector<Kernel> kernels() { return delivered<Kernel>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL); }

    std::vector<CUpti_ActivityAPI> calls(CUpti_ActivityKind kind, CUpti_CallbackId callback_id)
    {
        std::vector<CUpti_ActivityAPI> found;
        for (const CUpti_ActivityAPI &call : delivered<CUpti_ActivityAPI>(kind))
            if (call.cbid == callback_id)
                found.push_back(call);
        return found;
    }
};
