/* gather, scatter, scatter_add and index_copy. */
#include "device/cpu/kernels/kernel.hpp"

extern "C" {
#include "device/layout.h"
}

namespace GH_ISA {
namespace {

/* The operands, with the index's shape. `picked` is the one that the index points into. Its axis has stride 0
 * here, so an element's offset lacks only its index times `index_stride`. */
struct Indexing {
    gh_array index, picked, listed;
    int32_t axis;
    int64_t limit, index_stride;

    Indexing(const gh_array &indices, const gh_array &indexed, const gh_array &other, int32_t along)
        : index(indices), picked(indexed), listed(other), axis(along), limit(indexed.shape[along]),
          index_stride(indexed.stride[along])
    {
        picked.shape[axis] = index.shape[axis];
        picked.stride[axis] = 0;
    }

    /* Calls move(picked element, listed element) for a piece of a row. False if it skipped a bad index. */
    template <class Picked, class Listed, class Move>
    bool each_pair(int64_t row, int64_t column, int64_t count, Move move) const
    {
        const Line indices = row_of(index, row).from(column), near = row_of(listed, row).from(column),
                   far = row_of(picked, row).from(column);
        auto *listed_at = reinterpret_cast<Listed *>(near.data);
        auto *picked_at = reinterpret_cast<Picked *>(far.data);
        const int64_t stride = index_stride, end = limit;
        int64_t buffer[chunk];
        if (indices.stride == 0 && near.stride == 1 && far.stride == 1) {
            int64_t shared = *indices.read(1, buffer);
            if (uint64_t(shared) >= uint64_t(end))
                return false;
            picked_at += shared * stride;
            for (int64_t i = 0; i < count; i++)
                move(picked_at[i], listed_at[i]);
            return true;
        }
        const int64_t *at = indices.read(count, buffer);
        uint64_t highest = 0;
        for (int64_t i = 0; i < count; i++)
            highest = larger(highest, uint64_t(at[i]));
        const bool are_valid = highest < uint64_t(end);
        if (are_valid && near.stride == 1 && far.stride == 0 && stride == 1) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                move(picked_at[at[i]], listed_at[i]);
            return true;
        }
        for (int64_t i = 0; i < count; i++) {
            if (uint64_t(at[i]) < uint64_t(end))
                move(picked_at[i * far.stride + at[i] * stride], listed_at[i * near.stride]);
        }
        return are_valid;
    }

    /* Threads meet bad indices in any order, so the first is looked for afterwards. */
    void report_bad_index(const gh_launch &launch, const Context &context) const
    {
        each_piece(0, gh_array_numel(&index), row_length(index),
                   [&](int64_t row, int64_t column, int64_t count) {
                       int64_t buffer[chunk];
                       const int64_t *at = row_of(index, row).from(column).read(count, buffer);
                       for (int64_t i = 0; i < count; i++)
                           check_index(at[i], limit, launch, context);
                   });
    }
};

/* The next two call move_piece(row, column, count) for pieces that cover the index. In both, one thread takes
 * every element that could go to the same place, in their order, so results repeat. */

/* For an index that names whole rows of a matrix: each thread takes the rows that go to its share of the
 * target. */
template <class MovePiece>
void share_by_target(const Indexing &job, const Context &context, MovePiece move_piece)
{
    const int64_t rows = row_count(job.index), width = row_length(job.index);
    share_out(threads_for(context, rows, width), job.limit, [&](int64_t begin, int64_t end, int32_t) {
        for (int64_t row = 0; row < rows; row++) {
            int64_t index = index_at(job.index, row * job.index.stride[0]);
            int64_t nearest =
                larger<int64_t>(0, smaller(index, job.limit - 1)); /* A bad index needs a finder. */
            for (int64_t column = 0; column < width && nearest >= begin && nearest < end; column += chunk)
                move_piece(row, column, smaller(chunk, width - column));
        }
    });
}

/* Each thread takes whole lines along the indexed axis, a strip of neighbours at a time. */
template <class MovePiece>
void share_by_lines(const Indexing &job, const Context &context, MovePiece move_piece)
{
    constexpr int64_t strip = 256;
    const gh_array &index = job.index;
    const bool is_by_rows = job.axis == index.rank - 1;
    const int64_t length = index.shape[job.axis], width = row_length(index);
    const int64_t strips = is_by_rows ? 1 : divide_up(width, strip);
    const int64_t inner_rows = gh_array_count(&index, job.axis + 1, index.rank - 1);
    const int64_t tasks = gh_array_count(&index, 0, job.axis) * inner_rows * strips;
    const int32_t threads = threads_for(context, tasks, gh_array_numel(&index) / tasks);
    share_out(threads, tasks, [&](int64_t begin, int64_t end, int32_t) {
        if (is_by_rows)
            return each_piece(begin * width, end * width, width, move_piece);
        for (int64_t task = begin; task < end;) {
            int64_t first = task % strips,
                    taken = smaller(smaller(end - task, strips - first), chunk / strip);
            int64_t outer = task / strips / inner_rows, inner = task / strips % inner_rows;
            for (int64_t position = 0; position < length; position++)
                move_piece((outer * length + position) * inner_rows + inner, first * strip,
                           smaller(taken * strip, width - first * strip));
            task += taken;
        }
    });
}

template <class Target, class Source, class Move>
void scatter(const Indexing &job, const gh_launch &launch, const Context &context, Move move)
{
    bool has_bad_index = false;
    auto move_piece = [&](int64_t row, int64_t column, int64_t count) {
        if (!job.each_pair<Target, Source>(row, column, count, move))
            __atomic_store_n(&has_bad_index, true, __ATOMIC_RELAXED);
    };
    if (job.axis == 0 && job.index.rank == 2 && job.index.stride[1] == 0)
        share_by_target(job, context, move_piece);
    else
        share_by_lines(job, context, move_piece);
    if (has_bad_index)
        job.report_bad_index(launch, context);
}

template <class Stored>
void add_all(const Indexing &job, const gh_launch &launch, const Context &context)
{
    scatter<Stored, Stored>(job, launch, context, [](Stored &sum, Stored value) { sum += value; });
}

/* A 16-bit target is added to in f32, so that each sum is rounded only once. */
gh_status add_halves(const gh_launch &launch, const Context &context)
{
    const gh_array &target = launch.outputs[0];
    gh_array sums = gh_array_row_major(GH_F32, target.rank, target.shape);
    sums.data = take_scratch<float>(context, gh_array_numel(&sums));
    if (!sums.data || context.is_dry)
        return sums.data ? GH_OK : GH_ERR_DEVICE_MEMORY;
    copy_floats(sums, target, context);
    Indexing job(launch.inputs[0], sums, launch.inputs[1], launch.attrs.scatter.axis);
    if (target.dtype == GH_BF16)
        scatter<float, uint16_t>(job, launch, context,
                                 [](float &sum, uint16_t bits) { sum += gh_bf16_widen(bits); });
    else
        scatter<float, uint16_t>(job, launch, context,
                                 [](float &sum, uint16_t bits) { sum += gh_f16_widen(bits); });
    copy_floats(target, sums, context);
    return GH_OK;
}

/* A source of the index's shape whose every element is the launch's number, stored in `room`. */
gh_array number_as_source(const gh_launch &launch, int64_t *room)
{
    gh_array source = launch.inputs[0];
    source.data = room;
    source.dtype = launch.outputs[0].dtype;
    fill(source.stride, GH_MAX_RANK, int64_t{0});
    if (launch.on_integers) {
        auto number = int64_t(launch.attrs.scatter.number);
        row_of(source, 0).store(1, &number);
    } else {
        auto number = float(launch.attrs.scatter.number);
        row_of(source, 0).store(1, &number);
    }
    return source;
}

} // namespace

gh_status run_gather(const gh_launch &launch, const Context &context)
{
    const Indexing job(launch.inputs[1], launch.inputs[0], launch.outputs[0], launch.attrs.scatter.axis);
    bool has_bad_index = false;
    with_stored_type(job.picked.dtype, [&](auto stored) {
        using Stored = decltype(stored);
        each_piece_of(job.index, context, [&](int64_t row, int64_t column, int64_t count) {
            if (!job.each_pair<Stored, Stored>(row, column, count,
                                               [](Stored value, Stored &to) { to = value; }))
                __atomic_store_n(&has_bad_index, true, __ATOMIC_RELAXED);
        });
    });
    if (has_bad_index)
        job.report_bad_index(launch, context);
    return GH_OK;
}

gh_status run_scatter(const gh_launch &launch, const Context &context)
{
    const gh_array &index = launch.inputs[0], &source = launch.inputs[1], &target = launch.outputs[0];
    const bool adds = launch.kernel == GH_KERNEL_scatter_add;
    if (gh_array_numel(&index) == 0)
        return GH_OK;
    if (adds && size_of(target.dtype) == 2)
        return add_halves(launch, context);
    if (context.is_dry)
        return GH_OK;

    int64_t number = 0;
    const Indexing job(index, target, source.data ? source : number_as_source(launch, &number),
                       launch.attrs.scatter.axis);
    if (!adds)
        with_stored_type(target.dtype, [&](auto stored) {
            using Stored = decltype(stored);
            scatter<Stored, Stored>(job, launch, context, [](Stored &to, Stored value) { to = value; });
        });
    else if (target.dtype == GH_BOOL)
        scatter<uint8_t, uint8_t>(job, launch, context, [](uint8_t &any, uint8_t value) { any |= value; });
    else if (target.dtype == GH_F32)
        add_all<float>(job, launch, context);
    else
        (target.dtype == GH_I32 ? add_all<int32_t> : add_all<int64_t>)(job, launch, context);
    return GH_OK;
}

} // namespace GH_ISA
