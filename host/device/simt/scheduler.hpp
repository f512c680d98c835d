// What a running thread asks of the scheduler. The prelude gives these their CUDA names.
#pragma once
#include "kernel.hpp"

#include <cstdint>
#include <cstring>

#pragma GCC visibility push(hidden)
namespace simt {

struct Position {
    Dim3 thread, block, block_size, grid_size;
    unsigned lane;
    uint64_t block_serial; // counts blocks over all launches
};
extern Position position;

// What every `extern __shared__` array refers to.
extern unsigned char dynamic_shared[];

// The source line that makes a call, when used as a default argument.
struct Site {
    const char *file;
    int line;
    Site(const char *file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

// Waits for every thread of the block at this same site, and counts those whose predicate holds.
unsigned barrier(bool predicate, Site site);

enum class Collective : uint8_t { sync, shuffle, ballot, match };

// Waits for the lanes of `mask`. A shuffle gives the value of `source_lane`, a ballot the lanes whose value
// is not zero, and a match those whose value equals the caller's.
uint64_t collective(Collective kind, unsigned mask, uint64_t value, unsigned source_lane, Site site);

// Says that the thread is waiting for another. None runs meanwhile, so too many of these are a deadlock.
void spin();

constexpr int poison_byte = 0xff; // NaN in every floating type

// Follows each declaration of static shared memory: the first thread of a block to get there poisons it.
template <class... Types>
bool claim_shared(uint64_t &last_block, Types &...variables)
{
    if (last_block != position.block_serial) {
        last_block = position.block_serial;
        (memset(const_cast<void *>(static_cast<const volatile void *>(&variables)), poison_byte,
                sizeof variables),
         ...);
    }
    return true;
}

} // namespace simt
#pragma GCC visibility pop
