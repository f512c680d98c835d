/* The rows of a run file's tables of integers. schema.sql says what the columns mean. */
#pragma once
#include <stdint.h>

/* Stored as NULL. */
#define GH_NULL INT64_MIN

/* For counts, of which a negative one is unknown. */
static inline int64_t gh_known_or_null(int64_t value)
{
    return value < 0 ? GH_NULL : value;
}

/* TABLE(row, table, conflict, columns...) makes the struct gh_ROW_row, with a field for each column, and
 * gh_run_file_add_ROW, which inserts one. `conflict` is SQLite's word for what to do when the key is taken.
 * Spans and captures are written again at each commit while they are open, hence REPLACE. */
#define GH_TABLES(TABLE)                                                                                     \
    TABLE(site, sites, FAIL, id, parent_id, kind, name_id, shapes_id, source_id)                             \
    TABLE(site_detail, site_details, FAIL, site_id, details_id, module_id, is_backward)                      \
    TABLE(product_sum, product_sums, REPLACE, site_id, name_id, flops)                                       \
    TABLE(work_detail, work_details, FAIL, work_key, details_id)                                             \
    TABLE(sync, sync_events, IGNORE, api_call_id, stream, awaited_stream, record_call_id)                    \
    TABLE(frame, frames, FAIL, id, kind, function_id, file_id, line, is_inlined, module_id, module_name_id,  \
          address)                                                                                           \
    TABLE(stack_frame, stack_frames, REPLACE, stack_id, depth, frame_id)                                     \
    TABLE(capture, capture_events, REPLACE, id, start_ns, end_ns, is_open, peak_bytes, dropped, stall_ns,    \
          launches, lost, untimed, clock_step_ns)                                                            \
    TABLE(range, range_events, REPLACE, id, parent_id, site_id, process, thread, start_ns, end_ns, is_open,  \
          self_ns, peak_bytes, first_op_id, last_op_id)                                                      \
    TABLE(range_sum, range_sums, FAIL, site_id, calls, total_host_ns, self_host_ns, peak_bytes)              \
    TABLE(op, op_events, REPLACE, id, parent_id, site_id, process, thread, start_ns, end_ns, is_open,        \
          self_ns, peak_bytes, range_id, forward_id, flops, bytes, allocated_bytes, stack_id)                \
    TABLE(api_call, api_call_events, FAIL, id, op_id, range_id, site_id, name_id, process, thread, start_ns, \
          end_ns, stack_id)                                                                                  \
    TABLE(kernel, kernel_events, FAIL, op_id, range_id, site_id, api_call_id, name_id, process, device,      \
          stream, grid_id, block_id, registers, shared_bytes, graph_node, flops, bytes, start_ns, end_ns,    \
          stack_id)                                                                                          \
    TABLE(transfer, transfer_events, FAIL, op_id, range_id, site_id, api_call_id, name_id, process, device,  \
          stream, graph_node, bytes, start_ns, end_ns, stack_id)                                             \
    TABLE(line_count, line_counts, FAIL, kernel_id, position, file_id, line, text_id, instructions, sectors, \
          ideal_sectors, wavefronts, ideal_wavefronts, divergent_branches)                                   \
    TABLE(advice, kernel_advice, FAIL, kernel_id, name_id, text_id, speedup_ppm, is_local)                   \
    TABLE(overhead, overhead_events, FAIL, op_id, range_id, site_id, name_id, process, thread, start_ns,     \
          end_ns)                                                                                            \
    TABLE(allocation, allocation_events, IGNORE, id, op_id, range_id, device_name_id, address, bytes,        \
          start_ns, end_ns)                                                                                  \
    TABLE(mark, mark_events, FAIL, range_id, name_id, process, thread, time_ns)                              \
    TABLE(thread_name, thread_names, REPLACE, process, thread, name_id)

/* These columns take a gh_name, whose text the file then holds. The name 0 is stored as NULL. */
#define GH_NAME_COLUMNS                                                                                      \
    " name_id shapes_id source_id function_id file_id module_id module_name_id grid_id block_id "            \
    "device_name_id details_id text_id "

typedef struct gh_run_file gh_run_file;

#define GH_DECLARE_ROW(row, table, conflict, ...)                                                            \
    typedef struct gh_##row##_row {                                                                          \
        int64_t __VA_ARGS__;                                                                                 \
    } gh_##row##_row;                                                                                        \
    void gh_run_file_add_##row(gh_run_file *file, const gh_##row##_row *added);
GH_TABLES(GH_DECLARE_ROW)
