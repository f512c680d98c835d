// Counting what kernels would cost a GPU, for a trace and for the settings `counts` and `sample_blocks`.
#pragma once
#include "code.hpp"

#include <unordered_set>

namespace fake {

bool samples_blocks();
// As gh_ptx_launch's sample_blocks.
int64_t blocks_to_sample(const gh_ptx_launch &launch);

// As in gh_checker.
void keep_lines(bool keeps);
const gh_counted_line *take_lines(uint32_t correlation_id, uint64_t node_id, int32_t *count);

// The counts of one launch, if they are asked for.
class Tally {
    const gh_ptx_launch &launch;
    const gh_ptx_line *lines = nullptr;
    std::vector<gh_ptx_counts> of_lines;
    std::unordered_set<uint64_t> read_sectors, written_sectors;

    static void observe(void *observer, const uint64_t *addresses, uint32_t lanes, bool writes);
    int64_t bytes_of(const std::unordered_set<uint64_t> &sectors) const;
    void keep() const;

public:
    // Has the launch count into this.
    Tally(const gh_ptx_kernel *kernel, gh_ptx_launch &counted);
    Tally(const Tally &) = delete;

    // Once the launch has run.
    void report(const char *name) const;
};

} // namespace fake
