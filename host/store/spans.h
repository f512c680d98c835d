/* The one writer of spans and sites. It has two feeders, which work out what lies inside what:
 * live/timeline.c from pushes and pops, and import/stage_host.c from starts and ends. Times are the file's.
 */
#pragma once
#include "store/stack_rows.h"

/* The values of sites.kind, which schema.sql explains. An interval is a start/end range. */
typedef enum gh_site_kind {
    GH_SITE_RANGE,
    GH_SITE_OP,
    GH_SITE_INTERVAL,
    GH_SITE_WAIT,
    GH_SITE_BEFORE_CAPTURE
} gh_site_kind;

typedef struct gh_site {
    uint32_t parent_id, kind; /* a root's parent is 0 */
    gh_name name, shapes, source;
    gh_name details, module; /* as in the table site_details */
    uint32_t is_backward;
} gh_site;

/* The innermost operator, range and site around something, and its stack; GH_NULL for none. */
typedef struct gh_owner {
    int64_t op_id, range_id, site_id, stack_id;
} gh_owner;

static const gh_owner gh_no_owner = {GH_NULL, GH_NULL, GH_NULL, GH_NULL};

/* What is unknown is GH_NULL. */
typedef struct gh_span {
    gh_site_kind kind;
    gh_owner outer; /* what encloses the span */
    gh_owner inner; /* what encloses its contents, the span itself included */
    int64_t process, thread, start_ns;
    int64_t children_ns, peak_bytes, allocated_bytes;
    int64_t forward_id, flops, bytes; /* an operator's */
    int64_t first_op_id, last_op_id;  /* an interval's */
} gh_span;

/* Set `file` and `stacks.file`, and leave the rest zero. */
typedef struct gh_span_writer {
    gh_run_file *file;
    gh_stack_rows stacks;
    gh_intern_table sites;                /* of gh_site */
    GH_LIST(gh_range_sum_row) range_sums; /* by site, from 0 */
    gh_intern_table product_keys;         /* of a site's id and a type */
    GH_LIST(gh_product_sum_row) product_sums;
    int64_t last_range_id, kernel_count, transfer_count;
    bool has_new_products, out_of_memory;
} gh_span_writer;

static inline int64_t gh_larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A range's site, or an operator's if the text has GH_OPERATOR_MARK (base/torch_names.h). It changes the
 * text. */
gh_site gh_site_named(char *text);

/* The id of a site, which the file then holds. parent_id may be GH_NULL, and replaces site.parent_id. */
int64_t gh_site_find(gh_span_writer *writer, int64_t parent_id, gh_site site);
/* The same for a chain of such texts as gh_site_named takes, outermost first, each followed by
 * GH_RANGE_SEPARATOR. */
int64_t gh_site_find_chain(gh_span_writer *writer, int64_t parent_id, gh_name names);

/* A span begins in two calls. Between them, the feeder of an operator sets inner.op_id and what else it
 * knows. The second call also gives a range its id. */
void gh_span_begin(gh_span *span, const gh_owner *outer, int64_t process, int64_t thread, int64_t start_ns,
                   int64_t live_bytes);
void gh_span_set_site(gh_span_writer *writer, gh_span *span, gh_site site);
/* Counts the child's time up to until_ns, and its peak, as the parent's. */
void gh_span_charge(gh_span *parent, const gh_span *child, int64_t until_ns);
/* An open span is one whose end never came, or has not come yet. Its end_ns is the last moment at which it is
 * known to have run. That is GH_NULL if the feeder knows of none, and the span then has no self time or peak.
 */
void gh_span_write(gh_span_writer *writer, const gh_span *span, int64_t end_ns, bool is_open);

/* Adds to the table product_sums, which gh_product_sums_write brings up to date. */
void gh_product_sums_add(gh_span_writer *writer, int64_t site_id, gh_name type, int64_t flops);
void gh_product_sums_write(gh_span_writer *writer);

/* Fills in the row's owner, and adds the row as a kernel or, with the columns that apply, as a transfer. */
void gh_device_work_write(gh_span_writer *writer, const gh_owner *owner, gh_kernel_row row, bool is_kernel,
                          gh_name details);
/* The same for an API call or, if its id is GH_NULL, an overhead. */
void gh_host_work_write(gh_run_file *file, const gh_owner *owner, gh_api_call_row row);

/* The first failure of the writer or its file. */
gh_status gh_span_writer_status(const gh_span_writer *writer);
/* Writes range_sums first, so the file must still be open. */
void gh_span_writer_clear(gh_span_writer *writer);
