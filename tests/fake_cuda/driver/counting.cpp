#include "counting.hpp"

#include "queue.hpp"
#include "settings.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

namespace fake {
namespace {

constexpr int64_t sector_bytes = 32;

// A kernel's counts by line, from when it has run until the program takes them.
struct KeptLines {
    std::mutex lock;
    bool are_wanted = false;
    std::map<std::pair<uint32_t, uint64_t>, std::vector<gh_counted_line>> by_origin;
    std::set<std::string> files; // They outlive their modules.
};
KeptLines &kept = *new KeptLines;

bool wants_lines()
{
    std::lock_guard guard(kept.lock);
    return kept.are_wanted;
}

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

// A small launch runs whole, since its blocks may differ much. So does a larger one on integers, through
// which later kernels find their addresses.
int64_t blocks_to_sample(const gh_ptx_launch &launch)
{
    constexpr int64_t most_whole_blocks = 16, most_on_integers = 128;
    const gh_ptx_memory *tensors = launch.reach.tensors;
    bool has_integers = std::any_of(tensors, tensors + launch.reach.tensor_count,
                                    [](const gh_ptx_memory &tensor) { return tensor.has_integers; });
    bool runs_whole = blocks_of(launch) <= (has_integers ? most_on_integers : most_whole_blocks);
    return runs_whole ? 0 : number_setting("sample_blocks", 0);
}

void keep_lines(bool keeps)
{
    std::lock_guard guard(kept.lock);
    kept.are_wanted = keeps;
    kept.by_origin.clear();
}

const gh_counted_line *take_lines(uint32_t correlation_id, uint64_t node_id, int32_t *count)
{
    static thread_local std::vector<gh_counted_line> taken;
    std::lock_guard guard(kept.lock);
    auto found = kept.by_origin.extract({correlation_id, node_id});
    taken = found ? std::move(found.mapped()) : std::vector<gh_counted_line>();
    *count = int32_t(taken.size());
    return taken.data();
}

Tally::Tally(const gh_ptx_kernel *kernel, gh_ptx_launch &counted) : launch(counted)
{
    if (!fake_setting("counts") && !wants_lines())
        return;
    int32_t line_count;
    lines = gh_ptx_kernel_lines(kernel, &line_count);
    of_lines.resize(line_count);
    counted.counts = of_lines.data();
    if (!fake_setting("counts"))
        return;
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

// Scaled up to the grid, but to no more than the tensors hold: what many blocks share comes from memory once.
// Tensors of one size count together, since the sampled blocks meet only some members of a list.
int64_t Tally::bytes_of(const std::unordered_set<uint64_t> &sectors) const
{
    struct Kind {
        int64_t sectors, most_bytes;
    };
    std::map<uint64_t, Kind> by_size;
    Kind scratch = {0, INT64_MAX};
    const gh_ptx_memory *tensors = launch.reach.tensors, *end = tensors + launch.reach.tensor_count;
    for (const gh_ptx_memory *tensor = tensors; tensor < end; tensor++)
        by_size[tensor->size_bytes].most_bytes += int64_t(tensor->size_bytes);
    for (uint64_t sector : sectors) {
        const gh_ptx_memory *holder = std::find_if(tensors, end, [&](const gh_ptx_memory &tensor) {
            return (sector + 1) * sector_bytes > tensor.start &&
                   sector * sector_bytes < tensor.start + tensor.size_bytes;
        });
        (holder == end ? scratch : by_size[holder->size_bytes]).sectors++;
    }
    const int64_t blocks = blocks_of(launch);
    const int64_t run_blocks = launch.sample_blocks ? std::min(launch.sample_blocks, blocks) : blocks;
    auto scaled = [&](const Kind &kind) {
        return std::min(kind.sectors * sector_bytes * blocks / run_blocks, kind.most_bytes);
    };
    int64_t total_bytes = scaled(scratch);
    for (const auto &[size_bytes, kind] : by_size)
        total_bytes += scaled(kind);
    return total_bytes;
}

void Tally::keep() const
{
    std::lock_guard guard(kept.lock);
    if (!kept.are_wanted)
        return;
    const WorkOrigin &origin = running_origin();
    std::vector<gh_counted_line> &counted = kept.by_origin[{origin.correlation_id, origin.node_id}];
    for (size_t at = 0; at < of_lines.size(); at++)
        if (of_lines[at].instructions > 0)
            counted.push_back(
                {{kept.files.insert(lines[at].file).first->c_str(), lines[at].number}, of_lines[at]});
}

void Tally::report(const char *name) const
{
    keep();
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
