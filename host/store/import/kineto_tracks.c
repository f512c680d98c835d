/* The processes, threads and GPUs of a trace in Chrome's format. Tools that merge the traces of several ranks
 * keep them apart by their pids, as in "[TP01] 1234", while the numbers of GPUs and of launches repeat. */
#include "base/status.h"
#include "store/import/kineto.h"

enum { MAX_TRACE_LABEL_BYTES = 40, MAX_GPUS = 1 << 12, MAX_NAMED = 1 << 18 };

static const int64_t first_label = INT64_C(1) << 32;

/* The position in `traces` for a label, which is 0 for none. */
static uint32_t trace_labelled(gh_kineto_reader *reader, const char *text, size_t size_bytes)
{
    gh_kineto_tracks *tracks = &reader->tracks;
    uint32_t id = gh_intern(&tracks->trace_labels, text, size_bytes);
    if (id > tracks->traces.count) {
        gh_merged_trace added = {size_bytes ? gh_name_intern(gh_intern_key(&tracks->trace_labels, id)) : 0,
                                 GH_NULL};
        id = GH_LIST_APPEND(tracks->traces, added) ? id : 0;
    }
    return gh_kineto_check_memory(reader, id) ? id - 1 : 0;
}

/* What comes before the number that ends a pid, without brackets and separators. */
static uint32_t trace_in(gh_kineto_reader *reader, const char *pid, size_t size_bytes)
{
    size_t end = size_bytes, start = pid[0] == '[';
    while (end > start && pid[end - 1] >= '0' && pid[end - 1] <= '9')
        end--;
    bool is_label = end < size_bytes;
    while (end > start && strchr(" ]:_-/", pid[end - 1]))
        end--;
    for (size_t i = start; i < end; i++)
        is_label &= pid[i] >= ' ' && pid[i] <= '~' && pid[i] != '\\' && pid[i] != ',';
    return is_label && end - start <= MAX_TRACE_LABEL_BYTES ? trace_labelled(reader, pid + start, end - start)
                                                            : 0;
}

static int64_t id_of(gh_kineto_reader *reader, gh_json_value value, bool is_process)
{
    gh_kineto_tracks *tracks = &reader->tracks;
    int64_t number = gh_kineto_integer(value);
    if (number != GH_NULL || !value.text)
        return number == GH_NULL ? 0 : number;
    uint32_t id =
        GH_LIST_GROW(tracks->labels) ? gh_intern(&tracks->label_texts, value.text, value.size_bytes) : 0;
    if (!gh_kineto_check_memory(reader, id))
        return 0;
    if (id > tracks->labels.count) {
        gh_kineto_count_text(reader, value.size_bytes);
        tracks->labels.items[tracks->labels.count++] = (gh_track_label){0};
    }
    if (is_process && !tracks->labels.items[id - 1].is_process)
        tracks->labels.items[id - 1] =
            (gh_track_label){trace_in(reader, value.text, value.size_bytes), .is_process = true};
    return first_label + id;
}

/* NULL for a pid that is a number. */
static gh_track_label *label_of(const gh_kineto_tracks *tracks, int64_t process)
{
    bool is_label = process > first_label && (uint64_t)(process - first_label) <= tracks->labels.count;
    return is_label ? &tracks->labels.items[process - first_label - 1] : NULL;
}

void gh_kineto_note_host(gh_kineto_reader *reader, int64_t process)
{
    gh_track_label *label = label_of(&reader->tracks, process);
    if (label)
        label->is_of_host = true;
    gh_kineto_trace_of(reader, process)->last_process = process;
}

gh_merged_trace *gh_kineto_trace_of(gh_kineto_reader *reader, int64_t process)
{
    static gh_merged_trace without_memory;
    gh_kineto_tracks *tracks = &reader->tracks;
    const gh_track_label *label = label_of(tracks, process);
    size_t position = label ? label->merged : 0;
    return position < tracks->traces.count ? &tracks->traces.items[position] : &without_memory;
}

gh_thread_id gh_kineto_thread(gh_kineto_reader *reader, gh_json_value pid, gh_json_value tid)
{
    if (reader->tracks.traces.count == 0)
        trace_labelled(reader, "", 0);
    gh_thread_id id = {.process = id_of(reader, pid, true), .thread = id_of(reader, tid, false)};
    id.merged = gh_kineto_trace_of(reader, id.process)->label;
    return id;
}

static bool take_number(gh_kineto_reader *reader, int64_t number)
{
    gh_intern_table *taken = &reader->tracks.taken_numbers;
    size_t known = taken->entries.count;
    uint32_t id = gh_intern(taken, &number, sizeof number);
    return !gh_kineto_check_memory(reader, id) || id > known;
}

static void note(gh_kineto_reader *reader, gh_status status)
{
    reader->status = reader->status == GH_OK ? status : reader->status;
}

/* A GPU keeps its number unless another has that. */
int64_t gh_kineto_gpu(gh_kineto_reader *reader, int64_t process, int64_t own_number)
{
    gh_kineto_tracks *tracks = &reader->tracks;
    if (own_number < 0)
        return own_number;
    int64_t key[] = {reader->summary->is_own_export ? 0 : process, own_number};
    uint32_t id = GH_LIST_GROW(tracks->gpu_numbers) ? gh_intern(&tracks->gpu_keys, key, sizeof key) : 0;
    if (id > MAX_GPUS)
        note(reader, gh_fail(GH_ERR_FORMAT, "it has more than %d GPUs", MAX_GPUS));
    if (!gh_kineto_check_memory(reader, id) || reader->status != GH_OK)
        return own_number;
    if (id > tracks->gpu_numbers.count) {
        int64_t number = own_number;
        for (int64_t next = 0; !take_number(reader, number); next++)
            number = next;
        tracks->gpu_numbers.items[tracks->gpu_numbers.count++] = number;
        gh_name label = gh_kineto_trace_of(reader, process)->label;
        note(reader,
             gh_stage_format(reader->stage, "INSERT INTO gpus VALUES (%lld, %lld, %Q)", (long long)number,
                             (long long)own_number, label ? gh_name_text(label) : NULL));
    }
    return tracks->gpu_numbers.items[id - 1];
}

/* Where the number in the name of a thread, or of a process if the thread is GH_NULL, is kept; or NULL. */
static int64_t *named_number(gh_kineto_reader *reader, int64_t process, int64_t thread)
{
    gh_kineto_tracks *tracks = &reader->tracks;
    if (tracks->named_numbers.count == MAX_NAMED)
        return NULL;
    uint32_t id = gh_intern(&tracks->named_keys, (int64_t[]){process, thread}, 2 * sizeof(int64_t));
    bool is_known =
        id && (id <= tracks->named_numbers.count || GH_LIST_APPEND(tracks->named_numbers, GH_NULL));
    return gh_kineto_check_memory(reader, is_known) ? &tracks->named_numbers.items[id - 1] : NULL;
}

void gh_kineto_name_track(gh_kineto_reader *reader, const gh_kineto_event *metadata)
{
    bool is_thread = GH_JSON_IS(metadata->name, "thread_name");
    if ((!is_thread && !GH_JSON_IS(metadata->name, "process_name")) || !metadata->label.is_string ||
        reader->summary->has_schema)
        return;
    gh_thread_id id = gh_kineto_thread(reader, metadata->pid, metadata->tid);
    const char *name = gh_name_text(gh_kineto_name(reader, metadata->label));
    const char *sign = is_thread ? "Stream #" : "/device:GPU:", *found = strstr(name, sign);
    int64_t *number = found ? named_number(reader, id.process, is_thread ? id.thread : GH_NULL) : NULL;
    if (number)
        *number = strtol(found + strlen(sign), NULL, 10) % MAX_NAMED;
    note(reader, is_thread ? gh_stage_format(reader->stage, "INSERT INTO threads VALUES (%lld, %lld, %Q)",
                                             (long long)id.process, (long long)id.thread, name)
                           : gh_stage_format(reader->stage, "INSERT INTO processes VALUES (%lld, %Q, NULL)",
                                             (long long)id.process, name));
}

bool gh_kineto_is_stream(gh_kineto_reader *reader, gh_thread_id id, int64_t *gpu, int64_t *stream)
{
    const int64_t *number =
        reader->tracks.named_numbers.count ? named_number(reader, id.process, GH_NULL) : NULL;
    *gpu = number ? *number : GH_NULL;
    number = *gpu != GH_NULL ? named_number(reader, id.process, id.thread) : NULL;
    *stream = number ? *number : GH_NULL;
    return *stream != GH_NULL;
}

void gh_kineto_end_tracks(gh_kineto_reader *reader)
{
    const gh_kineto_tracks *tracks = &reader->tracks;
    for (uint32_t id = 1; id <= tracks->labels.count && reader->status == GH_OK; id++) {
        const gh_merged_trace *trace = gh_kineto_trace_of(reader, first_label + id);
        if (tracks->labels.items[id - 1].is_of_host)
            note(reader, gh_stage_format(reader->stage, "INSERT INTO processes VALUES (%lld, %.200Q, %Q)",
                                         (long long)first_label + id, gh_intern_key(&tracks->label_texts, id),
                                         trace->label ? gh_name_text(trace->label) : NULL));
    }
}

void gh_kineto_clear_tracks(gh_kineto_tracks *tracks)
{
    gh_intern_clear(&tracks->label_texts);
    gh_intern_clear(&tracks->trace_labels);
    gh_intern_clear(&tracks->gpu_keys);
    gh_intern_clear(&tracks->taken_numbers);
    gh_intern_clear(&tracks->named_keys);
    free(tracks->labels.items);
    free(tracks->traces.items);
    free(tracks->gpu_numbers.items);
    free(tracks->named_numbers.items);
}
