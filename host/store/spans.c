#include "store/spans.h"

#include "base/event.h"
#include "base/status.h"
#include "base/torch_names.h"

#include <stdio.h>

gh_site gh_site_named(char *text)
{
    char *mark = text[0] == GH_OPERATOR_MARK[0] ? strrchr(text + 1, GH_OPERATOR_MARK[0]) : NULL;
    if (!mark)
        return (gh_site){.kind = GH_SITE_RANGE, .name = gh_name_intern(text)};
    *mark = '\0';
    return (gh_site){.kind = GH_SITE_OP,
                     .name = gh_name_intern(text + 1),
                     .shapes = mark[1] ? gh_name_intern(mark + 1) : 0};
}

static void write_site(gh_span_writer *writer, int64_t id, int64_t parent_id, gh_site site)
{
    const char *text = gh_name_text(site.name), *label = gh_module_label(text);
    if (label != text) {
        char details[256];
        snprintf(details, sizeof details, "class %.*s", (int)(label - text - 2), text + 1);
        site.name = gh_name_intern(label);
        site.details = gh_name_intern(details);
        writer->out_of_memory |= !site.name || !site.details;
    }
    gh_run_file_add_site(writer->file,
                         &(gh_site_row){id, parent_id, site.kind, site.name, site.shapes, site.source});
    if (site.details || site.module)
        gh_run_file_add_site_detail(writer->file,
                                    &(gh_site_detail_row){id, site.details, site.module, site.is_backward});
}

int64_t gh_site_find(gh_span_writer *writer, int64_t parent_id, gh_site site)
{
    site.parent_id = parent_id == GH_NULL ? 0 : (uint32_t)parent_id;
    size_t known = writer->sites.entries.count;
    uint32_t id = gh_intern(&writer->sites, &site, sizeof site);
    writer->out_of_memory |= id == 0;
    writer->out_of_memory |=
        id > known && !GH_LIST_APPEND(writer->range_sums, ((gh_range_sum_row){id, 0, 0, GH_NULL, GH_NULL}));
    if (id > known)
        write_site(writer, id, parent_id, site);
    return id;
}

int64_t gh_site_find_chain(gh_span_writer *writer, int64_t parent_id, gh_name names)
{
    char *copy = strdup(gh_name_text(names)), *rest = copy;
    writer->out_of_memory |= !copy;
    for (char *name = strsep(&rest, GH_RANGE_SEPARATOR); name && rest;
         name = strsep(&rest, GH_RANGE_SEPARATOR))
        parent_id = gh_site_find(writer, parent_id, gh_site_named(name));
    free(copy);
    return parent_id;
}

void gh_span_begin(gh_span *span, const gh_owner *outer, int64_t process, int64_t thread, int64_t start_ns,
                   int64_t live_bytes)
{
    span->inner = span->outer = *outer;
    span->process = process;
    span->thread = thread;
    span->start_ns = start_ns;
    span->peak_bytes = live_bytes;
    span->children_ns = span->allocated_bytes = 0;
    span->forward_id = span->flops = span->bytes = span->first_op_id = span->last_op_id = GH_NULL;
}

void gh_span_set_site(gh_span_writer *writer, gh_span *span, gh_site site)
{
    span->kind = site.kind;
    span->inner.site_id = gh_site_find(writer, span->outer.site_id, site);
    if (site.kind != GH_SITE_OP)
        span->inner.range_id = ++writer->last_range_id;
}

void gh_span_charge(gh_span *parent, const gh_span *child, int64_t until_ns)
{
    parent->children_ns += until_ns - child->start_ns;
    parent->peak_bytes = gh_larger(parent->peak_bytes, child->peak_bytes);
}

static int64_t saturating_sum(int64_t a, int64_t b)
{
    return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a;
}

void gh_span_write(gh_span_writer *writer, const gh_span *span, int64_t end_ns, bool is_open)
{
    bool has_self = end_ns != GH_NULL && span->kind != GH_SITE_INTERVAL;
    int64_t self_ns = has_self ? gh_larger(0, end_ns - span->start_ns - span->children_ns) : GH_NULL;
    int64_t peak_bytes = has_self ? span->peak_bytes : GH_NULL;
    if (span->kind != GH_SITE_OP && !is_open && !writer->out_of_memory) {
        gh_range_sum_row *sum = &writer->range_sums.items[span->inner.site_id - 1];
        *sum = (gh_range_sum_row){
            sum->site_id, sum->calls + 1, saturating_sum(sum->total_host_ns, end_ns - span->start_ns),
            has_self ? saturating_sum(gh_larger(sum->self_host_ns, 0), self_ns) : GH_NULL,
            gh_larger(sum->peak_bytes, peak_bytes)};
    }
    if (span->kind == GH_SITE_OP)
        gh_run_file_add_op(writer->file, &(gh_op_row){.id = span->inner.op_id,
                                                      .parent_id = span->outer.op_id,
                                                      .site_id = span->inner.site_id,
                                                      .process = span->process,
                                                      .thread = span->thread,
                                                      .start_ns = span->start_ns,
                                                      .end_ns = end_ns,
                                                      .is_open = is_open,
                                                      .self_ns = self_ns,
                                                      .peak_bytes = peak_bytes,
                                                      .range_id = span->outer.range_id,
                                                      .forward_id = span->forward_id,
                                                      .flops = span->flops,
                                                      .bytes = span->bytes,
                                                      .allocated_bytes = span->allocated_bytes,
                                                      .stack_id = span->inner.stack_id});
    else
        gh_run_file_add_range(writer->file, &(gh_range_row){.id = span->inner.range_id,
                                                            .parent_id = span->outer.range_id,
                                                            .site_id = span->inner.site_id,
                                                            .process = span->process,
                                                            .thread = span->thread,
                                                            .start_ns = span->start_ns,
                                                            .end_ns = end_ns,
                                                            .is_open = is_open,
                                                            .self_ns = self_ns,
                                                            .peak_bytes = peak_bytes,
                                                            .first_op_id = span->first_op_id,
                                                            .last_op_id = span->last_op_id});
}

void gh_product_sums_add(gh_span_writer *writer, int64_t site_id, gh_name type, int64_t flops)
{
    uint32_t id = gh_intern(&writer->product_keys, (int64_t[]){site_id, type}, 2 * sizeof(int64_t));
    if (!id || (id > writer->product_sums.count &&
                !GH_LIST_APPEND(writer->product_sums, ((gh_product_sum_row){site_id, type, 0})))) {
        writer->out_of_memory = true;
        return;
    }
    writer->product_sums.items[id - 1].flops =
        saturating_sum(writer->product_sums.items[id - 1].flops, flops);
    writer->has_new_products = true;
}

void gh_product_sums_write(gh_span_writer *writer)
{
    for (size_t i = 0; writer->has_new_products && i < writer->product_sums.count; i++)
        gh_run_file_add_product_sum(writer->file, &writer->product_sums.items[i]);
    writer->has_new_products = false;
}

void gh_device_work_write(gh_span_writer *writer, const gh_owner *owner, gh_kernel_row row, bool is_kernel,
                          gh_name details)
{
    gh_run_file *file = writer->file;
    int64_t key = is_kernel ? ++writer->kernel_count : -++writer->transfer_count;
    if (details)
        gh_run_file_add_work_detail(file, &(gh_work_detail_row){key, details});
    row.op_id = owner->op_id;
    row.range_id = owner->range_id;
    row.site_id = owner->site_id;
    row.stack_id = owner->stack_id;
    if (is_kernel)
        gh_run_file_add_kernel(file, &row);
    else
        gh_run_file_add_transfer(file, &(gh_transfer_row){row.op_id, row.range_id, row.site_id,
                                                          row.api_call_id, row.name_id, row.process,
                                                          row.device, row.stream, row.graph_node, row.bytes,
                                                          row.start_ns, row.end_ns, row.stack_id});
}

void gh_host_work_write(gh_run_file *file, const gh_owner *owner, gh_api_call_row row)
{
    row.op_id = owner->op_id;
    row.range_id = owner->range_id;
    row.site_id = owner->site_id;
    row.stack_id = owner->stack_id;
    if (row.id != GH_NULL)
        gh_run_file_add_api_call(file, &row);
    else
        gh_run_file_add_overhead(file, &(gh_overhead_row){row.op_id, row.range_id, row.site_id, row.name_id,
                                                          row.process, row.thread, row.start_ns, row.end_ns});
}

gh_status gh_span_writer_status(const gh_span_writer *writer)
{
    if (writer->out_of_memory || writer->stacks.out_of_memory)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the run's ranges and operators");
    return gh_run_file_status(writer->file);
}

void gh_span_writer_clear(gh_span_writer *writer)
{
    for (size_t i = 0; i < writer->range_sums.count; i++)
        if (writer->range_sums.items[i].calls > 0)
            gh_run_file_add_range_sum(writer->file, &writer->range_sums.items[i]);
    gh_product_sums_write(writer);
    free(writer->range_sums.items);
    free(writer->product_sums.items);
    gh_intern_clear(&writer->product_keys);
    gh_stack_rows_clear(&writer->stacks);
    gh_intern_clear(&writer->sites);
}
