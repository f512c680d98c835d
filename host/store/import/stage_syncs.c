/* A trace's records of synchronisation name calls by their correlation ids, and a run file by its own ids. */
#include "base/status.h"
#include "store/import/stage.h"

static gh_status prepare(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    return gh_stage_check(in->stage, sqlite3_prepare_v2(in->stage, "INSERT INTO sync_calls VALUES (?, ?, ?)",
                                                        -1, &in->add_sync_call, NULL));
}

gh_status gh_importer_begin_syncs(gh_importer *in)
{
    return gh_stage_each_row(in->stage, "SELECT 1 FROM syncs LIMIT 1", prepare, in);
}

gh_status gh_importer_note_sync_call(gh_importer *in, const gh_host_event *call, int64_t process,
                                     int64_t call_id)
{
    const char *name = in->add_sync_call ? gh_name_text(call->name) : "";
    if (call->correlation == GH_NULL || !(strstr(name, "Event") || strstr(name, "Synchronize")))
        return GH_OK;
    sqlite3_bind_int64(in->add_sync_call, 1, call->correlation);
    sqlite3_bind_int64(in->add_sync_call, 2, process);
    sqlite3_bind_int64(in->add_sync_call, 3, call_id);
    return gh_stage_step((gh_query *)in->add_sync_call);
}

static gh_status add_sync(void *context, sqlite3_stmt *row)
{
    gh_importer *in = context;
    gh_run_file_add_sync(in->writer.file, &(gh_sync_row){gh_stage_integer(row, 0), gh_stage_integer(row, 1),
                                                         gh_stage_integer(row, 2), gh_stage_integer(row, 3)});
    return gh_span_writer_status(&in->writer);
}

gh_status gh_importer_write_syncs(gh_importer *in)
{
    return in->add_sync_call
               ? gh_stage_each_row(in->stage, gh_embedded_find("sql/stage_syncs.sql")->text, add_sync, in)
               : GH_OK;
}
