/* What the parts of the reader of PyTorch's traces share: kineto_read.c walks the file, kineto_event.c gives
 * each event its meaning, and kineto_flops.c counts an operator's FLOPs. */
#pragma once
#include "store/import/json_scan.h"
#include "store/import/stage_events.h"

/* The parts of an event that are read. Those from `device` on are in its "args". */
typedef struct gh_kineto_event {
    gh_json_value phase, category, name, pid, tid, ts, dur;
    gh_json_value device, stream, correlation, graph_node, grid, block, registers, shared_bytes, bytes;
    gh_json_value dims, concrete_inputs, sequence, forward_thread, call_stack, flops;
    gh_json_value address, total_bytes, device_type;
    gh_json_value source, bytes_moved, own_thread, has_no_end; /* of gpuhost's export */
} gh_kineto_event;

typedef struct gh_kineto_reader {
    gh_staged_events *events;
    gh_kineto_summary *summary;
    char *text; /* room for the longest name */
    gh_intern_table labels, stack_texts;
    GH_LIST(gh_stack_id) stacks; /* of stack_texts */
    gh_name last_new_name;
    int64_t name_bytes;
    int64_t last_process, first_ns, first_device_ns;
    bool has_time_zero; /* the two above are later than 0, which is what a missing time looks like */
    gh_status status;   /* the first failure of gh_kineto_name */
} gh_kineto_reader;

enum { GH_KINETO_MAX_NAME_BYTES = 1 << 20 };

/* A value's text, without the spaces if it is a list; 0 if it is absent. */
gh_name gh_kineto_name(gh_kineto_reader *reader, gh_json_value value);
/* GH_NULL if it is absent or no number. */
int64_t gh_kineto_integer(gh_json_value value);

gh_status gh_kineto_add(gh_kineto_reader *reader, const gh_kineto_event *event);

/* At 2 for each multiply-add of a matrix product or convolution; GH_NULL for other operators, or without
 * shapes. */
int64_t gh_kineto_flops(const gh_kineto_event *op);
