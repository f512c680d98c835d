/* From the rows of a stage's tables to events. */
#include "base/status.h"
#include "base/torch_names.h"
#include "store/import/stage.h"

gh_status gh_stage_each_row(sqlite3 *db, const char *sql,
                            gh_status (*visit)(void *context, sqlite3_stmt *row), void *context)
{
    sqlite3_stmt *row;
    gh_status status = gh_stage_check(db, sqlite3_prepare_v2(db, sql, -1, &row, NULL));
    for (int result = SQLITE_ROW; status == GH_OK && result == SQLITE_ROW;) {
        result = sqlite3_step(row);
        status = result == SQLITE_ROW ? visit(context, row) : gh_stage_check(db, result);
    }
    sqlite3_finalize(row);
    return status;
}

int64_t gh_stage_integer(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? GH_NULL : sqlite3_column_int64(row, column);
}

static gh_status name_at(sqlite3_stmt *row, int column, gh_name *name)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    *name = text ? gh_name_intern(text) : 0;
    return text && !*name ? gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's names") : GH_OK;
}

static gh_status time_at(sqlite3_stmt *row, int column, int64_t *time_ns)
{
    int type = sqlite3_column_type(row, column);
    *time_ns = gh_stage_integer(row, column);
    if (type != SQLITE_NULL &&
        (type != SQLITE_INTEGER || *time_ns < -GH_TIME_LIMIT_NS || *time_ns > GH_TIME_LIMIT_NS))
        return gh_fail(GH_ERR_FORMAT, "an event has the time '%.40s', which is no count of nanoseconds",
                       sqlite3_column_text(row, column));
    return GH_OK;
}

typedef struct host_rows {
    sqlite3 *db;
    gh_staged_events *events;
    bool knows_of_shapes, has_shapes; /* whether any range of emit_nvtx has them */
} host_rows;

static gh_status note_shapes(void *rows, sqlite3_stmt *row)
{
    ((host_rows *)rows)->has_shapes = true;
    return GH_OK;
}

/* Without shapes, nothing tells a range of record_function from an operator, so all count as operators. */
static gh_status take_torch_name(host_rows *rows, const char *text, const gh_torch_name *parts,
                                 gh_host_event *event)
{
    if (!rows->knows_of_shapes)
        GH_TRY(gh_stage_each_row(rows->db, "SELECT 1 FROM ranges WHERE instr(name, ', sizes = [') LIMIT 1",
                                 note_shapes, rows));
    rows->knows_of_shapes = true;
    char *marked = malloc(parts->name_bytes + parts->sizes_bytes + 3);
    if (marked)
        gh_torch_name_mark(text, parts, marked);
    gh_site site = marked ? gh_site_named(marked) : (gh_site){0};
    free(marked);
    event->name = site.name;
    if (!rows->has_shapes || gh_torch_name_is_operator(text, parts)) {
        event->kind = GH_HOST_OP;
        event->is_of_nvtx = true;
        if (site.shapes &&
            !(event->signature = gh_staged_events_signature(rows->events, site.name, site.shapes, 0)))
            return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's shapes");
        event->op.flops = event->op.bytes = GH_NULL;
        event->op.sequence = gh_known_or_null(parts->sequence);
    }
    return site.name ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's names");
}

/* A row of stage_host_events.sql. */
static gh_status add_host_row(void *rows, sqlite3_stmt *row)
{
    enum { PROCESS, THREAD, START, END, KIND, NAME, CORRELATION };
    static const gh_host_kind kinds[] = {GH_HOST_RANGE, GH_HOST_INTERVAL, GH_HOST_CALL,
                                         GH_HOST_MARK,  GH_HOST_OVERHEAD, GH_HOST_NODE};
    gh_staged_events *events = ((host_rows *)rows)->events;
    gh_host_event event = {.kind = kinds[sqlite3_column_int(row, KIND)],
                           .correlation = gh_stage_integer(row, CORRELATION)};
    gh_thread_id id = {.process = sqlite3_column_int(row, PROCESS),
                       .thread = sqlite3_column_int(row, THREAD)};
    GH_TRY(gh_staged_events_thread(events, id, &event.thread));
    const char *text = (const char *)sqlite3_column_text(row, NAME);
    gh_torch_name parts;
    GH_TRY(event.kind == GH_HOST_RANGE && text && gh_torch_name_parse(text, &parts)
               ? take_torch_name(rows, text, &parts, &event)
               : name_at(row, NAME, &event.name));
    GH_TRY(time_at(row, START, &event.start_ns));
    GH_TRY(time_at(row, END, &event.end_ns));
    if (event.start_ns == GH_NULL)
        return gh_fail(GH_ERR_FORMAT, "the event '%.80s' has no start", gh_name_text(event.name));
    if (event.end_ns < event.start_ns)
        event.end_ns = GH_NULL;
    return gh_staged_events_add_host(events, &event);
}

/* A row of stage_device_events.sql. */
static gh_status add_device_row(void *events, sqlite3_stmt *row)
{
    enum {
        PROCESS,
        CORRELATION,
        NAME,
        DEVICE,
        STREAM,
        START,
        END,
        NODE,
        GRID,
        BLOCK,
        REGISTERS,
        SHARED,
        RANGES
    };
    enum { BYTES = RANGES + 1, IS_KERNEL, DETAILS };
    gh_device_event event = {.process = gh_stage_integer(row, PROCESS),
                             .correlation = gh_stage_integer(row, CORRELATION),
                             .device = gh_stage_integer(row, DEVICE),
                             .stream = gh_stage_integer(row, STREAM),
                             .graph_node = gh_stage_integer(row, NODE),
                             .bytes = gh_stage_integer(row, BYTES),
                             .flops = GH_NULL,
                             .registers = gh_stage_integer(row, REGISTERS),
                             .shared_bytes = gh_stage_integer(row, SHARED),
                             .is_kernel = sqlite3_column_int(row, IS_KERNEL)};
    GH_TRY(name_at(row, NAME, &event.name));
    GH_TRY(name_at(row, GRID, &event.grid));
    GH_TRY(name_at(row, BLOCK, &event.block));
    GH_TRY(name_at(row, DETAILS, &event.details));
    GH_TRY(name_at(row, RANGES, &event.range_names));
    GH_TRY(time_at(row, START, &event.start_ns));
    GH_TRY(time_at(row, END, &event.end_ns));
    return gh_staged_events_add_device(events, &event);
}

gh_status gh_stage_load_tables(gh_reader *stage, gh_staged_events *events)
{
    sqlite3 *db = (sqlite3 *)stage;
    GH_TRY(gh_stage_each_row(db, gh_embedded_find("sql/stage_host_events.sql")->text, add_host_row,
                             &(host_rows){.db = db, .events = events}));
    return gh_stage_each_row(db, gh_embedded_find("sql/stage_device_events.sql")->text, add_device_row,
                             events);
}
