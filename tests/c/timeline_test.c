/* The timeline, the writer of spans and the report's queries, on made-up events with exact answers. */
#include "testing.h"

#include "bindings/query.h"
#include "store/live/timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ORIGIN = 1000 };

static char path[64];
static gh_run_file *file;
static gh_timeline *timeline;

static int create(void **state)
{
    snprintf(path, sizeof path, "/tmp/gpuhost-timeline-XXXXXX");
    close(mkstemp(path));
    return gh_run_file_create(path, true, &file) || gh_timeline_create(file, 7, ORIGIN, &timeline);
}

static int destroy(void **state)
{
    gh_timeline_destroy(timeline);
    return gh_run_file_close(file) || unlink(path);
}

static void add(int32_t thread, int64_t time_ns, gh_event_kind kind, const char *name, gh_event event)
{
    event.time_ns = ORIGIN + time_ns;
    event.kind = kind;
    event.name = name ? gh_name_intern(name) : 0;
    assert_ok(gh_timeline_write(timeline, thread, &event, 1));
}

#define AT(time_ns, kind, name, ...) add(1, time_ns, GH_EVENT_##kind, name, (gh_event){__VA_ARGS__})

/* Checks the first column of the first row, as text. */
static void expect(const char *sql, const char *expected)
{
    gh_reader *reader;
    gh_query *query;
    bool has_row;
    gh_cell cell;
    assert_ok(gh_reader_open(path, &reader));
    assert_ok(gh_query_open(reader, sql, &query));
    assert_ok(gh_query_step(query, &has_row));
    gh_query_cell(query, 0, &cell);
    assert_int_equal(cell.type, GH_CELL_TEXT);
    assert_string_equal(cell.text, expected);
    gh_query_close(query);
    gh_reader_close(reader);
}

static const char *const stored_ranges =
    "SELECT group_concat(json_array(start_ns, end_ns, is_open, self_ns, peak_bytes), ' ') FROM range_events";

static void self_time_leaves_out_children_and_each_kernel_has_one_owner(void **state)
{
    AT(0, LIVE, "cpu", .memory = {1, 4096, 50, 50});
    AT(0, CAPTURE_BEGIN, NULL, 0);
    AT(10, RANGE_PUSH, "step", 0);
    AT(15, RANGE_START, "overlapping", .range_id = 5);
    AT(20, OP_BEGIN, "outer", .op = {.id = 1});
    AT(25, OP_BEGIN, "inner", .op = {.id = 2});
    AT(26, ALLOCATE, "cpu", .memory = {2, 8192, 30, 80});
    AT(30, KERNEL, "k", .kernel = {ORIGIN + 40, {100, 8}, 0, 0});
    AT(41, FREE, "cpu", .memory = {2, 8192, 30, 50});
    AT(45, OP_END, NULL, .cost = {100, 8});
    AT(60, OP_END, NULL, .cost = {GH_UNKNOWN, 8});
    AT(70, RANGE_POP, NULL, 0);
    add(2, 35, GH_EVENT_KERNEL, "stray", (gh_event){.kernel = {ORIGIN + 50, {0, 0}, 0, 0}});
    add(2, 80, GH_EVENT_RANGE_END, NULL, (gh_event){.range_id = 5});
    AT(100, CAPTURE_END, NULL, .capture_end = {3, 0});
    assert_ok(gh_timeline_commit(timeline, ORIGIN + 200));

    expect(stored_ranges, "[10,70,0,20,80] [15,80,0,null,null]");
    expect("SELECT group_concat(json_array(end_ns - start_ns, self_ns, peak_bytes, allocated_bytes, flops), "
           "' ') "
           "FROM op_events",
           "[40,20,80,0,null] [20,20,80,30,100]");
    expect("SELECT group_concat(json_array(site_id, end_ns - start_ns), ' ') FROM kernel_events",
           "[4,10] [null,15]");
    expect("SELECT json_array(first_op_id, last_op_id) FROM range_events WHERE id = 2", "[1,2]");
    expect("SELECT json_array(end_ns - start_ns, peak_bytes, dropped) FROM capture_events", "[100,80,3]");
    expect("SELECT group_concat(json_array(op_id, bytes, start_ns, end_ns), ' ') FROM allocations",
           "[null,50,null,null] [2,30,26,41]");
}

static void open_spans_are_committed_and_a_capture_clips_them(void **state)
{
    static const char *const ranges =
        "SELECT group_concat(json_array(name, start_ns, end_ns), ' ') FROM ranges";
    AT(0, CAPTURE_BEGIN, NULL, 0);
    AT(5, OP_END, NULL, 0); /* It began before the capture. */
    AT(10, RANGE_PUSH, "a", 0);
    AT(30, RANGE_PUSH, "b", 0);
    assert_ok(gh_timeline_commit(timeline, ORIGIN + 50));
    expect(ranges, "[\"a\",10,null] [\"b\",30,null]");
    expect("SELECT group_concat(json_array(end_ns - start_ns, self_ns), ' ') FROM (SELECT start_ns, end_ns, "
           "self_ns FROM range_events UNION ALL SELECT start_ns, end_ns, self_ns FROM op_events)",
           "[40,20] [20,20]");

    AT(70, CAPTURE_END, NULL, 0);
    AT(69, RANGE_PUSH, "straggler", 0);
    AT(90, CAPTURE_BEGIN, NULL, 0);
    AT(95, RANGE_POP, NULL, 0);
    AT(100, CAPTURE_END, NULL, 0);
    assert_ok(gh_timeline_commit(timeline, ORIGIN + 200));
    expect(ranges, "[\"a\",10,70] [\"b\",30,70]");
    expect("SELECT json_array(count(*), sum(end_ns - start_ns)) FROM capture_events", "[2,80]");
}

/* Under gpuhost record no event tells of memory, and a process may die inside its ranges. */
static void an_open_span_has_no_peak_where_memory_is_unknown(void **state)
{
    gh_timeline_expect_foreign(timeline);
    AT(0, CAPTURE_BEGIN, NULL, 0);
    AT(10, RANGE_PUSH, "outer", 0);
    AT(15, RANGE_PUSH, "ended", 0);
    AT(20, RANGE_POP, NULL, 0);
    AT(30, RANGE_PUSH, "inner", 0);
    gh_timeline_cut_process(timeline, ORIGIN + 50, true);
    assert_ok(gh_timeline_commit(timeline, ORIGIN + 50));
    expect(stored_ranges, "[10,50,1,15,null] [15,20,0,5,null] [30,50,1,20,null]");
}

/* An importer knows no moment until which an open span ran. */
static void an_open_span_without_an_end_has_no_self_time_or_peak(void **state)
{
    gh_span_writer writer = {.file = file, .stacks.file = file};
    gh_span outer, inner;
    gh_span_begin(&outer, &gh_no_owner, 7, 1, 10, 64);
    gh_span_set_site(&writer, &outer, (gh_site){.name = gh_name_intern("outer")});
    gh_span_begin(&inner, &outer.inner, 7, 1, 20, 96);
    gh_span_set_site(&writer, &inner, (gh_site){.name = gh_name_intern("inner")});
    gh_span_write(&writer, &inner, 50, false);
    gh_span_charge(&outer, &inner, 50);
    gh_span_write(&writer, &outer, GH_NULL, true);
    assert_ok(gh_run_file_commit(file));
    expect(stored_ranges, "[10,null,1,null,null] [20,50,0,30,96]");

    gh_span_write(&writer, &outer, 30, true); /* A coarse clock lets a child outlast its parent. */
    assert_ok(gh_run_file_commit(file));
    expect(stored_ranges, "[10,30,1,0,96] [20,50,0,30,96]");
    gh_span_writer_clear(&writer);
}

/* Rows go to SQLite in batches, which bind only what has changed and leave out ids that come in order. */
static void rows_keep_their_ids_and_values_across_batches(void **state)
{
    AT(0, CAPTURE_BEGIN, NULL, 0);
    for (int64_t i = 1; i <= 1000; i++) {
        AT(10 * i, RANGE_PUSH, i % 3 ? "a" : "b", 0);
        if (i % 100 == 0)
            assert_ok(gh_timeline_commit(timeline, 0));
        if (i % 7 != 0) /* The others stay open, and are written again at each commit. */
            AT(10 * i + i % 5, RANGE_POP, NULL, 0);
    }
    AT(20000, CAPTURE_END, NULL, 0);
    assert_ok(gh_timeline_commit(timeline, 0));
    expect("SELECT json_array(count(*), sum(start_ns = 10 * id AND name = iif(id % 3, 'a', 'b') AND "
           "end_ns = iif(id % 7, 10 * id + id % 5, 20000) AND parent_id IS nullif((id - 1) / 7 * 7, 0))) "
           "FROM ranges",
           "[1000,1000]");
}

static void arrive(gh_activity_kind kind, uint32_t correlation, const char *name, int64_t start_ns,
                   int32_t node_order)
{
    gh_activity activity = {.kind = kind,
                            .name = gh_name_intern(name),
                            .is_timed = start_ns >= 0,
                            .start_ns = ORIGIN + start_ns,
                            .end_ns = ORIGIN + start_ns + 5,
                            .correlation = correlation,
                            .graph_node = node_order == GH_UNKNOWN ? 0 : 900 + node_order,
                            .node_order = node_order};
    assert_ok(gh_timeline_write_activities(timeline, &activity, 1));
}

static void launch(int64_t time_ns, uint32_t correlation)
{
    AT(time_ns, API_CALL, NULL, .call.correlation = correlation);
    AT(time_ns, LAUNCHED, NULL, .call = {correlation, 1, .is_kernel = true});
}

static const char *const owners =
    "SELECT group_concat(json_array(k.name, ops.name, ranges.name, k.flops), ' ') FROM kernels AS k "
    "LEFT JOIN ops ON ops.id = op_id LEFT JOIN ranges ON ranges.id = k.range_id";

static void late_activities_find_their_owners_and_missing_ones_are_counted(void **state)
{
    AT(0, CAPTURE_BEGIN, NULL, 0);
    AT(1, RANGE_PUSH, "step", 0);
    AT(2, OP_BEGIN, "one", .op.id = 1);
    launch(3, 11);
    AT(4, COST, NULL, .cost = {70, 8});
    AT(5, OP_END, NULL, 0);
    AT(6, OP_BEGIN, "four", .op.id = 2);
    launch(7, 12);
    launch(7, 13);
    launch(7, 14);
    AT(8, API_CALL, NULL, .call.correlation = 15);
    arrive(GH_ACTIVITY_KERNEL, 15, "overtakes", 9, GH_UNKNOWN);
    AT(8, LAUNCHED, NULL, .call = {15, 1, .is_kernel = true});
    AT(8, COST, NULL, .cost = {90, 8});
    AT(9, OP_END, NULL, 0);
    AT(10, RANGE_POP, NULL, 0);

    arrive(GH_ACTIVITY_KERNEL, 12, "second", 30, GH_UNKNOWN);
    arrive(GH_ACTIVITY_KERNEL, 11, "first", 2,
           GH_UNKNOWN); /* The clocks say that it ran before its launch. */
    arrive(GH_ACTIVITY_KERNEL, 13, "untimed", -1, GH_UNKNOWN);
    arrive(GH_ACTIVITY_KERNEL, 99, "stranger", 40, GH_UNKNOWN);
    arrive(GH_ACTIVITY_API_CALL, 11, "cudaLaunchKernel", 3, GH_UNKNOWN);
    arrive(GH_ACTIVITY_API_CALL, 11, "its twin", 3, GH_UNKNOWN);
    AT(50, CAPTURE_END, NULL, 0);
    assert_ok(gh_timeline_commit(timeline, 0));
    expect(owners, "[\"overtakes\",\"four\",\"step\",null] [\"second\",\"four\",\"step\",null] "
                   "[\"first\",\"one\",\"step\",70] [\"stranger\",null,null,null]");
    expect("SELECT json_array(launches, lost, untimed) FROM captures", "[5,1,1]");
    expect("SELECT group_concat(c.name || ' ' || k.name) FROM api_calls AS c LEFT JOIN kernels AS k ON "
           "api_call_id = c.id",
           "cudaLaunchKernel first");
}

static void a_launch_outlasts_a_million_polls(void **state)
{
    AT(0, CAPTURE_BEGIN, NULL, 0);
    AT(1, RANGE_PUSH, "step", 0);
    AT(2, OP_BEGIN, "slow", .op.id = 1);
    launch(3, 11);
    AT(4, COST, NULL, .cost = {70, 8});
    AT(5, OP_END, NULL, 0);
    AT(6, RANGE_POP, NULL, 0);
    for (uint32_t poll = 0; poll < 1000000; poll++)
        AT(7, API_CALL, NULL, .call.correlation = 12 + poll);
    arrive(GH_ACTIVITY_KERNEL, 11, "k", 10, GH_UNKNOWN);
    AT(50, CAPTURE_END, NULL, 0);
    assert_ok(gh_timeline_commit(timeline, 0));
    expect(owners, "[\"k\",\"slow\",\"step\",70]");
    expect("SELECT json_array(launches, lost) FROM captures", "[1,0]");
}

static void each_replay_owns_its_own_nodes(void **state)
{
    AT(0, CAPTURE_BEGIN, NULL, 0);
    for (uint32_t replay = 0; replay < 2; replay++) {
        AT(1, RANGE_PUSH, replay ? "again" : "once", 0);
        for (int64_t node = 0; node < 2; node++) {
            AT(1, OP_BEGIN, node ? "b" : "a", .op.id = 1 + 2 * (int64_t)replay + node);
            AT(1, GRAPH_NODE, NULL, .cost = {10 + node, 0});
            AT(1, OP_END, NULL, 0);
        }
        AT(1, API_CALL, NULL, .call = {20 + replay, .is_graph = true});
        AT(1, LAUNCHED, NULL, .call = {20 + replay, .activities = 2});
        AT(1, RANGE_POP, NULL, 0);
    }
    arrive(GH_ACTIVITY_KERNEL, 21, "w", 10, 0);
    arrive(GH_ACTIVITY_KERNEL, 20, "x", 10, 1);
    arrive(GH_ACTIVITY_KERNEL, 20, "y", 10, 0);
    arrive(GH_ACTIVITY_KERNEL, 21, "z", 10, 7);
    AT(50, CAPTURE_END, NULL, 0);
    assert_ok(gh_timeline_commit(timeline, 0));
    expect(owners, "[\"w\",\"a\",\"again\",10] [\"x\",\"b\",\"once\",11] [\"y\",\"a\",\"once\",10] "
                   "[\"z\",null,\"again\",null]");
    expect("SELECT json_array(launches, lost) FROM captures", "[4,0]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(self_time_leaves_out_children_and_each_kernel_has_one_owner, create,
                                        destroy),
        cmocka_unit_test_setup_teardown(open_spans_are_committed_and_a_capture_clips_them, create, destroy),
        cmocka_unit_test_setup_teardown(late_activities_find_their_owners_and_missing_ones_are_counted,
                                        create, destroy),
        cmocka_unit_test_setup_teardown(an_open_span_has_no_peak_where_memory_is_unknown, create, destroy),
        cmocka_unit_test_setup_teardown(an_open_span_without_an_end_has_no_self_time_or_peak, create,
                                        destroy),
        cmocka_unit_test_setup_teardown(rows_keep_their_ids_and_values_across_batches, create, destroy),
        cmocka_unit_test_setup_teardown(a_launch_outlasts_a_million_polls, create, destroy),
        cmocka_unit_test_setup_teardown(each_replay_owns_its_own_nodes, create, destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
