/* From a stage to a run file. Rows stream through, so only distinct names and sites stay in memory. */
#include "store/stage.h"

#include "base/status.h"
#include "store/timeline.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS_PER_COMMIT = 1 << 17 };

/* Far beyond any real time, and small enough for differences to fit. */
static const int64_t time_limit_ns = INT64_C(1) << 61;

typedef struct importer {
    sqlite3 *db;
    gh_run_file *file;
    gh_timeline *timeline;
    sqlite3_stmt *add_owner;
    bool out_of_memory;
    int64_t first_ns, last_ns; /* first_ns > last_ns until there is an event */
    int64_t launches, untimed;
    struct {
        int64_t id, correlation;
        gh_name name;
    } last_call;
} importer;

static int64_t integer_at(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? GH_NULL : sqlite3_column_int64(row, column);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static gh_name intern(importer *in, const char *text)
{
    gh_name name = text ? gh_name_intern(text) : 0;
    in->out_of_memory |= text && !name;
    return name;
}

static int64_t stored_name_at(importer *in, sqlite3_stmt *row, int column)
{
    return gh_run_file_name(in->file, intern(in, text_at(row, column)));
}

static gh_status time_at(sqlite3_stmt *row, int column, int64_t *time_ns)
{
    *time_ns = integer_at(row, column);
    int type = sqlite3_column_type(row, column);
    if (type != SQLITE_NULL &&
        (type != SQLITE_INTEGER || *time_ns < -time_limit_ns || *time_ns > time_limit_ns))
        return gh_fail(GH_ERR_FORMAT, "an event has the time '%.40s', which is no count of nanoseconds",
                       text_at(row, column));
    return GH_OK;
}

static void extend_capture(importer *in, int64_t start_ns, int64_t end_ns)
{
    int64_t latest_ns = end_ns == GH_NULL ? start_ns : end_ns;
    in->first_ns = start_ns < in->first_ns ? start_ns : in->first_ns;
    in->last_ns = latest_ns > in->last_ns ? latest_ns : in->last_ns;
}

static gh_status add_call(importer *in, const gh_whole_span *call, int64_t correlation, gh_owner owner)
{
    if (correlation != GH_NULL) {
        int64_t values[] = {call->process, correlation,    in->last_call.id + 1,
                            owner.op_id,   owner.range_id, owner.site_id};
        gh_bind_integers(in->add_owner, values, sizeof values / sizeof *values);
        GH_TRY(gh_stage_step((gh_query *)in->add_owner));
        /* Some exports hold each call twice. */
        if (!sqlite3_changes(in->db) && correlation == in->last_call.correlation &&
            call->name == in->last_call.name)
            return GH_OK;
    }
    in->last_call.correlation = correlation;
    in->last_call.name = call->name;
    gh_run_file_add_row(in->file, GH_ROW_API_CALL,
                        (int64_t[]){owner.op_id, owner.range_id, owner.site_id,
                                    gh_run_file_name(in->file, call->name), call->process, call->thread,
                                    call->start_ns, call->end_ns, ++in->last_call.id, GH_NULL});
    return GH_OK;
}

/* A row of stage_host_events.sql. */
static gh_status add_host_event(importer *in, sqlite3_stmt *row)
{
    enum { PROCESS, THREAD, START, END, KIND, NAME, CORRELATION };
    enum { PUSHED_RANGE, START_END_RANGE, CALL, MARK, OVERHEAD };
    int kind = sqlite3_column_int(row, KIND);
    gh_whole_span event = {.process = sqlite3_column_int(row, PROCESS),
                           .thread = sqlite3_column_int(row, THREAD),
                           .name = intern(in, text_at(row, NAME)),
                           .is_pushed = kind == PUSHED_RANGE};
    GH_TRY(time_at(row, START, &event.start_ns));
    GH_TRY(time_at(row, END, &event.end_ns));
    if (event.start_ns == GH_NULL)
        return gh_fail(GH_ERR_FORMAT, "the event '%.80s' has no start", gh_name_text(event.name));
    if (event.end_ns != GH_NULL && event.end_ns < event.start_ns)
        event.end_ns = GH_NULL;
    if (kind != OVERHEAD)
        extend_capture(in, event.start_ns, event.end_ns);
    if (kind == PUSHED_RANGE || kind == START_END_RANGE)
        return gh_timeline_add_whole_range(in->timeline, &event);

    gh_owner owner = gh_timeline_owner_of(in->timeline, &event);
    if (kind == CALL)
        return add_call(in, &event, integer_at(row, CORRELATION), owner);
    int64_t name = gh_run_file_name(in->file, event.name);
    if (kind == MARK)
        gh_run_file_add_row(in->file, GH_ROW_MARK,
                            (int64_t[]){owner.range_id, name, event.process, event.thread, event.start_ns});
    else
        gh_run_file_add_row(in->file, GH_ROW_OVERHEAD,
                            (int64_t[]){owner.op_id, owner.range_id, owner.site_id, name, event.process,
                                        event.thread, event.start_ns, event.end_ns});
    return GH_OK;
}

/* The site for kernels.range_names. */
static int64_t site_of_names(importer *in, const char *names)
{
    int64_t site_id = GH_NULL;
    char *copy = strdup(names), *rest = copy;
    in->out_of_memory |= !copy;
    while (rest)
        site_id = gh_timeline_range_site(in->timeline, site_id, intern(in, strsep(&rest, "\x1f")));
    free(copy);
    return site_id;
}

/* A row of stage_device_events.sql, whose columns are those of GH_ROW_KERNEL but for its stack, and two more.
 */
static gh_status add_device_event(importer *in, sqlite3_stmt *row)
{
    enum { SITE = 2, NAME, START = 7, END, GRID = 13, BLOCK, IS_KERNEL = 17, RANGE_NAMES };
    int64_t values[IS_KERNEL + 1] = {[IS_KERNEL] = GH_NULL};
    for (int i = 0; i < IS_KERNEL; i++)
        values[i] = i == NAME || i == GRID || i == BLOCK ? stored_name_at(in, row, i) : integer_at(row, i);
    GH_TRY(time_at(row, START, &values[START]));
    GH_TRY(time_at(row, END, &values[END]));
    in->launches++;
    if (values[START] == GH_NULL || values[END] < values[START]) {
        values[START] = values[END] = GH_NULL;
        in->untimed++;
    } else {
        extend_capture(in, values[START], values[END]);
    }
    const char *range_names = text_at(row, RANGE_NAMES);
    if (range_names)
        values[SITE] = site_of_names(in, range_names);
    gh_run_file_add_row(in->file, sqlite3_column_int(row, IS_KERNEL) ? GH_ROW_KERNEL : GH_ROW_TRANSFER,
                        values);
    return GH_OK;
}

static gh_status add_counter(importer *in, sqlite3_stmt *row)
{
    gh_run_file_add_counter(in->file, sqlite3_column_int64(row, 0), intern(in, text_at(row, 1)),
                            sqlite3_column_double(row, 2), intern(in, text_at(row, 3)));
    return GH_OK;
}

static gh_status add_fact(importer *in, sqlite3_stmt *row)
{
    gh_run_file_set(in->file, text_at(row, 0), text_at(row, 1));
    return GH_OK;
}

static gh_status add_capture(importer *in, sqlite3_stmt *row)
{
    bool has_times = in->first_ns <= in->last_ns && !sqlite3_column_int(row, 0);
    gh_run_file_add_row(in->file, GH_ROW_CAPTURE,
                        (int64_t[]){1, has_times ? in->first_ns : GH_NULL, has_times ? in->last_ns : GH_NULL,
                                    false, GH_NULL, GH_NULL, GH_NULL, in->launches, GH_NULL, in->untimed,
                                    GH_NULL});
    return GH_OK;
}

static gh_status for_each_row(importer *in, const char *sql, gh_status (*add)(importer *, sqlite3_stmt *))
{
    sqlite3_stmt *row;
    gh_status status = gh_stage_check(in->db, sqlite3_prepare_v2(in->db, sql, -1, &row, NULL));
    for (int64_t count = 1; status == GH_OK; count++) {
        int result = sqlite3_step(row);
        if (result != SQLITE_ROW) {
            status = gh_stage_check(in->db, result);
            break;
        }
        status = add(in, row);
        if (status == GH_OK && in->out_of_memory)
            status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's names");
        if (status == GH_OK && count % ROWS_PER_COMMIT == 0)
            status = gh_run_file_commit(in->file);
    }
    sqlite3_finalize(row);
    return status;
}

static gh_status write_all(importer *in)
{
    GH_TRY(gh_timeline_create(in->file, 0, 0, &in->timeline));
    GH_TRY(
        gh_stage_check(in->db, sqlite3_prepare_v2(in->db, "INSERT OR IGNORE INTO owners VALUES (?,?,?,?,?,?)",
                                                  -1, &in->add_owner, NULL)));
    GH_TRY(for_each_row(in, gh_embedded_find("sql/stage_host_events.sql")->text, add_host_event));
    GH_TRY(for_each_row(in, gh_embedded_find("sql/stage_device_events.sql")->text, add_device_event));
    GH_TRY(gh_timeline_end_whole_ranges(in->timeline));
    GH_TRY(for_each_row(in, "SELECT kernel, name, value, unit FROM counters", add_counter));
    GH_TRY(for_each_row(in, "SELECT count(*) FROM facts WHERE key = 'timeline'", add_capture));
    return for_each_row(in, "SELECT key, value FROM facts", add_fact);
}

gh_status gh_stage_write(gh_reader *stage, const char *run_path)
{
    importer in = {.db = (sqlite3 *)stage, .first_ns = INT64_MAX, .last_ns = INT64_MIN};
    GH_TRY(gh_run_file_create(run_path, false, &in.file));
    gh_status status = write_all(&in);
    sqlite3_finalize(in.add_owner);
    gh_timeline_destroy(in.timeline);
    gh_status closed = gh_run_file_close(in.file);
    return closed != GH_OK ? closed : status;
}
