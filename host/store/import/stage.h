/* What the parts of an import share. stage.c fills a stage's tables, stage_tables.c turns their rows into
 * events, and stage_write.c has the rest write the run file. */
#pragma once
#include "store/import/graph_captures.h"
#include "store/spans.h"

#include <sqlite3.h>

/* GH_OK if `result`, from a call on `db`, is no error. */
gh_status gh_stage_check(sqlite3 *db, int result);
/* Runs statements that are made as by sqlite3_mprintf. */
gh_status gh_stage_format(sqlite3 *db, const char *format, ...);

/* stage_tables.c. GH_NULL for NULL. */
int64_t gh_stage_integer(sqlite3_stmt *row, int column);
gh_status gh_stage_each_row(sqlite3 *db, const char *sql,
                            gh_status (*visit)(void *context, sqlite3_stmt *row), void *context);

/* A call that may have launched work, and what was around it. */
typedef struct gh_launcher {
    int64_t correlation, process, call_id, start_ns;
    gh_owner owner;
    gh_name merged;
    bool is_graph_launch;
    bool awaits_work; /* a launch that was run, not captured */
} gh_launcher;

/* stage_backlog.c: tells the work that was launched before the capture from other work with no call. All zero
 * is none. */
typedef struct gh_backlog {
    gh_intern_table keys;
    GH_LIST(int64_t) least; /* by key */
    bool out_of_memory;
} gh_backlog;

/* Every call is noted first, and then all work that has one. */
void gh_backlog_note_call(gh_backlog *backlog, const gh_launcher *call);
void gh_backlog_note_launched(gh_backlog *backlog, const gh_device_event *event);
/* Whether any call came from this one of the merged traces. */
bool gh_backlog_has_calls(gh_backlog *backlog, gh_name merged);
/* For work with no call. The first goes by its id, and the second by its time. */
bool gh_backlog_precedes_calls(gh_backlog *backlog, const gh_device_event *event);
bool gh_backlog_precedes_work(gh_backlog *backlog, int64_t device, int64_t stream, int64_t start_ns);
void gh_backlog_clear(gh_backlog *backlog);

typedef struct gh_importer {
    gh_staged_events *events;
    gh_span_writer writer;
    gh_sorter *launchers; /* by correlation and start */
    gh_graph_captures *graphs;
    bool has_whole_graphs; /* the tool timed graphs, and not their kernels */
    gh_backlog backlog;
    GH_LIST(gh_host_event) captures;
    int64_t first_ns, last_ns; /* first_ns > last_ns until there is an event */
    int64_t untimed, lost, peak_bytes;
    sqlite3 *stage;
    sqlite3_stmt *add_sync_call; /* NULL if the trace has no records of synchronisation */
} gh_importer;

/* stage_write.c: makes the trace at least this long. */
void gh_importer_extend(gh_importer *in, int64_t start_ns, int64_t end_ns);

/* stage_host.c, and then stage_device.c */
gh_status gh_importer_write_host(gh_importer *in);
gh_status gh_importer_write_device(gh_importer *in);

/* stage_syncs.c: joins the stage's table `syncs` to the calls, each of which is noted in between. */
gh_status gh_importer_begin_syncs(gh_importer *in);
gh_status gh_importer_note_sync_call(gh_importer *in, const gh_host_event *call, int64_t process,
                                     int64_t call_id);
gh_status gh_importer_write_syncs(gh_importer *in);

/* stage_memory.c: allocations that have not been released. All zero is none. */
struct gh_device_memory {
    gh_name name;
    int64_t live_bytes, peak_bytes;
};

typedef struct gh_live_memory {
    struct gh_live_block **buckets;
    size_t bucket_count, count;
    GH_LIST(struct gh_device_memory) totals; /* by device, less 1 */
    gh_intern_table devices;
    int64_t last_id, live_bytes;
    int64_t highest_bytes; /* just before or just after the last event that counted */
} gh_live_memory;

/* Takes events in order of time. True if it counts towards live_bytes, as the CPU's do not beside a GPU's. */
bool gh_live_memory_add(gh_live_memory *memory, gh_importer *in, const gh_host_event *event, gh_owner owner);
/* Fills the stage's table device_peaks. */
gh_status gh_live_memory_write_peaks(const gh_live_memory *memory, sqlite3 *stage);
void gh_live_memory_clear(gh_live_memory *memory);
