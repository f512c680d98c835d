#include "tensor/op_span.h"

#include "base/decimal.h"
#include "bindings/dispatch.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

#include <string.h>

/* Operators nested deeper than MAX_DEPTH count as part of the one at that depth. */
enum { MAX_DEPTH = 64, MAX_SHAPES = 16 };
enum { RECENT_SHAPES = 128, MAX_KEY_LENGTH = 15 };

typedef struct open_op {
    int64_t start_ns;
    int64_t product_flops, other_flops, bytes;
    gh_name name, product_type;
    unsigned capture; /* 0: not recorded */
    bool has_contents, flops_unknown, bytes_unknown;
} open_op;

static _Thread_local open_op open_ops[MAX_DEPTH];
static _Thread_local int depth;
static _Thread_local gh_stack_id expected_stack;
static atomic_int_least64_t last_op_id;
static _Thread_local gh_op_series *all_series;

static gh_name intern_shapes(gh_tensor *const *tensors, int32_t count)
{
    char text[MAX_SHAPES * (GH_MAX_RANK * (GH_DECIMAL_MAX_DIGITS + 1) + 3) + 3];
    char *end = text;
    *end++ = '[';
    for (int32_t i = 0; i < count && i < MAX_SHAPES; i++) {
        if (i)
            *end++ = ',';
        *end++ = '[';
        for (int32_t axis = 0; axis < tensors[i]->array.rank; axis++) {
            if (axis)
                *end++ = ',';
            end = gh_write_decimal(end, (uint64_t)tensors[i]->array.shape[axis]);
        }
        *end++ = ']';
    }
    *end++ = ']';
    *end = '\0';
    return gh_name_intern(text);
}

/* Formatting and interning cost as much as a small kernel, so recent answers are cached. */
gh_name gh_op_shapes(gh_tensor *const *tensors, int32_t count)
{
    static _Thread_local struct {
        gh_name name;
        int32_t length;
        int64_t key[MAX_KEY_LENGTH];
    } recent[RECENT_SHAPES];
    int64_t key[MAX_KEY_LENGTH];
    int32_t length = 0;
    uint64_t hash = 0;
    for (int32_t i = 0; i < count; i++) {
        const gh_array *array = &tensors[i]->array;
        if (length + 1 + array->rank > MAX_KEY_LENGTH)
            return intern_shapes(tensors, count);
        for (int32_t axis = -1; axis < array->rank; axis++) {
            key[length] = axis < 0 ? array->rank : array->shape[axis];
            hash = (hash + (uint64_t)key[length++] + 1) * 0x9E3779B97F4A7C15u;
        }
    }
    size_t slot = (hash >> 32) % RECENT_SHAPES, key_bytes = (size_t)length * sizeof *key;
    if (!recent[slot].name || recent[slot].length != length ||
        memcmp(recent[slot].key, key, key_bytes) != 0) {
        recent[slot].name = intern_shapes(tensors, count);
        recent[slot].length = length;
        memcpy(recent[slot].key, key, key_bytes);
    }
    return recent[slot].name;
}

static open_op *innermost(void)
{
    return depth == 0 ? NULL : &open_ops[(depth < MAX_DEPTH ? depth : MAX_DEPTH) - 1];
}

gh_name gh_op_current(void)
{
    return depth ? innermost()->name : 0;
}

void gh_op_expect_stack(gh_stack_id stack)
{
    expected_stack = stack;
}

int64_t gh_op_begin(gh_name name, gh_name shapes, gh_name source, int64_t forward_id)
{
    if (depth++ >= MAX_DEPTH)
        return 0;
    open_op *op = innermost();
    *op = (open_op){.name = name, .capture = atomic_load(&gh_recorder_capture)};
    gh_listener *listener = gh_thread_listener;
    if (!op->capture && !listener)
        return 0;
    int64_t id = atomic_fetch_add_explicit(&last_op_id, 1, memory_order_relaxed) + 1;
    gh_event begin = {.kind = GH_EVENT_OP_BEGIN, .name = name, .op = {-id, forward_id, shapes, source}};
    begin.stack = expected_stack && source ? expected_stack : gh_unwind();
    expected_stack = 0;
    if (listener)
        listener->hear(listener, &begin);
    if (op->capture) {
        begin.time_ns = op->start_ns = gh_clock_ns();
        begin.op.id = id;
        begin.op.forward_id = gh_op_series_resolve(forward_id);
        gh_record(&begin);
    }
    return listener ? -id : id;
}

void gh_op_charge(gh_cost cost, gh_name product_type)
{
    open_op *op = innermost();
    if (!op)
        return;
    op->has_contents = true;
    op->flops_unknown |= cost.flops < 0;
    op->bytes_unknown |= cost.bytes < 0;
    op->product_type = product_type ? product_type : op->product_type;
    *(product_type ? &op->product_flops : &op->other_flops) += cost.flops;
    op->bytes += cost.bytes;
}

void gh_op_end(int64_t flops, int64_t bytes, bool computes_on_host)
{
    expected_stack = 0;
    if (depth == 0 || depth-- > MAX_DEPTH)
        return;
    const open_op *op = &open_ops[depth];
    gh_listener *listener = gh_thread_listener;
    bool is_kernel = computes_on_host && !op->has_contents && !listener;
    gh_cost cost = {flops, bytes};
    if (flops < 0 && !is_kernel && !op->flops_unknown)
        cost.flops = op->product_flops ? op->product_flops : op->other_flops;
    if (bytes < 0 && !is_kernel && !op->bytes_unknown)
        cost.bytes = op->bytes;
    if (op->has_contents || is_kernel)
        gh_op_charge(cost, 0);
    if (listener) {
        listener->hear(listener,
                       &(gh_event){.kind = GH_EVENT_OP_END, .name = op->product_type, .cost = cost});
        cost = (gh_cost){0, 0}; /* Nothing has run yet. */
    }

    if (!op->capture || op->capture != atomic_load(&gh_recorder_capture))
        return;
    int64_t end_ns = gh_clock_ns();
    if (is_kernel)
        gh_record(&(gh_event){.time_ns = op->start_ns,
                              .kind = GH_EVENT_KERNEL,
                              .name = op->name,
                              .kernel = {end_ns, cost, 0, 0}});
    gh_record(
        &(gh_event){.time_ns = end_ns, .kind = GH_EVENT_OP_END, .name = op->product_type, .cost = cost});
}

/* It runs now and only now, so a graph that is being captured must not hear of it. */
void gh_op_set_aside(const char *name)
{
    gh_listener *listener = gh_thread_listener;
    gh_thread_listener = NULL;
    if (name)
        gh_op_begin(gh_name_intern(name), 0, 0, 0);
    else
        gh_op_end(0, 0, false);
    gh_thread_listener = listener;
}

void gh_op_series_add(gh_op_series *series, int64_t id)
{
    if (series->count == 0) {
        *series = (gh_op_series){.next = all_series, .first = -id};
        all_series = series;
    }
    series->count = -id - series->first + 1;
}

void gh_op_series_remove(gh_op_series *series)
{
    gh_op_series **link = &all_series;
    while (*link && *link != series)
        link = &(*link)->next;
    if (*link)
        *link = series->next;
}

void gh_op_series_renew(gh_op_series *series, bool is_traced)
{
    series->replayed_first = is_traced ? atomic_fetch_add(&last_op_id, series->count) + 1 : 0;
}

int64_t gh_op_series_resolve(int64_t id)
{
    if (id >= 0)
        return id;
    for (const gh_op_series *series = all_series; series; series = series->next)
        if (-id >= series->first && -id < series->first + series->count)
            return series->replayed_first ? series->replayed_first - id - series->first : 0;
    return 0;
}
