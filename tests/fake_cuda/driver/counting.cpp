#include "counting.hpp"

#include "settings.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace fake {
namespace {

constexpr int64_t sector_bytes = 32;

int64_t blocks_of(const gh_ptx_launch &launch)
{
    return int64_t(launch.grid[0]) * launch.grid[1] * launch.grid[2];
}

gh_ptx_counts total_of(const std::vector<gh_ptx_counts> &of_lines)
{
    gh_ptx_counts total = {};
    for (const gh_ptx_counts &line : of_lines) {
        total.instructions += line.instructions;
        total.sectors += line.sectors;
        total.ideal_sectors += line.ideal_sectors;
        total.wavefronts += line.wavefronts;
        total.ideal_wavefronts += line.ideal_wavefronts;
    }
    return total;
}

} // namespace

bool samples_blocks()
{
    return fake_setting("sample_blocks");
}

// Later kernels find their addresses through integers, so a small launch on integers runs whole.
int64_t blocks_to_sample(const gh_ptx_launch &launch)
{
    constexpr int64_t most_whole_blocks = 128;
    const gh_ptx_memory *tensors = launch.reach.tensors;
    bool has_integers = std::any_of(tensors, tensors + launch.reach.tensor_count,
                                    [](const gh_ptx_memory &tensor) { return tensor.has_integers; });
    return has_integers && blocks_of(launch) <= most_whole_blocks ? 0 : number_setting("sample_blocks", 0);
}

Tally::Tally(const gh_ptx_kernel *kernel, gh_ptx_launch &counted) : launch(counted)
{
    if (!fake_setting("counts"))
        return;
    int32_t line_count;
    gh_ptx_kernel_lines(kernel, &line_count);
    of_lines.resize(line_count);
    counted.counts = of_lines.data();
    counted.observe = observe;
    counted.observer = this;
    counted.threads = 1;
}

void Tally::observe(void *observer, const uint64_t *addresses, uint32_t lanes, bool writes)
{
    Tally &tally = *static_cast<Tally *>(observer);
    uint64_t last = 0;
    for (; lanes; lanes &= lanes - 1) {
        uint64_t sector = addresses[__builtin_ctz(lanes)] / sector_bytes;
        if (std::exchange(last, sector) != sector)
            (writes ? tally.written_sectors : tally.read_sectors).insert(sector);
    }
}

// Scaled up to the grid, but for each tensor to no more than its size: what many blocks share comes from
// memory once.
int64_t Tally::bytes_of(const std::unordered_set<uint64_t> &sectors) const
{
    const gh_ptx_memory *tensors = launch.reach.tensors, *end = tensors + launch.reach.tensor_count;
    std::vector<int64_t> in_tensor(launch.reach.tensor_count + 1); // The last is for all other memory.
    for (uint64_t sector : sectors) {
        auto holds = [&](const gh_ptx_memory &tensor) {
            return (sector + 1) * sector_bytes > tensor.start &&
                   sector * sector_bytes < tensor.start + tensor.size_bytes;
        };
        in_tensor[std::find_if(tensors, end, holds) - tensors]++;
    }
    int64_t blocks = blocks_of(launch), total_bytes = 0;
    int64_t run_blocks = launch.sample_blocks ? std::min(launch.sample_blocks, blocks) : blocks;
    for (size_t at = 0; at < in_tensor.size(); at++) {
        int64_t bytes = in_tensor[at] * sector_bytes * blocks / run_blocks;
        total_bytes += tensors + at == end ? bytes : std::min(bytes, int64_t(tensors[at].size_bytes));
    }
    return total_bytes;
}

void Tally::report(const char *name) const
{
    const char *path = fake_setting("counts");
    if (!path)
        return;
    FILE *file = fopen(path, "a");
    if (!file)
        refuse(CUDA_ERROR_OPERATING_SYSTEM, "cannot append counts to %s", path);
    const gh_ptx_counts total = total_of(of_lines);
    fprintf(file, "%s", name);
    for (int64_t count :
         {blocks_of(launch), total.instructions, total.sectors, total.ideal_sectors, total.wavefronts,
          total.ideal_wavefronts, bytes_of(read_sectors) + bytes_of(written_sectors)})
        fprintf(file, " %" PRId64, count);
    for (int32_t at = 0; at < launch.reach.tensor_count; at++)
        fprintf(file, " %s", launch.reach.tensors[at].name);
    fprintf(file, "\n");
    fclose(file);
}

} // namespace fake
