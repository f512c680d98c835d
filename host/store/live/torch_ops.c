/* The operators of a recorded PyTorch program: their ids, their forwards, and which of them count as calls.
 *
 * Many an operator only calls another overload of its own name. PyTorch's tables count such an only child as
 * part of its parent, and so does this. Whether a child is the only one shows too late, so a first child of
 * the same name is merged at once, and gets a row of its own after all if a second child follows. */
#include "base/torch_names.h"
#include "store/live/thread_stack.h"

bool gh_torch_ops_add_child(gh_torch_ops *ops, gh_live_span *parent)
{
    gh_torch_span *torch = &parent->torch;
    if (torch->twin.end_ns) {
        gh_span row;
        gh_span_begin(&row, &parent->row.inner, parent->row.process, parent->row.thread, torch->twin.start_ns,
                      GH_NULL);
        row.inner.op_id = ++*ops->last_op_id;
        row.children_ns = torch->twin.children_ns;
        gh_span_set_site(ops->writer, &row,
                         (gh_site){.kind = GH_SITE_OP, .name = torch->name, .shapes = torch->twin.shapes});
        gh_span_write(ops->writer, &row, torch->twin.end_ns, false);
        parent->row.children_ns += torch->twin.end_ns - torch->twin.start_ns - torch->twin.children_ns;
        torch->twin.end_ns = 0;
    }
    bool is_first = !torch->has_child;
    torch->has_child = true;
    return is_first;
}

/* The autograd engine's operator around a node stands for the node, as in PyTorch's own traces. */
static void link_passes(gh_torch_ops *ops, gh_thread_stack *stack, int64_t sequence, gh_live_span *op)
{
    gh_live_span *parent = gh_innermost_span(stack);
    gh_name outer_name = parent ? parent->torch.name : 0;
    int32_t depth = op->torch.backward_depth;
    if (!gh_forwards_is_backward(op->torch.name, outer_name)) {
        gh_forward forward = {sequence, op->row.inner.op_id, (uint32_t)stack->thread,
                              .is_in_backward = depth > 0};
        ops->writer->out_of_memory |= !gh_forwards_add(&ops->forwards, stack->process, forward);
        stack->doings.forward_tick = depth ? stack->doings.forward_tick : stack->doings.work_tick;
        return;
    }
    const gh_forward *forward =
        gh_forwards_guess(&ops->forwards, stack->process, sequence, (uint32_t)stack->thread, depth > 1);
    if (forward)
        (parent && gh_torch_wrapped_node(gh_name_text(outer_name)) ? parent : op)->row.forward_id =
            forward->op_id;
}

void gh_torch_ops_begin(gh_torch_ops *ops, gh_thread_stack *stack, const gh_event *event, gh_live_span *begun)
{
    gh_live_span *parent = gh_innermost_span(stack);
    gh_torch_span *torch = &begun->torch;
    torch->is_torch = true;
    torch->name = event->name;
    torch->shapes = event->torch_op.shapes;
    torch->backward_depth += gh_torch_wrapped_node(gh_name_text(event->name)) != NULL;
    torch->is_merged = parent && parent->torch.is_torch && gh_torch_ops_add_child(ops, parent) &&
                       parent->torch.name == event->name;
    begun->row.kind = GH_SITE_OP;
    if (!torch->is_merged) {
        begun->row.inner.op_id = ++*ops->last_op_id;
        gh_span_set_site(ops->writer, &begun->row,
                         (gh_site){.kind = GH_SITE_OP, .name = torch->name, .shapes = torch->shapes});
    }
    if (event->torch_op.sequence >= 0)
        link_passes(ops, stack, event->torch_op.sequence, begun);
}

void gh_torch_ops_end_merged(gh_live_span *parent, const gh_live_span *merged, int64_t end_ns)
{
    parent->row.children_ns += merged->row.children_ns;
    parent->torch.twin.shapes = merged->torch.shapes;
    parent->torch.twin.start_ns = merged->row.start_ns;
    parent->torch.twin.end_ns = end_ns;
    parent->torch.twin.children_ns = merged->row.children_ns;
}
