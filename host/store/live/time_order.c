#include "store/live/time_order.h"

enum { MOST_HELD = 1 << 17 };

static int by_time(const void *left, const void *right)
{
    const gh_ordered *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void release(gh_time_order *order, int64_t until_ns, size_t most, gh_ordered_taker *take,
                    void *context)
{
    gh_ordered *items = order->held.items;
    size_t count = order->held.count, sorted = 1, taken = 0;
    while (sorted < count && items[sorted - 1].time_ns <= items[sorted].time_ns)
        sorted++;
    if (sorted < count)
        qsort(items, count, sizeof *items, by_time);
    for (; taken < count && taken < most && items[taken].time_ns <= until_ns; taken++)
        take(context, &items[taken]);
    for (size_t i = taken; i < count; i++) {
        items[i - taken] = items[i];
        items[i - taken].position = (uint32_t)(i - taken);
    }
    order->held.count -= taken;
}

bool gh_time_order_add(gh_time_order *order, gh_ordered item, gh_ordered_taker *take, void *context)
{
    if (order->held.count == MOST_HELD)
        release(order, INT64_MAX, MOST_HELD / 2, take, context);
    item.position = (uint32_t)order->held.count;
    return GH_LIST_APPEND(order->held, item);
}

void gh_time_order_release(gh_time_order *order, int64_t until_ns, gh_ordered_taker *take, void *context)
{
    release(order, until_ns, SIZE_MAX, take, context);
}
