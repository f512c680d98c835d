#include "address_space.hpp"

#include "counting.hpp"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace fake {
namespace {

constexpr size_t page_bytes = 4096, guard_bytes = 1 << 20, piece_bytes = 1 << 20, poison_file_bytes = 8 << 20;
constexpr size_t allocation_alignment = 256;
constexpr int reserved_only = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr char poison = char(0xff);

struct Pages {
    char *start;
    size_t size_bytes;
};

struct Mapping : Allocation {
    Pages pages;
    std::vector<bool> is_open; // for each piece
};

struct Piece {
    Mapping *mapping;
    size_t index;

    Pages pages() const
    {
        size_t offset = index * piece_bytes;
        return {mapping->pages.start + offset, std::min(piece_bytes, mapping->pages.size_bytes - offset)};
    }
};

auto &mappings = *new std::map<const void *, Mapping>;
auto &open_pieces = *new std::vector<Piece>;
bool opens_checked_ranges;

size_t round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

// As bf16, f16 or f32, these are of either sign and about as large as activations.
void fill_with_ordinary_numbers(std::vector<char> &bytes)
{
    uint32_t state = 1;
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint16_t)) {
        state = state * 1664525 + 1013904223;
        const uint16_t bits = 0x3f00 | (state >> 16 & 0x80ff);
        memcpy(&bytes[at], &bits, sizeof bits);
    }
}

// Private mappings of this file read as NaN, and take memory only where they are written. Sampled blocks read
// what others never wrote, and a NaN would send them down paths that real values do not take.
int make_poison_file()
{
    int file = memfd_create("fake cuda poison", MFD_CLOEXEC);
    std::vector<char> bytes(1 << 16, poison);
    if (samples_blocks())
        fill_with_ordinary_numbers(bytes);
    for (size_t done = 0; done < poison_file_bytes; done += bytes.size())
        if (write(file, bytes.data(), bytes.size()) != ssize_t(bytes.size()))
            return -1;
    return file;
}

Pages map_poisoned(size_t size_bytes, int protection)
{
    static const int file = make_poison_file();
    void *reserved = mmap(nullptr, size_bytes + 2 * guard_bytes, PROT_NONE, reserved_only, -1, 0);
    if (reserved == MAP_FAILED)
        refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot reserve %zu bytes", size_bytes);
    char *start = static_cast<char *>(reserved) + guard_bytes;
    for (size_t done = 0; done < size_bytes; done += poison_file_bytes)
        if (mmap(start + done, std::min(poison_file_bytes, size_bytes - done), protection,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED) {
            munmap(reserved, size_bytes + 2 * guard_bytes);
            refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map %zu bytes", size_bytes);
        }
    return {start, size_bytes};
}

Mapping *find_mapping(const void *address)
{
    auto after = mappings.upper_bound(address);
    if (after == mappings.begin())
        return nullptr;
    Mapping &mapping = std::prev(after)->second;
    return mapping.holds(address, 1) ? &mapping : nullptr;
}

void open_piece(Mapping &mapping, size_t index)
{
    if (mapping.is_open[index])
        return;
    mapping.is_open[index] = true;
    open_pieces.push_back({&mapping, index});
    Pages pages = open_pieces.back().pages();
    mprotect(pages.start, pages.size_bytes, PROT_READ | PROT_WRITE);
}

bool is_poison(const char *start, const char *end)
{
    return start == end || (*start == poison && memcmp(start, start + 1, end - start - 1) == 0);
}

} // namespace

const Allocation &allocate(Context &context, MemoryKind kind, size_t size_bytes)
{
    bool is_device = kind == MemoryKind::device;
    Pages pages =
        map_poisoned(round_up(size_bytes, page_bytes), is_device ? PROT_NONE : PROT_READ | PROT_WRITE);
    char *start = pages.start;
    if (is_device) { // As near the guard after it as its alignment allows.
        start += pages.size_bytes - round_up(size_bytes, allocation_alignment);
        context.allocated_bytes += size_bytes;
    }
    std::vector<bool> is_open((pages.size_bytes + piece_bytes - 1) / piece_bytes);
    return mappings[start] = {{start, size_bytes, kind, &context}, pages, std::move(is_open)};
}

void register_host_memory(Context &context, void *start, size_t size_bytes)
{
    char *first = static_cast<char *>(start);
    auto next = mappings.lower_bound(start);
    if (find_mapping(start) || (next != mappings.end() && next->second.start < first + size_bytes))
        refuse(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the range at %p overlaps known memory", start);
    mappings[start] = {{first, size_bytes, MemoryKind::pinned, &context, true}, {}, {}};
}

void free_allocation(const Allocation &allocation)
{
    close_device_memory();
    auto found = mappings.find(allocation.start);
    Mapping &mapping = found->second;
    if (!mapping.is_registered && mmap(mapping.pages.start, mapping.pages.size_bytes, PROT_NONE,
                                       reserved_only | MAP_FIXED, -1, 0) == MAP_FAILED)
        refuse(CUDA_ERROR_OPERATING_SYSTEM, "the host cannot retire %zu bytes", mapping.size_bytes);
    if (mapping.kind == MemoryKind::device)
        mapping.context->allocated_bytes -= mapping.size_bytes;
    mappings.erase(found);
}

void free_allocations(Context &context)
{
    for (auto next = mappings.begin(); next != mappings.end();) {
        const Mapping &mapping = next++->second;
        if (mapping.context == &context)
            free_allocation(mapping);
    }
}

const Allocation *find_allocation(const void *address)
{
    return find_mapping(address);
}

void open_device_range(const Allocation &allocation, const char *start, size_t size_bytes)
{
    if (allocation.kind != MemoryKind::device)
        return;
    Mapping &mapping = mappings.at(allocation.start);
    size_t offset = start - mapping.pages.start;
    for (size_t index = offset / piece_bytes; index * piece_bytes < offset + size_bytes; index++)
        open_piece(mapping, index);
}

void open_ranges_that_are_checked(bool opens)
{
    opens_checked_ranges = opens;
}

const Allocation *find_overrun()
{
    for (auto [mapping, index] : open_pieces) {
        const Pages &pages = mapping->pages;
        if (index == 0 && !is_poison(pages.start, mapping->start))
            return mapping;
        if (index + 1 == mapping->is_open.size() &&
            !is_poison(mapping->start + mapping->size_bytes, pages.start + pages.size_bytes))
            return mapping;
    }
    return nullptr;
}

void close_device_memory()
{
    for (const Piece &piece : open_pieces) {
        piece.mapping->is_open[piece.index] = false;
        mprotect(piece.pages().start, piece.pages().size_bytes, PROT_NONE);
    }
    open_pieces.clear();
}

} // namespace fake

int fake_is_device_range(const void *start, size_t size_bytes)
{
    std::lock_guard lock(fake::driver_lock());
    const fake::Allocation *allocation = fake::find_allocation(start);
    if (!allocation || allocation->kind != fake::MemoryKind::device || !allocation->holds(start, size_bytes))
        return 0;
    if (fake::opens_checked_ranges)
        fake::open_device_range(*allocation, static_cast<const char *>(start), size_bytes);
    return 1;
}
