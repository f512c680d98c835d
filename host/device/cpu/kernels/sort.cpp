/* sort and topk. Rows become unsigned keys, of which the lowest come first and equal ones keep their order.
 */
#include "device/cpu/kernels/sort.hpp"

extern "C" {
#include "device/order_keys.h"
}

namespace GH_ISA {
namespace {

constexpr int64_t most_by_insertion = 32;
constexpr int64_t least_for_wide_digits = 4096;
constexpr int64_t group_grain = 32;

inline uint32_t key_of(float value)
{
    return gh_float_key(value);
}

inline uint64_t key_of(int64_t value)
{
    return gh_integer_key(value);
}

template <class Key>
struct Item {
    Key key;
    uint32_t position;
};

/* Moves the first `wanted` items, in order, to the front. */
template <class Key>
void insertion_sort(Item<Key> *items, int64_t count, int64_t wanted)
{
    for (int64_t next = 1; next < count; next++) {
        Item<Key> item = items[next];
        if (next >= wanted && item.key >= items[wanted - 1].key)
            continue;
        int64_t at = smaller(next, wanted - 1);
        for (; at > 0 && item.key < items[at - 1].key; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* From the lowest digit up, skipping the bits in which all keys agree. Gives the buffer that has the result.
 */
template <int digit_bits, class Key>
Item<Key> *radix_sort(Item<Key> *items, Item<Key> *spare, int64_t count)
{
    constexpr uint32_t digits = 1u << digit_bits;
    Key varying = 0;
    for (int64_t i = 0; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    while (varying) {
        int shift = __builtin_ctzll(varying);
        varying &= ~(Key(digits - 1) << shift);
        uint32_t starts[digits] = {};
        for (int64_t i = 0; i < count; i++)
            starts[items[i].key >> shift & (digits - 1)]++;
        for (uint32_t digit = 0, total = 0; digit < digits; digit++) {
            uint32_t own = starts[digit];
            starts[digit] = total;
            total += own;
        }
        for (int64_t i = 0; i < count; i++)
            spare[starts[items[i].key >> shift & (digits - 1)]++] = items[i];
        Item<Key> *filled = spare;
        spare = items;
        items = filled;
    }
    return items;
}

/* Gives the buffer whose first `wanted` items are the lowest, in order. */
template <class Key>
Item<Key> *sort_items(Item<Key> *items, Item<Key> *spare, int64_t count, int64_t wanted)
{
    if (count <= most_by_insertion || wanted <= most_by_insertion / 4) {
        insertion_sort(items, count, wanted);
        return items;
    }
    return count < least_for_wide_digits ? radix_sort<8>(items, spare, count)
                                         : radix_sort<11>(items, spare, count);
}

/* One row, with room for its items twice and for an item for each group. */
template <class T>
struct RowSorter {
    using Key = decltype(key_of(T{}));
    Line row;
    int64_t length, wanted;
    Key flip; /* all ones for a descending order */
    Item<Key> *items, *spare, *groups;

    /* Appends the items from `first` on that `accepts` their key. */
    template <class Accepts>
    int64_t collect(int64_t first, int64_t count, int64_t filled, Accepts accepts) const
    {
        T buffer[chunk];
        const T *values = row.from(first).read(count, buffer);
        for (int64_t i = 0; i < count; i++) {
            Key key = key_of(values[i]) ^ flip;
            items[filled] = {key, uint32_t(first + i)};
            filled += accepts(key);
        }
        return filled;
    }

    int64_t collect_all() const
    {
        for (int64_t first = 0; first < length; first += chunk)
            collect(first, smaller(chunk, length - first), first, [](Key) { return true; });
        return length;
    }

    Key lowest_key(int64_t first, int64_t count) const
    {
        T buffer[chunk];
        const T *values = row.from(first).read(count, buffer);
        Key lowest = ~Key(0);
        for (int64_t i = 0; i < count; i++)
            lowest = smaller<Key>(lowest, key_of(values[i]) ^ flip);
        return lowest;
    }

    /* Cuts the row into groups. The `wanted` best groups have that many keys up to a bound, so no higher key
     * matters, and neither does any other group. */
    int64_t collect_candidates(int64_t group_length) const
    {
        int64_t group_count = divide_up(length, group_length);
        auto length_of = [&](int64_t group) { return smaller(group_length, length - group * group_length); };
        for (int64_t group = 0; group < group_count; group++)
            items[group] =
                groups[group] = {lowest_key(group * group_length, length_of(group)), uint32_t(group)};
        const Item<Key> last = sort_items(items, spare, group_count, wanted)[wanted - 1];

        int64_t filled = 0;
        for (int64_t group = 0; group < group_count; group++)
            if (groups[group].key < last.key || (groups[group].key == last.key && group <= last.position))
                filled = collect(group * group_length, length_of(group), filled,
                                 [=](Key key) { return key <= last.key; });
        return filled;
    }

    const Item<Key> *sort() const
    {
        int64_t group_length =
            smaller(chunk, divide_up(length / (32 * wanted) + 1, group_grain) * group_grain);
        int64_t count =
            length / group_length >= 2 * wanted ? collect_candidates(group_length) : collect_all();
        return sort_items(items, spare, count, wanted);
    }
};

template <class Stored, class Key>
void copy_in_order(Line to, Line from, const Item<Key> *items, int64_t count)
{
    auto *target = reinterpret_cast<Stored *>(to.data);
    const auto *source = reinterpret_cast<const Stored *>(from.data);
    for (int64_t i = 0; i < count; i++)
        target[i * to.stride] = source[items[i].position * from.stride];
}

template <class T>
gh_status sort_rows(const gh_array &x, const gh_array &values, const gh_array &positions, bool descending,
                    const Context &context)
{
    using Key = typename RowSorter<T>::Key;
    const int64_t rows = row_count(x), length = row_length(x), wanted = row_length(positions);
    const int64_t room = 2 * length + divide_up(length, group_grain) + 16; /* Threads share no cache line. */
    const int32_t threads = threads_for(context, rows, 4 * length);
    auto *memory = take_scratch<Item<Key>>(context, threads * room);
    if (!memory || context.is_dry)
        return memory ? GH_OK : GH_ERR_DEVICE_MEMORY;

    share_out(threads, rows, [&](int64_t begin, int64_t end, int32_t thread) {
        Item<Key> *own = memory + thread * room;
        for (int64_t row = begin; row < end; row++) {
            Line line = row_of(x, row), places = row_of(positions, row);
            const Item<Key> *sorted =
                RowSorter<T>{line, length,       wanted,          descending ? ~Key(0) : 0,
                             own,  own + length, own + 2 * length}
                    .sort();
            for (int64_t i = 0; i < wanted; i++)
                reinterpret_cast<int64_t *>(places.data)[i * places.stride] = sorted[i].position;
            if (values.data)
                with_stored_type(x.dtype, [&](auto stored) {
                    copy_in_order<decltype(stored)>(row_of(values, row), line, sorted, wanted);
                });
        }
    });
    return GH_OK;
}

} // namespace

gh_status sort_float_rows(const gh_array &x, const gh_array &values, const gh_array &positions,
                          bool descending, const Context &context)
{
    return sort_rows<float>(x, values, positions, descending, context);
}

gh_status run_sort(const gh_launch &launch, const Context &context)
{
    return (launch.on_integers ? sort_rows<int64_t>
                               : sort_rows<float>)(launch.inputs[0], launch.outputs[0], launch.outputs[1],
                                                   launch.attrs.sort.descending, context);
}

} // namespace GH_ISA
