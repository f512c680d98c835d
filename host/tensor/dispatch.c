#include "base/interrupt.h"
#include "tensor/allocator.h"
#include "tensor/graph.h"
#include "tensor/op_span.h"
#include "tensor/plan.h"
#include "trace/recorder.h"

#include <stdio.h>
#include <string.h>

int32_t gh_kernel_find(const char *name)
{
    for (int32_t kernel = 0; kernel < GH_KERNEL_COUNT; kernel++)
        if (strcmp(gh_kernel_table[kernel].name, name) == 0)
            return kernel;
    return -1;
}

const char *gh_kernel_attrs_member(int32_t kernel)
{
    return gh_kernel_table[kernel].attrs_member;
}

/* Such as "matmul_f32". */
static gh_name kernel_name(gh_kernel kernel, gh_dtype dtype)
{
    static _Atomic gh_name names[GH_KERNEL_COUNT][GH_DTYPE_COUNT];
    if (!names[kernel][dtype]) {
        char text[64];
        snprintf(text, sizeof text, "%s_%s", gh_kernel_table[kernel].name, gh_dtype_name(dtype));
        names[kernel][dtype] = gh_name_intern(text);
    }
    return names[kernel][dtype];
}

/* The type that a product multiplies in. */
static gh_name product_type(const gh_plan *plan)
{
    static _Atomic gh_name names[GH_DTYPE_COUNT + 1];
    bool is_tf32 =
        plan->dtype == GH_F32 && plan->device->modes.tf32 && strcmp(plan->device->info.kind, "cpu") != 0;
    int index = is_tf32 ? GH_DTYPE_COUNT : (int)plan->dtype;
    if (!names[index])
        names[index] = gh_name_intern(is_tf32 ? "tf32" : gh_dtype_name(plan->dtype));
    return names[index];
}

static gh_status add_operand(gh_plan *plan, const gh_tensor *tensor, gh_array *slot)
{
    if (!tensor) {
        slot->data = NULL;
        slot->rank = 0;
        slot->dtype = GH_F32;
        return GH_OK;
    }
    gh_device *device = tensor->storage->device;
    if (!plan->device) {
        plan->device = device;
        plan->dtype = tensor->array.dtype;
    } else if (plan->device != device) {
        return gh_fail(GH_ERR_ARGUMENT, "the tensors are on different devices, %s and %s",
                       gh_name_text(plan->device->name), gh_name_text(device->name));
    }
    *slot = tensor->array;
    return GH_OK;
}

static gh_status begin_plan(gh_plan *plan, gh_tensor *const *inputs, gh_tensor *const *outputs)
{
    for (int i = 0; i < GH_MAX_INPUTS; i++)
        GH_TRY(add_operand(plan, inputs[i], &plan->launch.inputs[i]));
    for (int i = 0; i < GH_MAX_OUTPUTS; i++) {
        GH_TRY(add_operand(plan, outputs[i], &plan->launch.outputs[i]));
        if (outputs[i] && gh_array_is_broadcast(&outputs[i]->array))
            return gh_fail(GH_ERR_ARGUMENT,
                           "cannot write into an expanded tensor of shape %s; clone it first",
                           gh_shape_text(&outputs[i]->array).text);
    }
    return plan->device ? GH_OK : gh_fail(GH_ERR_ARGUMENT, "at least one operand must be a tensor");
}

static gh_status add_lists(gh_plan *plan, gh_tensor *const *inputs, const gh_tensor_lists *lists)
{
    if (lists->count < 1 || lists->count > GH_MAX_LISTED)
        return gh_fail(GH_ERR_ARGUMENT, "a list must have 1 to %d tensors, got %d", GH_MAX_LISTED,
                       lists->count);
    const gh_tensor *slots[GH_LISTS] = {inputs[0], plan->outputs[0], plan->outputs[1]};
    plan->launch.listed = (gh_listed){.count = lists->count};
    for (int list = 0; list < GH_LISTS; list++) {
        for (int32_t i = 0; i < lists->count && lists->members[list][0]; i++) {
            gh_array member;
            GH_TRY(add_operand(plan, lists->members[list][i], &member));
            const gh_array *first = slots[list] ? &slots[list]->array : NULL;
            if (!first || !member.data || member.dtype != first->dtype ||
                !gh_array_same_shape(&member, first) ||
                memcmp(member.stride, first->stride, (size_t)member.rank * sizeof *member.stride) != 0)
                return gh_fail(GH_ERR_ARGUMENT, "tensor %d of a list is not laid out as the first", i + 1);
            plan->launch.listed.data[list][i] = member.data;
        }
    }
    return GH_OK;
}

static int64_t total_bytes(const gh_array *arrays, int count)
{
    int64_t size_bytes = 0;
    for (int i = 0; i < count; i++)
        size_bytes += gh_array_bytes(&arrays[i]);
    return size_bytes;
}

static bool writes_anything(const gh_plan *plan)
{
    for (int i = 0; i < GH_MAX_OUTPUTS; i++)
        if (plan->outputs[i] && plan->outputs[i]->numel > 0)
            return true;
    return false;
}

/* Whatever the rule decided, a kernel that computes in integers cannot write floats. */
static gh_status check_output_types(const gh_plan *plan)
{
    for (int i = 0; i < GH_MAX_OUTPUTS && plan->launch.on_integers; i++)
        if (plan->outputs[i] && gh_dtype_is_float(plan->outputs[i]->array.dtype))
            return gh_fail(GH_ERR_ARGUMENT, "the kernel writes integers, and its output is %s",
                           gh_dtype_name(plan->outputs[i]->array.dtype));
    return GH_OK;
}

/* A graph keeps what it uses alive, and the allocator must know which other streams use a block. */
static void note_uses(gh_device *device, gh_tensor *const *tensors, int count, bool are_written)
{
    for (int i = 0; i < count; i++) {
        if (tensors[i] && device->capturing)
            gh_graph_add_operand(device->capturing, tensors[i]->storage, are_written);
        else if (tensors[i])
            gh_block_note_use(device, tensors[i]->storage->block);
    }
}

static gh_status launch(gh_plan *plan, gh_tensor *const *inputs, const gh_tensor_lists *lists,
                        bool is_observed)
{
    gh_device *device = plan->device;
    if (gh_thread_listener && !device->capturing)
        return gh_fail(GH_ERR_STATE, "cannot compute on %s while a graph is being captured on another device",
                       gh_name_text(device->name));
    if (device->capturing || device->stream_count > 1) {
        note_uses(device, inputs, GH_MAX_INPUTS, false);
        note_uses(device, plan->outputs, GH_MAX_OUTPUTS, true);
        for (int list = 0; lists && list < GH_LISTS; list++)
            if (lists->members[list][0])
                note_uses(device, lists->members[list], lists->count, list != GH_LIST_INPUT_0);
    }
    if (plan->has_unknown_cost)
        plan->cost = (gh_cost){GH_UNKNOWN, GH_UNKNOWN};
    else if ((is_observed || device->tally) && plan->cost.bytes == GH_UNKNOWN)
        plan->cost.bytes = total_bytes(plan->launch.inputs, GH_MAX_INPUTS) +
                           total_bytes(plan->launch.outputs, GH_MAX_OUTPUTS);
    plan->launch.modes = device->modes;
    gh_work work = {&plan->launch, plan->cost, kernel_name(plan->launch.kernel, plan->dtype), 0, 0};
    GH_TRY(device->capturing ? gh_graph_add_work(device->capturing, &work) : gh_run_launch(device, &work));
    gh_device_add_to_tally(device, plan->cost, plan->is_product);
    if (device->tally && plan->is_product)
        device->tally->product_dtype = plan->dtype;
    if (is_observed)
        gh_op_charge(plan->cost, plan->is_product ? product_type(plan) : 0);
    return GH_OK;
}

static void begin_own_span(int32_t kernel, gh_tensor *const *inputs, gh_name source)
{
    gh_tensor *present[GH_MAX_INPUTS];
    int32_t count = 0;
    for (int i = 0; i < GH_MAX_INPUTS; i++)
        if (inputs[i])
            present[count++] = inputs[i];
    gh_op_begin(gh_name_intern(gh_kernel_table[kernel].name), gh_op_shapes(present, count), source, 0);
}

/* The slots have counted the first members' writes. */
static void count_listed_writes(const gh_tensor_lists *lists)
{
    for (int list = GH_LIST_OUTPUT_0; list < GH_LISTS; list++)
        for (int32_t i = 1; i < lists->count && lists->members[list][0]; i++)
            lists->members[list][i]->storage->version++;
}

gh_status gh_dispatch(int32_t kernel, gh_tensor *const *inputs, const gh_attrs *attrs, gh_name source,
                      gh_tensor **outputs, const gh_tensor_lists *lists)
{
    GH_TRY(gh_interrupt_check());
    if (kernel < 0 || kernel >= GH_KERNEL_COUNT)
        return gh_fail(GH_ERR_ARGUMENT, "there is no kernel number %d", kernel);
    bool is_observed = gh_recorder_is_capturing() || gh_thread_listener;
    bool has_own_span = is_observed && !gh_op_current();
    if (has_own_span)
        begin_own_span(kernel, inputs, source);

    gh_plan plan; /* Its arrays are large, so only what is read gets initialised. */
    plan.device = NULL;
    plan.cost = (gh_cost){0, GH_UNKNOWN};
    plan.is_product = plan.has_unknown_cost = false;
    memcpy(plan.outputs, outputs, sizeof plan.outputs);
    plan.launch.kernel = kernel;
    plan.launch.on_integers = false;
    plan.launch.attrs = *attrs;
    plan.launch.listed.count = 0;

    gh_status status = begin_plan(&plan, inputs, outputs);
    if (status == GH_OK && lists)
        status = add_lists(&plan, inputs, lists);
    if (status == GH_OK)
        status = gh_kernel_table[kernel].rule(&plan);
    if (status == GH_OK)
        status = check_output_types(&plan);
    if (status == GH_OK && writes_anything(&plan)) {
        plan.launch.origin =
            (gh_origin){gh_op_current() ? gh_op_current() : kernel_name(kernel, plan.dtype), source};
        status = launch(&plan, inputs, lists, is_observed);
    }

    for (int i = 0; i < GH_MAX_OUTPUTS; i++) {
        if (outputs[i])
            outputs[i]->storage->version += status == GH_OK;
        else if (status == GH_OK)
            outputs[i] = plan.outputs[i];
        else
            gh_tensor_release(plan.outputs[i]);
    }
    if (status == GH_OK && lists)
        count_listed_writes(lists);
    if (has_own_span)
        gh_op_end(GH_UNKNOWN, GH_UNKNOWN, false);
    return status;
}
