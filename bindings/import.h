/* Turning another tool's trace into a run file. A reader of one format describes the trace in a stage, whose
 * tables are those of host/store/sql/stage.sql, and gh_stage_write does the rest. */
#pragma once
#include "bindings/query.h"

/* A private database that spills to disk and leaves no file. It is closed and queried like any reader. */
gh_status gh_stage_open(gh_reader **out);
/* Makes an SQLite file visible as the schema "source". Neither it nor its folder is written to. */
gh_status gh_stage_attach(gh_reader *stage, const char *path);
/* Runs statements that have no parameters. */
gh_status gh_stage_execute(gh_reader *stage, const char *sql);

/* Prepares a statement that may write. */
gh_status gh_stage_prepare(gh_reader *stage, const char *sql, gh_query **out);
/* Runs it with the values that are bound, and makes it ready for the next ones. */
gh_status gh_stage_step(gh_query *statement);

/* Events that wait, sorted, in nameless files in `folder`. A reader in C adds its own directly. */
typedef struct gh_staged_events gh_staged_events;
gh_status gh_staged_events_create(const char *folder, gh_staged_events **out);
void gh_staged_events_destroy(gh_staged_events *events);

/* Turns the rows of the stage's tables into events. */
gh_status gh_stage_load_tables(gh_reader *stage, gh_staged_events *events);

/* What operators that cost the same have in common. The caller fills in the costs that it knows; -1 is
 * unknown. */
typedef struct gh_signature {
    gh_name name, shapes, details;
    int64_t flops, bytes;
} gh_signature;

/* Valid until another event is added. */
gh_signature *gh_staged_events_signatures(gh_staged_events *events, int32_t *count);

/* The launches that were captured into graphs, with what was around each. */
typedef struct gh_graph_captures gh_graph_captures;
gh_status gh_graph_captures_create(gh_graph_captures **out);
void gh_graph_captures_destroy(gh_graph_captures *captures);
int64_t gh_graph_captures_count(const gh_graph_captures *captures);

/* Creates the run file, which must not exist, from the stage and its loaded events, which it uses up. A
 * failure may leave part of it. Replayed graphs are joined to `captures`, to which the trace adds its own. */
gh_status gh_stage_write(gh_reader *stage, gh_staged_events *events, gh_graph_captures *captures,
                         const char *run_path);

enum { GH_KINETO_MAX_DEVICES = 256 };

/* What a trace in Chrome's format says of itself. Unknown numbers are negative, and unknown names 0. */
typedef struct gh_kineto_summary {
    int64_t event_count, unknown_count,
        damaged_count; /* those staged, those that are no events, and the broken */
    int64_t rank, world_size;
    int64_t start_epoch_ns; /* of time 0 in the run file */
    gh_name host, own_device, own_device_model;
    gh_name device_models[GH_KINETO_MAX_DEVICES];
    int64_t device_sms[GH_KINETO_MAX_DEVICES], device_memory_bytes[GH_KINETO_MAX_DEVICES];
    gh_name gpu_kind; /* such as "cuda" or "rocm" */
    bool has_event_list, has_schema;
    bool is_pytorch;    /* otherwise its spans have become ranges, whatever their categories */
    bool is_own_export; /* gpuhost wrote it */
    bool is_cut, is_corrupt;
} gh_kineto_summary;

/* Reads JSON, plain or gzipped, into the events and the stage's tables `gpus`, `processes`, `threads`,
 * `syncs` and `skipped`. A file that is damaged or no trace is no failure; the summary tells. */
gh_status gh_kineto_read(const char *path, gh_reader *stage, gh_staged_events *events,
                         gh_kineto_summary *summary);

/* Reads the first bytes that a gzip file unpacks to, and returns how many it could. */
int32_t gh_unpacked_head(const char *path, char *head, int32_t capacity);

/* Creates a folder inside `parent` that only this user can enter. The path is valid until the folder is
 * removed. */
gh_status gh_scratch_create(const char *parent, const char **path);
/* Removes such a folder with all that is in it, and follows no link. */
void gh_scratch_remove(const char *path);

/* Whether both paths exist and lead to one file. */
bool gh_path_is_same(const char *a, const char *b);
