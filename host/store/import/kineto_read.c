/* Walks a trace in Chrome's format, one event at a time. Of the metadata, which may hold secrets, only a few
 * keys are read. */
#include "base/status.h"
#include "store/import/json_stream.h"
#include "store/import/kineto.h"

/* With this many more broken events than whole ones, it is no trace. */
enum { MAX_EXCESS_DAMAGE = 1000 };

enum { MAX_SKIPPED_NAMES = 100, MAX_SKIPPED_NAME_BYTES = 60 };

typedef struct walk {
    gh_json_stream stream;
    gh_kineto_reader reader;
    gh_kineto_event event;
    gh_json_value key, value; /* of the root object */
} walk;

#define FIELD(name, member)                                                                                  \
    if (GH_JSON_IS(key, name))                                                                               \
    return &event->member

static gh_json_value *field_of(gh_kineto_event *event, gh_json_value key)
{
    FIELD("ph", phase);
    FIELD("cat", category);
    FIELD("pid", pid);
    FIELD("tid", tid);
    FIELD("ts", ts);
    FIELD("dur", dur);
    return NULL;
}

static gh_json_value *argument_of(gh_kineto_event *event, gh_json_value key)
{
    FIELD("correlation", correlation);
    FIELD("device", device);
    FIELD("Device Id", device);
    FIELD("stream", stream);
    FIELD("graph node id", graph_node);
    FIELD("grid", grid);
    FIELD("block", block);
    FIELD("registers per thread", registers);
    FIELD("shared memory", shared_bytes);
    FIELD("bytes", bytes);
    FIELD("Bytes", bytes);
    FIELD("Input Dims", dims);
    FIELD("Input dims", dims);
    FIELD("Input type", types);
    FIELD("Input Strides", strides);
    FIELD("Concrete Inputs", concrete_inputs);
    FIELD("Sequence number", sequence);
    FIELD("Fwd thread id", forward_thread);
    FIELD("Call stack", call_stack);
    FIELD("flops", flops);
    FIELD("Addr", address);
    FIELD("Total Allocated", total_bytes);
    FIELD("Device Type", device_type);
    FIELD("kernel", kernel);
    FIELD("size", size);
    FIELD("name", label);
    FIELD("source", source);
    FIELD("bytes moved", bytes_moved);
    FIELD("thread", own_thread);
    FIELD("Collective name", collective);
    FIELD("In msg nelems", count_in);
    FIELD("Out msg nelems", count_out);
    FIELD("dtype", collective_type);
    FIELD("Group size", group_size);
    FIELD("Process Group Name", group_name);
    FIELD("Process Group Ranks", group_ranks);
    FIELD("wait_on_stream", awaited_stream);
    FIELD("wait_on_cuda_event_record_corr_id", record_correlation);
    FIELD("unfinished", has_no_end);
    FIELD("untimed", has_no_end);
    return NULL;
}

static void scan_event(walk *w, gh_json_scanner *scanner)
{
    gh_kineto_event *event = &w->event;
    gh_json_value key, unused, *field;
    *event = (gh_kineto_event){0};
    gh_json_enter(scanner, '{');
    while (gh_json_next_key(scanner, &key)) {
        if (GH_JSON_IS(key, "name")) {
            gh_json_scan_until(scanner, "\", \"pid\":", &event->name);
        } else if (GH_JSON_IS(key, "args") && gh_json_enter(scanner, '{')) {
            while (gh_json_next_key(scanner, &key))
                gh_json_scan_value(scanner, (field = argument_of(event, key)) ? field : &unused);
        } else {
            gh_json_scan_value(scanner, (field = field_of(event, key)) ? field : &unused);
        }
    }
    /* A brace in a name with unescaped quotes can seem to end the event. */
    const char *next = gh_json_skip_space(scanner->at);
    if (!scanner->problem && !scanner->is_lenient && *next && *next != ',' && *next != ']' && *next != '{')
        scanner->problem = GH_JSON_BROKEN;
}

/* The events are left for read_events. */
static void scan_root_member(walk *w, gh_json_scanner *scanner)
{
    w->value = (gh_json_value){0};
    if (!gh_json_next_key(scanner, &w->key) ||
        (GH_JSON_IS(w->key, "traceEvents") && gh_json_enter(scanner, '[')))
        return;
    gh_json_scan_value(scanner, &w->value);
}

/* Scans what comes next, strictly and then leniently, with the window extended as needed. The stream moves
 * past it only if there is no problem. */
static gh_status scan_whole(walk *w, void (*scan)(walk *, gh_json_scanner *), gh_json_problem *problem)
{
    for (bool is_lenient = false;;) {
        gh_json_scanner scanner = {w->stream.at, w->stream.end, is_lenient, GH_JSON_FINE};
        scan(w, &scanner);
        *problem = scanner.problem;
        if (*problem == GH_JSON_TOO_DEEP)
            return gh_fail(GH_ERR_FORMAT, "its JSON nests more than %d deep", GH_JSON_MAX_DEPTH);
        if (*problem == GH_JSON_ENDS && !w->stream.is_at_end) {
            GH_TRY(gh_json_stream_extend(&w->stream));
        } else if (*problem && !is_lenient) {
            is_lenient = true;
        } else {
            w->stream.at = *problem ? w->stream.at : scanner.at;
            return GH_OK;
        }
    }
}

/* Moves to the next brace that looks like an event's, or to the end. */
static gh_status skip_damage(gh_json_stream *stream)
{
    enum { LOOKAHEAD = 256 };
    for (stream->at++;; stream->at++) {
        const char *brace = memchr(stream->at, '{', (size_t)(stream->end - stream->at));
        stream->at = brace ? brace : stream->end;
        if (stream->end - stream->at < LOOKAHEAD && !stream->is_at_end)
            GH_TRY(gh_json_stream_extend(stream));
        if (stream->at == stream->end)
            return GH_OK;
        const char *key = gh_json_skip_space(stream->at + 1);
        if (*stream->at == '{' && (!strncmp(key, "\"ph\"", 4) || !strncmp(key, "\"name\"", 6)))
            return GH_OK;
    }
}

/* From after the list's opening bracket to after its closing one, or to the end. */
static gh_status read_events(walk *w)
{
    gh_kineto_summary *summary = w->reader.summary;
    summary->has_event_list = true;
    for (int byte;;) {
        GH_TRY(gh_json_stream_peek(&w->stream, &byte));
        summary->is_cut = byte < 0;
        w->stream.at += byte == ',' || byte == ']';
        if (byte < 0 || byte == ']')
            return GH_OK;
        if (byte == ',')
            continue;
        gh_json_problem problem = GH_JSON_BROKEN;
        if (byte == '{')
            GH_TRY(scan_whole(w, scan_event, &problem));
        if (!problem) {
            GH_TRY(gh_kineto_add(&w->reader, &w->event));
            continue;
        }
        GH_TRY(skip_damage(&w->stream));
        summary->damaged_count += w->stream.at != w->stream.end;
        if (summary->damaged_count > summary->event_count + w->reader.foreign_count + MAX_EXCESS_DAMAGE)
            return gh_fail(GH_ERR_FORMAT, "most of its events are broken");
    }
}

static gh_json_value member_of(gh_json_value object, const char *name)
{
    gh_json_scanner scanner = gh_json_inside(object);
    for (gh_json_value key, value; gh_json_next_key(&scanner, &key) && gh_json_scan_value(&scanner, &value);)
        if (key.size_bytes == strlen(name) && !memcmp(key.text, name, key.size_bytes))
            return value;
    return (gh_json_value){0};
}

static gh_name text_of(gh_kineto_reader *reader, gh_json_value value)
{
    return value.is_string ? gh_kineto_name(reader, value) : 0;
}

static void read_devices(gh_kineto_reader *reader, gh_json_value list)
{
    gh_json_scanner scanner = gh_json_inside(list);
    gh_json_value device;
    for (int64_t position = 0; gh_json_next_item(&scanner) && gh_json_scan_value(&scanner, &device);
         position++) {
        int64_t id = member_of(device, "id").text ? gh_kineto_integer(member_of(device, "id")) : position;
        if (id < 0 || id >= GH_KINETO_MAX_DEVICES)
            continue;
        reader->summary->device_models[id] = text_of(reader, member_of(device, "name"));
        reader->summary->device_sms[id] = gh_kineto_integer(member_of(device, "numSms"));
        reader->summary->device_memory_bytes[id] = gh_kineto_integer(member_of(device, "totalGlobalMem"));
    }
}

static void read_metadata(gh_kineto_reader *reader, gh_json_value key, gh_json_value value)
{
    gh_kineto_summary *summary = reader->summary;
    if (GH_JSON_IS(key, "schemaVersion")) {
        summary->has_schema = summary->is_pytorch = true;
    } else if (GH_JSON_IS(key, "roctracer_version") || GH_JSON_IS(key, "hip_runtime_version")) {
        summary->gpu_kind = gh_name_intern("rocm");
    } else if (GH_JSON_IS(key, "baseTimeNanoseconds")) {
        summary->start_epoch_ns = gh_kineto_integer(value);
    } else if (GH_JSON_IS(key, "host_name")) {
        summary->host = text_of(reader, value);
    } else if (GH_JSON_IS(key, "distributedInfo")) {
        summary->rank = gh_kineto_integer(member_of(value, "rank"));
        summary->world_size = gh_kineto_integer(member_of(value, "world_size"));
    } else if (GH_JSON_IS(key, "deviceProperties") || GH_JSON_IS(key, "computeProperties")) {
        read_devices(reader, value);
    } else if (GH_JSON_IS(key, "gpuhost")) {
        summary->is_own_export = true;
        summary->own_device = text_of(reader, member_of(value, "device"));
        summary->own_device_model = text_of(reader, member_of(value, "device_model"));
    }
}

/* Metadata that is too broken to scan is skipped, as far as the events if they are still to come. */
static gh_status skip_to_events(gh_json_stream *stream, bool *is_found)
{
    static const char key[] = "\"traceEvents\"";
    for (stream->at++;;) {
        const char *found = memmem(stream->at, (size_t)(stream->end - stream->at), key, sizeof key - 1);
        *is_found = found != NULL;
        if (found || stream->is_at_end) {
            stream->at = found ? found : stream->end;
            return GH_OK;
        }
        if ((size_t)(stream->end - stream->at) > sizeof key)
            stream->at = stream->end - sizeof key;
        GH_TRY(gh_json_stream_extend(stream));
    }
}

static gh_status read_root_object(walk *w)
{
    gh_kineto_summary *summary = w->reader.summary;
    for (int byte;;) {
        GH_TRY(gh_json_stream_peek(&w->stream, &byte));
        summary->is_cut = byte < 0;
        w->stream.at += byte == ',';
        if (byte < 0 || byte == '}')
            return GH_OK;
        if (byte == ',')
            continue;
        gh_json_problem problem;
        GH_TRY(scan_whole(w, scan_root_member, &problem));
        bool is_found = true;
        if (problem)
            GH_TRY(skip_to_events(&w->stream, &is_found));
        else if (!w->value.text)
            GH_TRY(read_events(w));
        else
            read_metadata(&w->reader, w->key, w->value);
        if (!is_found) {
            summary->is_cut = problem == GH_JSON_ENDS;
            return GH_OK;
        }
        GH_TRY(w->reader.status);
    }
}

/* Times count from the first event, since Lua's numbers cannot hold nanoseconds since 1970. */
static void choose_origin(const gh_kineto_reader *reader)
{
    static const int64_t year_2001_ns = INT64_C(1000000000000000000), day_ns = INT64_C(86400000000000);
    gh_kineto_summary *summary = reader->summary;
    int64_t origin_ns = summary->is_pytorch ? reader->first_ns : reader->first_foreign_ns;
    origin_ns = origin_ns != INT64_MAX ? origin_ns : reader->first_device_ns;
    if (origin_ns == INT64_MAX || summary->is_own_export || (reader->has_time_zero && origin_ns < day_ns))
        origin_ns = 0;
    reader->events->origin_ns = origin_ns;
    if (origin_ns >= year_2001_ns)
        summary->start_epoch_ns = origin_ns;
    else if (summary->start_epoch_ns > 0 && summary->start_epoch_ns < GH_TIME_LIMIT_NS)
        summary->start_epoch_ns += origin_ns;
    else
        summary->start_epoch_ns = -1;
}

void gh_kineto_skip(gh_kineto_reader *reader, gh_json_value category, bool is_foreign)
{
    static const char others[] = "others", unnamed[] = "(unnamed)";
    const char *name = category.size_bytes ? category.text : unnamed;
    size_t size_bytes = category.size_bytes ? category.size_bytes : sizeof unnamed - 1;
    size_bytes = size_bytes < MAX_SKIPPED_NAME_BYTES ? size_bytes : MAX_SKIPPED_NAME_BYTES;
    uint32_t id = gh_intern_find(&reader->skipped_names, name, size_bytes);
    if (!id)
        id = reader->skipped.count < MAX_SKIPPED_NAMES
                 ? gh_intern(&reader->skipped_names, name, size_bytes)
                 : gh_intern(&reader->skipped_names, others, sizeof others - 1);
    if (!gh_kineto_check_memory(reader, id && (id <= reader->skipped.count ||
                                               GH_LIST_APPEND(reader->skipped, (gh_skipped_count){0}))))
        return;
    reader->skipped.items[id - 1].always += !is_foreign;
    reader->skipped.items[id - 1].if_pytorch += is_foreign;
}

/* What gpuhost's export has beyond its events only draws them. */
static gh_status write_skipped(const gh_kineto_reader *reader)
{
    for (uint32_t id = 1; id <= reader->skipped.count && !reader->summary->is_own_export; id++) {
        gh_skipped_count counts = reader->skipped.items[id - 1];
        long long count = counts.always + (reader->summary->is_pytorch ? counts.if_pytorch : 0);
        if (count > 0)
            GH_TRY(gh_stage_format(reader->stage, "INSERT INTO skipped VALUES (%Q, %lld)",
                                   gh_intern_key(&reader->skipped_names, id), count));
    }
    return GH_OK;
}

/* Where no event shows the maker, the model or gpuhost's own name for the device does. */
static gh_name gpu_kind(const gh_kineto_summary *summary)
{
    const char *own = gh_name_text(summary->own_device);
    for (const char *const *kind = (const char *const[]){"rocm", "xpu", "mtia", NULL}; *kind; kind++)
        if (strstr(own, *kind))
            return gh_name_intern(*kind);
    for (int id = 0; id < GH_KINETO_MAX_DEVICES && !summary->gpu_kind; id++) {
        const char *model = gh_name_text(summary->device_models[id]);
        if (strncmp(model, "AMD", 3) == 0 || strncmp(model, "Intel", 5) == 0)
            return gh_name_intern(model[0] == 'A' ? "rocm" : "xpu");
    }
    return summary->gpu_kind ? summary->gpu_kind : gh_name_intern(summary->is_pytorch ? "cuda" : "gpu");
}

static gh_status conclude(gh_kineto_reader *reader)
{
    gh_kineto_summary *summary = reader->summary;
    GH_TRY(gh_kineto_pair_halves(reader));
    gh_kineto_end_tracks(reader);
    GH_TRY(reader->status);
    reader->events->keeps_foreign = !summary->is_pytorch;
    summary->event_count += summary->is_pytorch ? 0 : reader->foreign_count;
    summary->gpu_kind = reader->events->gpu_kind = gpu_kind(summary);
    choose_origin(reader);
    return write_skipped(reader);
}

static gh_status read_file(walk *w, const char *path)
{
    int byte;
    GH_TRY(gh_json_stream_open(&w->stream, path));
    GH_TRY(gh_json_stream_peek(&w->stream, &byte));
    if (!w->reader.text)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's names");
    if (byte != '[' && byte != '{')
        return GH_OK;
    w->stream.at++;
    GH_TRY(byte == '[' ? read_events(w) : read_root_object(w));
    while (w->stream.is_compressed && !w->stream.is_at_end) { /* The checksum comes last. */
        w->stream.at = w->stream.end;
        GH_TRY(gh_json_stream_extend(&w->stream));
    }
    w->reader.summary->is_cut |= w->stream.is_cut;
    w->reader.summary->is_corrupt = w->stream.is_corrupt;
    return conclude(&w->reader);
}

gh_status gh_kineto_read(const char *path, gh_reader *stage, gh_staged_events *events,
                         gh_kineto_summary *summary)
{
    *summary = (gh_kineto_summary){.rank = -1, .world_size = -1, .start_epoch_ns = -1};
    walk w = {.reader = {.stage = (sqlite3 *)stage,
                         .events = events,
                         .summary = summary,
                         .text = malloc(GH_KINETO_MAX_NAME_BYTES + 1),
                         .first_foreign_ns = INT64_MAX,
                         .first_ns = INT64_MAX,
                         .first_device_ns = INT64_MAX}};
    gh_status status = read_file(&w, path);
    gh_json_stream_close(&w.stream);
    free(w.reader.text);
    free(w.reader.stacks.items);
    free(w.reader.skipped.items);
    gh_intern_clear(&w.reader.skipped_names);
    gh_kineto_clear_tracks(&w.reader.tracks);
    gh_sorter_destroy(w.reader.halves);
    gh_intern_clear(&w.reader.stack_texts);
    gh_intern_clear(&w.reader.detail_texts);
    gh_intern_clear(&w.reader.form_keys);
    free(w.reader.detail_signatures.items);
    free(w.reader.form_counts.items);
    return status;
}
