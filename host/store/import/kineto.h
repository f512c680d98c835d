/* What the parts of the reader of PyTorch's traces, and of other traces in Chrome's format, share.
 * kineto_read.c walks the file, and kineto_event.c gives each event its meaning. */
#pragma once
#include "store/import/json_scan.h"
#include "store/import/stage.h"

/* The parts of an event that are read. Those from `device` on are in its "args". */
typedef struct gh_kineto_event {
    gh_json_value phase, category, name, pid, tid, ts, dur;
    gh_json_value device, stream, correlation, graph_node, grid, block, registers, shared_bytes, bytes;
    gh_json_value dims, types, strides, concrete_inputs, sequence, forward_thread, call_stack, flops;
    gh_json_value collective, count_in, count_out, collective_type, group_size, group_name, group_ranks;
    gh_json_value awaited_stream, record_correlation;
    gh_json_value address, total_bytes, device_type;
    gh_json_value kernel, size;                                /* of ROCm's calls, and of MTIA's copies */
    gh_json_value label;                                       /* of a track, in its metadata */
    gh_json_value source, bytes_moved, own_thread, has_no_end; /* of gpuhost's export */
} gh_kineto_event;

/* One of the traces that were merged into the file. There is always one without a label. */
typedef struct gh_merged_trace {
    gh_name label;
    int64_t last_process; /* of the last event on the host */
} gh_merged_trace;

/* A pid or a tid that is text. */
typedef struct gh_track_label {
    uint32_t merged; /* a position in `traces` */
    bool is_process, is_of_host;
} gh_track_label;

typedef struct gh_kineto_tracks {
    gh_intern_table label_texts;
    GH_LIST(gh_track_label) labels;
    gh_intern_table trace_labels; /* their numbers are positions in `traces` */
    GH_LIST(gh_merged_trace) traces;
    gh_intern_table gpu_keys;
    GH_LIST(int64_t) gpu_numbers; /* by key */
    gh_intern_table taken_numbers;
    gh_intern_table named_keys; /* of the processes and threads whose names make them a GPU's */
    GH_LIST(int64_t) named_numbers;
} gh_kineto_tracks;

typedef struct gh_skipped_count {
    int64_t always, if_pytorch;
} gh_skipped_count;

typedef struct gh_kineto_reader {
    sqlite3 *stage;
    gh_staged_events *events;
    gh_kineto_summary *summary;
    char *text; /* room for the longest name */
    gh_intern_table stack_texts;
    GH_LIST(gh_stack_id) stacks;             /* of stack_texts */
    gh_intern_table detail_texts, form_keys; /* kineto_details.c's */
    GH_LIST(uint32_t) detail_signatures;
    GH_LIST(uint32_t) form_counts;
    gh_name last_new_name;
    int64_t name_bytes;
    gh_kineto_tracks tracks;
    gh_sorter *halves; /* the B and E events, or NULL */
    gh_intern_table skipped_names;
    GH_LIST(gh_skipped_count) skipped;
    int64_t foreign_count;
    int64_t first_ns, first_foreign_ns, first_device_ns;
    bool has_time_zero; /* the three above are later than 0, which is what a missing time looks like */
    gh_status status;   /* the first failure of a function that gives no status */
} gh_kineto_reader;

enum { GH_KINETO_MAX_NAME_BYTES = 1 << 20 };

/* kineto_values.c. A value's text, without the spaces if it is a list; 0 if it is absent. */
gh_name gh_kineto_name(gh_kineto_reader *reader, gh_json_value value);
/* For shapes and grids, which stay JSON: 0 for anything but nested lists of whole numbers. */
gh_name gh_kineto_list(gh_kineto_reader *reader, gh_json_value value);
/* From frames such as "file(line): function", innermost first. */
gh_stack_id gh_kineto_stack(gh_kineto_reader *reader, gh_json_value value, const char *separator);
/* GH_NULL if it is absent or no number. */
int64_t gh_kineto_integer(gh_json_value value);

/* Interns a name, and counts it against the limit. */
gh_name gh_kineto_intern(gh_kineto_reader *reader, const char *text);
/* Counts text that is kept against the limit. */
void gh_kineto_count_text(gh_kineto_reader *reader, size_t size_bytes);
/* Sets the reader's status if `has_memory` is false, and returns that. */
bool gh_kineto_check_memory(gh_kineto_reader *reader, bool has_memory);

/* kineto_read.c. Counts an event that is left out: always, or only if the trace turns out to be PyTorch's. */
void gh_kineto_skip(gh_kineto_reader *reader, gh_json_value category, bool is_foreign);

gh_status gh_kineto_add(gh_kineto_reader *reader, const gh_kineto_event *event);

/* kineto_tracks.c: processes, threads and GPUs. A pid or tid that is text gets a number above all real ones.
 */
gh_thread_id gh_kineto_thread(gh_kineto_reader *reader, gh_json_value pid, gh_json_value tid);
/* Says that a process has a span or a call on the host. */
void gh_kineto_note_host(gh_kineto_reader *reader, int64_t process);
/* The trace that a process from gh_kineto_thread is of. Valid until the next call of that. */
gh_merged_trace *gh_kineto_trace_of(gh_kineto_reader *reader, int64_t process);
/* The run file's number for the GPU that has own_number and this pid. */
int64_t gh_kineto_gpu(gh_kineto_reader *reader, int64_t process, int64_t own_number);
void gh_kineto_name_track(gh_kineto_reader *reader, const gh_kineto_event *metadata);
/* Whether the names of a thread and its process make it a stream of a GPU, as in JAX's traces. */
bool gh_kineto_is_stream(gh_kineto_reader *reader, gh_thread_id id, int64_t *gpu, int64_t *stream);
/* Fills the stage's table `processes`. */
void gh_kineto_end_tracks(gh_kineto_reader *reader);
void gh_kineto_clear_tracks(gh_kineto_tracks *tracks);

/* kineto_halves.c: a span may come as a B event and an E event, in any order in the file. `event` is the span
 * without its end, or for an E has only the thread and the time. */
gh_status gh_kineto_add_half(gh_kineto_reader *reader, const gh_host_event *event, bool is_end);
gh_status gh_kineto_pair_halves(gh_kineto_reader *reader);

/* kineto_details.c. The signature of a span of this name; 0 if the trace says nothing more of it. */
uint32_t gh_kineto_signature(gh_kineto_reader *reader, const gh_kineto_event *span, gh_name name, bool is_op);
/* The details of a kernel; 0 unless it is a collective. */
gh_name gh_kineto_kernel_details(gh_kineto_reader *reader, const gh_kineto_event *kernel);
