/* Reductions. The work is cut at fixed places, so results do not depend on the number of threads. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

constexpr int64_t part_length = 16 * chunk;

/* A reducer takes elements in order, singly or in runs, and then the reducers of later parts. */
template <class T, class Total>
struct Sum {
    Total total = 0;

    void add(T value, int64_t) { total += value; }
    void add_run(const T *values, int64_t count, int64_t)
    {
        if constexpr (sizeof(T) == sizeof(float))
            total += sum_over(count, [=](auto at) { return at.get(values); });
        else
            for (int64_t i = 0; i < count; i++)
                total += values[i];
    }
    void merge(const Sum &later) { total += later.total; }
    void store(const gh_launch &launch, Line result, int64_t count) const
    {
        T value = launch.kernel == GH_KERNEL_mean ? T(double(total) / double(count)) : T(total);
        result.store(1, &value);
    }
};

/* Adds up distances from the first element, and their squares, in f64. That element lies within the values,
 * so a large mean cancels nothing. */
struct Variance {
    double origin = 0, count = 0, sum = 0, squares = 0;

    void add(float value, int64_t)
    {
        origin = count++ == 0 ? value : origin;
        sum += value - origin;
        squares += (value - origin) * (value - origin);
    }
    void add_run(const float *values, int64_t length, int64_t)
    {
        double from = origin = count == 0 ? values[0] : origin, added = 0, added_squares = 0;
#pragma omp simd reduction(+ : added, added_squares)
        for (int64_t i = 0; i < length; i++) {
            added += values[i] - from;
            added_squares += (values[i] - from) * (values[i] - from);
        }
        count += double(length);
        sum += added;
        squares += added_squares;
    }
    void merge(const Variance &later)
    {
        double shift = later.origin - origin;
        squares += later.squares + shift * (2 * later.sum + later.count * shift);
        sum += later.sum + later.count * shift;
        count += later.count;
    }
    void store(const gh_launch &launch, Line result, int64_t) const
    {
        double spread = larger(squares - sum * sum / count, 0.0);
        auto value = float(spread / larger(count - launch.attrs.reduce.correction, 0.0));
        result.store(1, &value);
    }
};

/* Keeps the first extreme, or the first NaN. */
template <class T, bool seeks_largest>
struct Extreme {
    T best = 0;
    int64_t position = -1;

    void add(T value, int64_t at)
    {
        if (position < 0 || (best == best && !(seeks_largest ? value <= best : value >= best))) {
            best = value;
            position = at;
        }
    }
    void add_run(const T *values, int64_t count, int64_t first)
    {
        /* Most runs of a long row, such as logits, have nothing better, and this loop has vectors. */
        int32_t is_news = position < 0;
        for (int64_t i = 0; i < count; i++)
            is_news |= !(seeks_largest ? values[i] <= best : values[i] >= best);
        for (int64_t i = 0; i < count && is_news; i++)
            add(values[i], first + i);
    }
    void merge(const Extreme &later) { add(later.best, later.position); }
    void store(const gh_launch &launch, Line result, int64_t) const
    {
        if (launch.kernel == GH_KERNEL_argmax || launch.kernel == GH_KERNEL_argmin)
            result.store(1, &position);
        else
            result.store(1, &best);
    }
};

/* For inputs whose reduced elements lie close together: one result after another, long ones in parts. */
template <class T, class Reducer>
gh_status reduce_along(const gh_launch &launch, const gh_array &x, const Context &context)
{
    int32_t kept = launch.attrs.reduce.kept;
    int64_t results = gh_array_count(&x, 0, kept), length = gh_array_count(&x, kept, x.rank);
    int64_t parts = larger<int64_t>(1, divide_up(length, part_length));
    Reducer *partials = parts > 1 ? take_scratch<Reducer>(context, results * parts) : nullptr;
    if (parts > 1 && !partials)
        return GH_ERR_DEVICE_MEMORY;

    auto reduce_part = [&](int64_t task) {
        int64_t base = offset_of(x, 0, kept, task / parts), first = task % parts * part_length;
        Reducer reducer;
        each_piece(
            first, smaller(first + part_length, length), row_length(x),
            [&](int64_t row, int64_t column, int64_t count) {
                T buffer[chunk];
                Line line = line_at(x, base + offset_of(x, kept, x.rank - 1, row), x.stride[x.rank - 1]);
                reducer.add_run(line.from(column).read(count, buffer), count, row * row_length(x) + column);
            });
        if (partials)
            partials[task] = reducer;
        else
            reducer.store(launch, line_at(launch.outputs[0], task, 1), length);
    };
    share_out(threads_for(context, results * parts, length / parts), results * parts,
              [&](int64_t begin, int64_t end, int32_t) {
                  for (int64_t task = begin; task < end; task++)
                      reduce_part(task);
              });

    for (int64_t result = 0; partials && result < results; result++) {
        for (int64_t part = 1; part < parts; part++)
            partials[result * parts].merge(partials[result * parts + part]);
        partials[result * parts].store(launch, line_at(launch.outputs[0], result, 1), length);
    }
    return GH_OK;
}

/* For inputs whose kept elements lie close together: a strip of neighbouring results at a time. */
template <class T, class Reducer>
void reduce_across(const gh_launch &launch, const gh_array &x, const Context &context)
{
    constexpr int64_t strip = 256;
    int32_t kept = launch.attrs.reduce.kept;
    int64_t width = x.shape[kept - 1], strips = divide_up(width, strip);
    int64_t tasks = gh_array_count(&x, 0, kept - 1) * strips, length = gh_array_count(&x, kept, x.rank);
    share_out(threads_for(context, tasks, length * width / strips), tasks,
              [&](int64_t begin, int64_t end, int32_t) {
                  for (int64_t task = begin; task < end; task++) {
                      int64_t first = task % strips * strip, count = smaller(strip, width - first);
                      int64_t base = offset_of(x, 0, kept - 1, task / strips);
                      Reducer reducers[strip];
                      T buffer[strip];
                      for (int64_t at = 0; at < length; at++) {
                          Line line = line_at(x, base + offset_of(x, kept, x.rank, at), x.stride[kept - 1]);
                          const T *values = line.from(first).read(count, buffer);
                          for (int64_t i = 0; i < count; i++)
                              reducers[i].add(values[i], at);
                      }
                      for (int64_t i = 0; i < count; i++)
                          reducers[i].store(launch,
                                            line_at(launch.outputs[0], task / strips * width + first + i, 1),
                                            length);
                  }
              });
}

template <class T, class Reducer>
gh_status reduce(const gh_launch &launch, const Context &context)
{
    const gh_array &x = launch.inputs[0];
    int32_t kept = launch.attrs.reduce.kept;
    if (kept > 0 &&
        (kept == x.rank || (x.shape[kept - 1] >= 8 && x.stride[kept - 1] < x.stride[x.rank - 1]))) {
        reduce_across<T, Reducer>(launch, x, context);
        return GH_OK;
    }
    const gh_array single{x.data, x.dtype, 1, {1}, {1}};
    return reduce_along<T, Reducer>(launch, x.rank == 0 ? single : x, context);
}

template <class T, class Total>
gh_status choose_reducer(const gh_launch &launch, const Context &context)
{
    if (launch.kernel == GH_KERNEL_sum || launch.kernel == GH_KERNEL_mean)
        return reduce<T, Sum<T, Total>>(launch, context);
    if (launch.kernel == GH_KERNEL_max || launch.kernel == GH_KERNEL_argmax)
        return reduce<T, Extreme<T, true>>(launch, context);
    return reduce<T, Extreme<T, false>>(launch, context);
}

} // namespace

gh_status run_reduce(const gh_launch &launch, const Context &context)
{
    if (launch.kernel == GH_KERNEL_var)
        return reduce<float, Variance>(launch, context);
    return launch.on_integers ? choose_reducer<int64_t, int64_t>(launch, context)
                              : choose_reducer<float, double>(launch, context);
}

} // namespace GH_ISA
