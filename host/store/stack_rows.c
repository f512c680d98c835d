#include "store/stack_rows.h"

#include "store/lua_names.h"

enum { MAX_INLINED = 32 };

/* The ids of the frames that one frame stands for. */
typedef struct resolved_frame {
    uint32_t count, ids[MAX_INLINED];
} resolved_frame;

static uint32_t add_frame(gh_stack_rows *rows, const gh_frame *frame)
{
    size_t known = rows->frames.entries.count;
    uint32_t id = gh_intern(&rows->frames, frame, sizeof *frame);
    rows->out_of_memory |= id == 0;
    if (id <= known)
        return id;
    const char *path = gh_name_text(frame->module), *slash = strrchr(path, '/');
    bool is_native = frame->kind == GH_FRAME_NATIVE;
    gh_run_file_add_frame(rows->file,
                          &(gh_frame_row){.id = id,
                                          .kind = frame->kind,
                                          .function_id = frame->function,
                                          .file_id = frame->file,
                                          .line = frame->line > 0 ? frame->line : GH_NULL,
                                          .is_inlined = frame->is_inlined,
                                          .module_id = frame->module,
                                          .module_name_id = slash ? gh_name_intern(slash + 1) : frame->module,
                                          .address = is_native ? (int64_t)frame->address : GH_NULL});
    if (is_native && rows->namer.hold)
        rows->namer.hold(rows->namer.context, frame->module);
    return id;
}

int64_t gh_stack_rows_add(gh_stack_rows *rows, gh_stack_id stack)
{
    size_t known = rows->stacks.entries.count, count;
    uint32_t id = gh_intern(&rows->stacks, &stack, sizeof stack);
    rows->out_of_memory |= id == 0;
    if (id > known) {
        const gh_frame *frames = gh_stack_frames(stack, &count);
        for (size_t i = 0; i < count; i++)
            gh_run_file_add_stack_frame(rows->file,
                                        &(gh_stack_frame_row){id, (int64_t)i, add_frame(rows, &frames[i])});
    }
    return id;
}

static resolved_frame resolve_frame(gh_stack_rows *rows, const gh_frame *frame)
{
    gh_frame named[MAX_INLINED] = {*frame};
    resolved_frame resolved = {.count = 1};
    if (frame->kind == GH_FRAME_NATIVE && rows->namer.resolve) {
        resolved.count = (uint32_t)rows->namer.resolve(rows->namer.context, frame, named, MAX_INLINED);
    } else if (frame->defined_line > 0) {
        char *source = gh_run_file_source(rows->file, gh_name_text(frame->file));
        gh_name defined = source ? gh_lua_function_name(source, frame->defined_line) : 0;
        named[0].function = defined ? defined : frame->function;
        free(source);
    }
    for (uint32_t i = 0; i < resolved.count; i++)
        resolved.ids[i] = add_frame(rows, &named[i]);
    return resolved;
}

/* No stack gets shorter, so its new rows replace all the old. */
void gh_stack_rows_resolve(gh_stack_rows *rows)
{
    if (rows->stacks.entries.count == 0 || rows->out_of_memory)
        return;
    resolved_frame *by_id = calloc(rows->frames.entries.count + 1, sizeof *by_id);
    for (uint32_t id = 1; by_id && id <= rows->stacks.entries.count; id++) {
        gh_stack_id stack;
        memcpy(&stack, gh_intern_key(&rows->stacks, id), sizeof stack);
        size_t count;
        const gh_frame *frames = gh_stack_frames(stack, &count);
        int64_t depth = 0;
        for (size_t i = 0; i < count; i++) {
            resolved_frame *resolved = &by_id[add_frame(rows, &frames[i])];
            if (resolved->count == 0)
                *resolved = resolve_frame(rows, &frames[i]);
            for (uint32_t k = 0; k < resolved->count; k++)
                gh_run_file_add_stack_frame(rows->file, &(gh_stack_frame_row){id, depth++, resolved->ids[k]});
        }
    }
    free(by_id);
}

void gh_stack_rows_clear(gh_stack_rows *rows)
{
    gh_intern_clear(&rows->stacks);
    gh_intern_clear(&rows->frames);
}
