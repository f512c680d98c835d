/* From a stage to a run file. Events stream through, so memory grows only with the distinct names, sites and
 * stacks, and with the allocations that are live at once. */
#include "base/status.h"
#include "secrets/withhold.h"
#include "store/import/stage.h"
#include "store/stored_text.h"

/* Some traces have kernels at time 0, decades before the rest. They count, but not towards the length. */
static const int64_t earliest_ns = -(INT64_C(1) << 50);

void gh_importer_extend(gh_importer *in, int64_t start_ns, int64_t end_ns)
{
    if (start_ns < earliest_ns)
        return;
    in->first_ns = start_ns < in->first_ns ? start_ns : in->first_ns;
    in->last_ns = end_ns > in->last_ns ? end_ns : in->last_ns;
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static gh_name name_at(gh_importer *in, sqlite3_stmt *row, int column)
{
    gh_name name = text_at(row, column) ? gh_name_intern(text_at(row, column)) : 0;
    in->writer.out_of_memory |= text_at(row, column) && !name;
    return name;
}

static gh_status add_counter(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    gh_run_file_add_counter(in->writer.file, sqlite3_column_int64(row, 0), name_at(in, row, 1),
                            sqlite3_column_double(row, 2), name_at(in, row, 3));
    return gh_span_writer_status(&in->writer);
}

static int64_t integer_at(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? GH_NULL : sqlite3_column_int64(row, column);
}

static gh_status add_line_counts(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    gh_run_file_add_line_count(in->writer.file,
                               &(gh_line_count_row){.kernel_id = integer_at(row, 0),
                                                    .position = integer_at(row, 1),
                                                    .file_id = name_at(in, row, 2),
                                                    .line = integer_at(row, 3),
                                                    .text_id = name_at(in, row, 4),
                                                    .instructions = integer_at(row, 5),
                                                    .sectors = integer_at(row, 6),
                                                    .ideal_sectors = integer_at(row, 7),
                                                    .wavefronts = integer_at(row, 8),
                                                    .ideal_wavefronts = integer_at(row, 9),
                                                    .divergent_branches = integer_at(row, 10)});
    return gh_span_writer_status(&in->writer);
}

static gh_status add_advice(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    gh_run_file_add_advice(in->writer.file, &(gh_advice_row){.kernel_id = integer_at(row, 0),
                                                             .name_id = name_at(in, row, 1),
                                                             .text_id = name_at(in, row, 2),
                                                             .speedup_ppm = integer_at(row, 3),
                                                             .is_local = integer_at(row, 4)});
    return gh_span_writer_status(&in->writer);
}

static gh_status add_fact(void *context, sqlite3_stmt *row)
{
    const char *key = text_at(row, 0), *value = text_at(row, 1);
    gh_text_form form = gh_stored_fact_form(key);
    gh_shareable held;
    GH_TRY(gh_make_shareable(&value, &form, &held));
    gh_run_file_set(((gh_importer *)context)->writer.file, key, value);
    gh_shareable_free(&held);
    return GH_OK;
}

/* A trace that names no captures is one capture, from its first event to its last. The first capture holds
 * the whole trace's counts. */
static gh_status add_captures(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    bool has_times = in->first_ns <= in->last_ns && !sqlite3_column_int(row, 0);
    gh_host_event whole = {.start_ns = has_times ? in->first_ns : GH_NULL,
                           .end_ns = has_times ? in->last_ns : GH_NULL};
    for (size_t i = 0; i == 0 || i < in->captures.count; i++) {
        const gh_host_event *capture = in->captures.count ? &in->captures.items[i] : &whole;
        gh_run_file_add_capture(in->writer.file,
                                &(gh_capture_row){.id = (int64_t)i + 1,
                                                  .start_ns = capture->start_ns,
                                                  .end_ns = capture->end_ns,
                                                  .peak_bytes = i ? GH_NULL : in->peak_bytes,
                                                  .dropped = GH_NULL,
                                                  .stall_ns = GH_NULL,
                                                  .launches = i ? 0 : in->events->device_count + in->lost,
                                                  .lost = i ? 0 : in->lost,
                                                  .untimed = i ? 0 : in->untimed,
                                                  .clock_step_ns = GH_NULL});
    }
    return GH_OK;
}

static gh_status add_thread_name(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    gh_run_file_add_thread_name(in->writer.file,
                                &(gh_thread_name_row){sqlite3_column_int64(row, 0),
                                                      sqlite3_column_int64(row, 1), name_at(in, row, 2)});
    return gh_span_writer_status(&in->writer);
}

static gh_status note_whole_graphs(void *context, sqlite3_stmt *row)
{
    ((gh_importer *)context)->has_whole_graphs = true;
    return GH_OK;
}

static gh_status write_all(gh_importer *in, sqlite3 *db)
{
    GH_TRY(gh_importer_begin_syncs(in));
    GH_TRY(
        gh_stage_each_row(db, "SELECT 1 FROM facts WHERE key = 'graph_launch_count'", note_whole_graphs, in));
    GH_TRY(gh_sorter_create(in->events->folder, sizeof(gh_launcher), &in->launchers));
    GH_TRY(gh_importer_write_host(in));
    GH_TRY(gh_importer_write_device(in));
    GH_TRY(gh_importer_write_syncs(in));
    in->writer.out_of_memory |= in->graphs->out_of_memory || in->backlog.out_of_memory;
    GH_TRY(gh_span_writer_status(&in->writer));
    GH_TRY(gh_stage_each_row(db, "SELECT kernel, name, value, unit FROM counters", add_counter, in));
    GH_TRY(gh_stage_each_row(db, "SELECT * FROM line_counts", add_line_counts, in));
    GH_TRY(gh_stage_each_row(db, "SELECT * FROM advice", add_advice, in));
    GH_TRY(gh_stage_each_row(db, "SELECT process, thread, name FROM threads", add_thread_name, in));
    GH_TRY(gh_stage_each_row(db, "SELECT count(*) FROM facts WHERE key = 'timeline'", add_captures, in));
    return gh_stage_each_row(
        db,
        "SELECT key, value FROM facts UNION ALL SELECT 'device_peaks', json_group_object(name, bytes) FROM "
        "(SELECT name, sum(bytes) AS bytes FROM device_peaks GROUP BY name) HAVING count(*) > 0",
        add_fact, in);
}

gh_status gh_stage_write(gh_reader *stage, gh_staged_events *events, gh_graph_captures *captures,
                         const char *run_path)
{
    gh_importer in = {.events = events,
                      .graphs = captures,
                      .first_ns = INT64_MAX,
                      .last_ns = INT64_MIN,
                      .stage = (sqlite3 *)stage};
    in.peak_bytes = events->has_memory ? 0 : GH_NULL;
    gh_graph_captures_begin_trace(captures);
    GH_TRY(gh_run_file_create(run_path, false, &in.writer.file));
    gh_run_file_skip_journal(in.writer.file);
    in.writer.stacks.file = in.writer.file;
    gh_status status = write_all(&in, in.stage);
    sqlite3_finalize(in.add_sync_call);
    free(in.captures.items);
    gh_backlog_clear(&in.backlog);
    gh_sorter_destroy(in.launchers);
    gh_span_writer_clear(&in.writer);
    gh_status closed = gh_run_file_close(in.writer.file);
    GH_TRY(closed);
    GH_TRY(status);
    /* A secret may have been given away only after a name that repeats it. */
    return gh_secrets_generation() > 0 ? gh_stored_text_rewrite(run_path) : GH_OK;
}
