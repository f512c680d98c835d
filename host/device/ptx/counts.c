/* What a warp's access costs a GPU: sectors of global memory, and passes over the banks of shared memory. */
#include "device/ptx/memory.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* Lanes are mostly in order already, which suits an insertion sort. Returns how many distinct ones there are.
 */
static unsigned sort_distinct(const ptx_access *access, uint32_t mask, unsigned unit_bits,
                              uint64_t sorted[LANES])
{
    unsigned count = 0;
    EACH_LANE(lane, mask) {
        uint64_t unit = access->addresses[lane] >> unit_bits;
        unsigned at = count;
        while (at > 0 && sorted[at - 1] > unit)
            at--;
        if (at > 0 && sorted[at - 1] == unit)
            continue;
        for (unsigned moved = count++; moved > at; moved--)
            sorted[moved] = sorted[moved - 1];
        sorted[at] = unit;
    }
    return count;
}

void gh_ptx_count_sectors(gh_ptx_counts *counts, const ptx_access *access, uint32_t mask)
{
    uint64_t addresses[LANES];
    unsigned count = sort_distinct(access, mask, 0, addresses);
    for (unsigned at = 0; at < count; at++)
        counts->sectors += at == 0 || addresses[at] / SECTOR_BYTES != addresses[at - 1] / SECTOR_BYTES;
    counts->ideal_sectors += (count * access->size_bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
}

/* An access of 8 or 16 bytes goes in halves or quarters of the warp. Being aligned, two such accesses
 * conflict in all their banks or in none. */
void gh_ptx_count_wavefronts(gh_ptx_counts *counts, const ptx_access *access, uint32_t mask)
{
    unsigned unit_bytes = access->size_bytes > BANK_BYTES ? access->size_bytes : BANK_BYTES;
    unsigned part_lanes = BANKS * BANK_BYTES / unit_bytes;
    for (unsigned first = 0; first < LANES; first += part_lanes) {
        uint64_t units[LANES];
        uint8_t in_bank[BANKS] = {0}, most = 0;
        unsigned count = sort_distinct(access, mask & ALL_LANES >> (LANES - part_lanes) << first,
                                       __builtin_ctz(unit_bytes), units);
        for (unsigned at = 0; at < count; at++) {
            uint8_t conflicts = ++in_bank[units[at] & (part_lanes - 1)];
            most = conflicts > most ? conflicts : most;
        }
        counts->wavefronts += most;
        counts->ideal_wavefronts += count > 0;
    }
}
