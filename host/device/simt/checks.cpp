// Kernels are compiled with -fsanitize=alignment, and modules with bounds too. These take the place of
// UBSan's handlers, so they are linked with the kernels, and never into a program that UBSan may be watching.
#include "fibre.hpp"

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace simt {

struct AccessSite {
    const char *file;
    uint32_t line, column;
    const void *type;
    uint8_t log_alignment; // not for an index
};
void on_bad_access(const AccessSite *, const void *) asm("__ubsan_handle_type_mismatch_v1");
void on_fatal_access(const AccessSite *, const void *) asm("__ubsan_handle_type_mismatch_v1_abort");
void on_bad_index(const AccessSite *, uintptr_t) asm("__ubsan_handle_out_of_bounds");

void on_bad_access(const AccessSite *site, const void *address)
{
    unsigned alignment = 1u << site->log_alignment;
    if (reinterpret_cast<uintptr_t>(address) % alignment)
        fail(Fault::misaligned_address, "%s:%u: %p is not aligned to %u bytes", site->file, site->line,
             address, alignment);
    fail(Fault::illegal_address, "%s:%u: illegal access to %p", site->file, site->line, address);
}

void on_fatal_access(const AccessSite *site, const void *address)
{
    on_bad_access(site, address);
}

void on_bad_index(const AccessSite *site, uintptr_t index)
{
    fail(Fault::illegal_address, "%s:%u: index %d is outside the array", site->file, site->line, int(index));
}

} // namespace simt
#pragma GCC visibility pop
