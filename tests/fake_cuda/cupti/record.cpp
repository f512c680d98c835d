#include "record.hpp"

#include <cstring>

namespace fake::cupti {
namespace {

uint8_t activity_memory_kind(MemoryKind kind)
{
    if (kind == MemoryKind::device)
        return CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    return kind == MemoryKind::pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                      : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

uint8_t copy_kind(const WorkDescription &work)
{
    bool to_device = work.destination == MemoryKind::device;
    if (work.source == MemoryKind::device)
        return to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    return to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
}

template <class Fields>
void set_origin(Fields &fields, const WorkOrigin &origin)
{
    fields.deviceId = origin.device;
    fields.contextId = origin.context_id;
    fields.streamId = origin.stream_id;
    fields.correlationId = origin.correlation_id;
    fields.graphNodeId = origin.node_id;
    fields.graphId = origin.node_id >> 32;
}

std::shared_ptr<Record> kernel_record(const WorkDescription &work, const WorkOrigin &origin)
{
    static std::atomic<int64_t> last_grid_id;
    auto record = std::make_shared<Record>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    auto &kernel = record->kernel;
    set_origin(kernel, origin);
    record->kernel_name = work.kernel_name;
    kernel.name = record->kernel_name.c_str();
    kernel.gridId = ++last_grid_id;
    kernel.gridX = work.grid[0];
    kernel.gridY = work.grid[1];
    kernel.gridZ = work.grid[2];
    kernel.blockX = work.block[0];
    kernel.blockY = work.block[1];
    kernel.blockZ = work.block[2];
    kernel.registersPerThread = work.registers;
    kernel.staticSharedMemory = work.static_shared_bytes;
    kernel.dynamicSharedMemory = work.dynamic_shared_bytes;
    kernel.localMemoryPerThread = work.local_bytes;
    return record;
}

std::shared_ptr<Record> copy_record(const WorkDescription &work, const WorkOrigin &origin)
{
    auto record = std::make_shared<Record>(CUPTI_ACTIVITY_KIND_MEMCPY);
    set_origin(record->copy, origin);
    record->copy.copyKind = copy_kind(work);
    record->copy.srcKind = activity_memory_kind(work.source);
    record->copy.dstKind = activity_memory_kind(work.destination);
    record->copy.flags = work.is_async ? CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC : CUPTI_ACTIVITY_FLAG_NONE;
    record->copy.bytes = work.size_bytes;
    return record;
}

std::shared_ptr<Record> peer_copy_record(const WorkDescription &work, const WorkOrigin &origin)
{
    auto record = std::make_shared<Record>(CUPTI_ACTIVITY_KIND_MEMCPY2);
    set_origin(record->peer_copy, origin);
    record->peer_copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
    record->peer_copy.bytes = work.size_bytes;
    return record;
}

std::shared_ptr<Record> fill_record(const WorkDescription &work, const WorkOrigin &origin)
{
    auto record = std::make_shared<Record>(CUPTI_ACTIVITY_KIND_MEMSET);
    set_origin(record->fill, origin);
    record->fill.value = work.fill_value;
    record->fill.memoryKind = activity_memory_kind(work.destination);
    record->fill.flags = work.is_async ? CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC : CUPTI_ACTIVITY_FLAG_NONE;
    record->fill.bytes = work.size_bytes;
    return record;
}

template <class Fields>
void write_timed(const Record &record, Fields fields, uint8_t *destination)
{
    if (record.is_finished && !record.stays_untimed) {
        fields.start = record.start_ns;
        fields.end = record.end_ns;
    }
    memcpy(destination, &fields, sizeof fields);
}

} // namespace

size_t record_bytes(CUpti_ActivityKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return sizeof(Record::kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(Record::copy);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(Record::peer_copy);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(Record::fill);
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
        return sizeof(Record::overhead);
    case CUPTI_ACTIVITY_KIND_DRIVER:
    case CUPTI_ACTIVITY_KIND_RUNTIME:
        return sizeof(Record::api);
    default:
        return 0;
    }
}

Record::Record(CUpti_ActivityKind kind) : kernel() // The largest, so all of them start as zeros.
{
    header.kind = kind;
}

void Record::write(uint8_t *destination) const
{
    switch (header.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return write_timed(*this, kernel, destination);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return write_timed(*this, copy, destination);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return write_timed(*this, peer_copy, destination);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return write_timed(*this, fill, destination);
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
        return write_timed(*this, overhead, destination);
    default:
        return write_timed(*this, api, destination);
    }
}

std::shared_ptr<Record> describe_work(const WorkDescription &work, const WorkOrigin &origin)
{
    switch (work.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return kernel_record(work, origin);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return number_setting("peer_copies", 0) ? peer_copy_record(work, origin) : copy_record(work, origin);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return fill_record(work, origin);
    default:
        return nullptr;
    }
}

} // namespace fake::cupti

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
    using namespace fake::cupti;
    if (!buffer || !record)
        return refused(__func__, CUPTI_ERROR_INVALID_PARAMETER, "a pointer argument is NULL");
    size_t offset =
        *record ? reinterpret_cast<uint8_t *>(*record) - buffer + record_bytes((*record)->kind) : 0;
    if (offset + sizeof(CUpti_Activity) > valid_bytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    auto *next = reinterpret_cast<CUpti_Activity *>(buffer + offset);
    if (record_bytes(next->kind) == 0)
        return refused(__func__, CUPTI_ERROR_INVALID_KIND, "the buffer holds something that is not a record");
    if (offset + record_bytes(next->kind) > valid_bytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = next;
    return CUPTI_SUCCESS;
}
