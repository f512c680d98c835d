#include "trace/symbols.h"

#include "base/names.h"
#include "bindings/trace.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ runtime's, whose header is not C.
char *__cxa_demangle(const char *mangled, char *buffer, size_t *size_bytes, int *status);

struct gh_symbol_file {
    gh_name path;
    int descriptor; /* -1 if it could not be opened, or once libdw has it */
    Dwfl *session;
    Dwfl_Module *module;
};

/* dwfl_standard_find_debuginfo would go on to the servers in DEBUGINFOD_URLS. */
static const Dwfl_Callbacks local_files_only = {.find_debuginfo = dwfl_build_id_find_debuginfo};

static gh_symbol_file *find_file(gh_symbols *symbols, gh_name module)
{
    gh_name path = gh_name_unfiltered(module);
    for (size_t i = 0; i < symbols->files.count; i++)
        if (symbols->files.items[i].path == path)
            return &symbols->files.items[i];
    if (!GH_LIST_GROW(symbols->files))
        return NULL;
    gh_symbol_file *file = &symbols->files.items[symbols->files.count++];
    *file = (gh_symbol_file){.path = path, .descriptor = open(gh_name_text(path), O_RDONLY | O_CLOEXEC)};
    return file;
}

void gh_symbols_hold(gh_symbols *symbols, gh_name module)
{
    find_file(symbols, module);
}

/* Placed at 0, a module has the addresses of its file. */
static Dwfl_Module *load(gh_symbol_file *file)
{
    if (file->session || file->descriptor < 0 || !(file->session = dwfl_begin(&local_files_only)))
        return file->module;
    const char *path = gh_name_text(file->path);
    file->module = dwfl_report_elf(file->session, path, path, file->descriptor, 0, true);
    if (file->module)
        file->descriptor = -1;
    dwfl_report_end(file->session, NULL, NULL);
    return file->module;
}

static gh_name intern_known(const char *text)
{
    return text ? gh_name_intern(text) : 0;
}

gh_name gh_symbol_name(const char *symbol)
{
    char *bare = symbol ? strndup(symbol, strcspn(symbol, "@")) : NULL;
    char *demangled = bare && strncmp(bare, "_Z", 2) == 0 ? __cxa_demangle(bare, NULL, NULL, NULL) : NULL;
    gh_name name = intern_known(demangled ? demangled : bare);
    free(demangled);
    free(bare);
    return name;
}

/* In a stripped library, the nearest symbol is mostly some other function's. */
static gh_name symbol_around(Dwfl_Module *module, uint64_t address)
{
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name = dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);
    return name && offset < symbol.st_size ? gh_symbol_name(name) : 0;
}

static gh_name function_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *linked = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return gh_symbol_name(linked ? linked : dwarf_diename(function));
}

/* Moves a frame to the place from which an inlined function was called. */
static void go_to_call(Dwarf_Die *unit, Dwarf_Die *inlined, gh_frame *frame)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Files *files;
    bool has_file = dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &number) == 0 &&
                    dwarf_getsrcfiles(unit, &files, NULL) == 0;
    frame->file = has_file ? intern_known(dwarf_filesrc(files, number, NULL, NULL)) : 0;
    bool has_line = dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number) == 0;
    frame->line = has_line ? (int32_t)number : 0;
}

/* The scopes around an address as they lie in the code, innermost first, for free(). dwarf_getscopes alone
 * would go on from an inlined function to where that was defined. */
static int scopes_at(Dwarf_Die *unit, uint64_t address, Dwarf_Die **scopes)
{
    Dwarf_Die *innermost = NULL;
    int count = dwarf_getscopes(unit, address, &innermost) > 0 ? dwarf_getscopes_die(innermost, scopes) : 0;
    free(innermost);
    return count;
}

size_t gh_symbols_resolve(gh_symbols *symbols, const gh_frame *frame, gh_frame *out, size_t capacity)
{
    gh_frame here = out[0] = *frame;
    gh_symbol_file *file = frame->kind == GH_FRAME_NATIVE ? find_file(symbols, frame->module) : NULL;
    Dwfl_Module *module = file ? load(file) : NULL;
    if (!module)
        return 1;
    here.function = symbol_around(module, frame->address);

    Dwarf_Addr bias;
    Dwarf_Die *unit = dwfl_module_addrdie(module, frame->address, &bias), *scopes = NULL;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, frame->address - bias) : NULL;
    if (line && dwarf_lineno(line, &here.line) == 0)
        here.file = intern_known(dwarf_linesrc(line, NULL, NULL));

    size_t count = 0;
    int scope_count = line ? scopes_at(unit, frame->address - bias, &scopes) : 0;
    for (int i = 0; i < scope_count; i++) {
        Dwarf_Die *scope = &scopes[i];
        if (dwarf_tag(scope) == DW_TAG_subprogram) {
            gh_name name = function_name(scope);
            here.function = name ? name : here.function;
            break;
        }
        if (dwarf_tag(scope) != DW_TAG_inlined_subroutine)
            continue;
        if (count + 1 < capacity) {
            out[count] = here;
            out[count].function = function_name(scope);
            out[count++].is_inlined = true;
        }
        go_to_call(unit, scope, &here);
    }
    free(scopes);
    out[count] = here;
    return count + 1;
}

void gh_symbols_clear(gh_symbols *symbols)
{
    for (size_t i = 0; i < symbols->files.count; i++) {
        dwfl_end(symbols->files.items[i].session);
        if (symbols->files.items[i].descriptor >= 0)
            close(symbols->files.items[i].descriptor);
    }
    free(symbols->files.items);
    *symbols = (gh_symbols){0};
}
