/* From the JSON values of a trace to names, lists and stacks. */
#include "base/status.h"
#include "store/import/kineto.h"

enum { MAX_ALL_NAMES_BYTES = 256 << 20, MAX_STACK_FRAMES = 512 };

bool gh_kineto_check_memory(gh_kineto_reader *reader, bool has_memory)
{
    if (!has_memory && reader->status == GH_OK)
        reader->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory to read the trace");
    return has_memory;
}

void gh_kineto_count_text(gh_kineto_reader *reader, size_t size_bytes)
{
    reader->name_bytes += (int64_t)size_bytes + 64;
    if (reader->name_bytes > MAX_ALL_NAMES_BYTES)
        reader->status =
            gh_fail(GH_ERR_FORMAT, "its distinct names take more than %d MiB", MAX_ALL_NAMES_BYTES >> 20);
}

gh_name gh_kineto_intern(gh_kineto_reader *reader, const char *text)
{
    gh_name name = gh_name_intern(text);
    if (!name)
        reader->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's names");
    if (name > reader->last_new_name) {
        reader->last_new_name = name;
        gh_kineto_count_text(reader, strlen(text));
    }
    return name;
}

/* Into reader->text. */
static bool decode(gh_kineto_reader *reader, gh_json_value value)
{
    if (value.size_bytes > GH_KINETO_MAX_NAME_BYTES)
        reader->status =
            gh_fail(GH_ERR_FORMAT, "it has a name of more than %d MiB", GH_KINETO_MAX_NAME_BYTES >> 20);
    if (!value.text || reader->status != GH_OK)
        return false;
    if (value.is_string) {
        gh_json_unescape(value, reader->text);
        return true;
    }
    char *out = reader->text;
    for (uint32_t i = 0; i < value.size_bytes; i++)
        if ((unsigned char)value.text[i] > ' ')
            *out++ = value.text[i];
    *out = '\0';
    return true;
}

gh_name gh_kineto_name(gh_kineto_reader *reader, gh_json_value value)
{
    return decode(reader, value) ? gh_kineto_intern(reader, reader->text) : 0;
}

/* Another tool that saved the trace again may have written 8 as 8.0 or "8". */
gh_name gh_kineto_list(gh_kineto_reader *reader, gh_json_value value)
{
    if (!value.text || *value.text != '[' || value.size_bytes > GH_KINETO_MAX_NAME_BYTES ||
        !decode(reader, value))
        return 0;
    char *out = reader->text;
    for (const char *at = reader->text; *at; at++) {
        if (at[0] == '.' && at[1] == '0' && (at[2] == ',' || at[2] == ']'))
            at++;
        else if (*at == '[' || *at == ']' || *at == ',' || *at == '-' || (*at >= '0' && *at <= '9'))
            *out++ = *at;
        else if (*at != '"' && *at != ' ')
            return 0;
    }
    *out = '\0';
    return gh_kineto_intern(reader, reader->text);
}

int64_t gh_kineto_integer(gh_json_value value)
{
    int64_t number;
    return gh_json_number(value, 0, &number) ? number : GH_NULL;
}

/* Takes apart "file(line): function", or "function" alone. */
static gh_frame parse_frame(gh_kineto_reader *reader, char *text)
{
    gh_frame frame = {.kind = GH_FRAME_PYTHON};
    char *function = strstr(text, "): "), *line = function;
    while (line && line > text && line[-1] >= '0' && line[-1] <= '9')
        line--;
    if (line && line > text && line < function && line[-1] == '(') {
        frame.line = (int32_t)strtol(line, NULL, 10);
        line[-1] = '\0';
        frame.file = gh_kineto_intern(reader, text);
        if (reader->summary->is_own_export)
            frame.kind = strstr(text, ".lua") ? GH_FRAME_LUA : GH_FRAME_NATIVE;
        text = function + 3;
    }
    char *address = strstr(text, " at 0x"); /* of an object, which would make each call another function */
    if (address && text[0] == '<')
        memcpy(address, ">", 2);
    frame.function = gh_kineto_intern(reader, text);
    return frame;
}

gh_stack_id gh_kineto_stack(gh_kineto_reader *reader, gh_json_value value, const char *separator)
{
    if (!value.size_bytes || value.size_bytes > GH_KINETO_MAX_NAME_BYTES || !decode(reader, value))
        return 0;
    bool is_kept = *separator; /* Single frames are quick to parse, and their addresses make them many. */
    uint32_t id = is_kept ? gh_intern(&reader->stack_texts, value.text, value.size_bytes) : 0;
    if (id && id <= reader->stacks.count)
        return reader->stacks.items[id - 1];
    gh_frame frames[MAX_STACK_FRAMES];
    size_t count = 0;
    for (char *rest = reader->text; rest && *rest && count < MAX_STACK_FRAMES;)
        frames[count++] = parse_frame(reader, strsep(&rest, separator));
    gh_stack_id stack = gh_stack_intern(frames, count);
    if (!stack || (is_kept && (!id || !GH_LIST_APPEND(reader->stacks, stack))))
        reader->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's stacks");
    if (is_kept)
        gh_kineto_count_text(reader, value.size_bytes);
    return stack;
}
