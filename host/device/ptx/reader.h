/* What the parts that read PTX text share: tokens, symbols, and a way out on an error. */
#pragma once
#include "base/intern.h"
#include "device/ptx/code.h"

#include <setjmp.h>

typedef struct ptx_token {
    enum { TOKEN_END, TOKEN_WORD, TOKEN_DIRECTIVE, TOKEN_NUMBER, TOKEN_STRING, TOKEN_MARK } kind;
    const char *text;
    uint32_t length, line;
} ptx_token;

typedef struct ptx_symbol {
    enum {
        SYMBOL_REGISTER,
        SYMBOL_VARIABLE,
        SYMBOL_FUNCTION,
        SYMBOL_LABEL,
        SYMBOL_TARGETS,
        SYMBOL_OPAQUE
    } kind;
    ptx_type type;
    ptx_variable variable;
    uint64_t alignment;
    uint32_t count;    /* of registers declared as %r<count>, or of targets */
    uint32_t position; /* a label's instruction; where a list of targets starts */
    ptx_token text;    /* where a function's heading or a variable's initialiser starts */
    const char *end;   /* the token after a function's body */
    bool is_kernel, is_address_taken;
} ptx_symbol;

/* Names by scope. Scope 0 is the outermost. */
typedef struct ptx_symbols {
    gh_intern_table names;
    GH_LIST(ptx_symbol) list;
} ptx_symbols;

typedef struct ptx_file {
    const char *path;
    bool is_library; /* it is a header of the toolkit, of CUTLASS or of Triton */
} ptx_file;

struct gh_ptx_module {
    char *text;
    const char *path;
    ptx_symbols symbols;
    gh_intern_table file_numbers;
    GH_LIST(ptx_file) files;
    ptx_variables variables;
    uint64_t variable_bytes;
    GH_LIST(void *) allocations;
    gh_ptx_kernel *kernels;
};

typedef struct ptx_reader {
    gh_ptx_module *module;
    ptx_token token;    /* the next one */
    gh_ptx_line source; /* the line that the text here was compiled from, if it says */
    uint32_t name_count;
    jmp_buf escape;
    gh_status status;
} ptx_reader;

/* tokens.c. These three set the status and the message, and jump to `escape`. */
_Noreturn void gh_ptx_reject(ptx_reader *r, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For valid PTX that cannot be run here. The format completes "... cannot be run on the CPU". */
_Noreturn void gh_ptx_refuse(ptx_reader *r, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void gh_ptx_lack_memory(ptx_reader *r);

#define APPEND(r, list, item) (GH_LIST_APPEND(list, item) ? (void)0 : gh_ptx_lack_memory(r))
/* For "%.*s". */
#define SHOWN(token) (int)((token).length < 100 ? (token).length : 100), (token).text

/* Zeros that the module owns, aligned to 256 bytes if there are as many. */
void *gh_ptx_allocate(ptx_reader *r, size_t size_bytes);
const char *gh_ptx_copy_text(ptx_reader *r, const char *text, size_t length);

ptx_token gh_ptx_take(ptx_reader *r);
bool gh_ptx_is(ptx_token token, const char *text);
bool gh_ptx_accept(ptx_reader *r, const char *text);
void gh_ptx_expect(ptx_reader *r, const char *text);
ptx_token gh_ptx_take_word(ptx_reader *r);
/* Skips a { } block, whose first brace is the next token. */
void gh_ptx_skip_block(ptx_reader *r);
void gh_ptx_skip_past(ptx_reader *r, const char *mark);

/* literals.c */
typedef struct ptx_literal {
    uint64_t bits;
    ptx_type type; /* s64, f32 or f64 */
} ptx_literal;

ptx_literal gh_ptx_take_literal(ptx_reader *r);
uint64_t gh_ptx_take_count(ptx_reader *r, uint64_t most, const char *what);
/* Any "+ n" or "- n" that follows a name. */
uint64_t gh_ptx_take_displacement(ptx_reader *r);
uint64_t gh_ptx_take_literal_as(ptx_reader *r, ptx_type type);

/* symbols.c. Counts towards GH_PTX_MAX_NAMES, since a few bytes of text can take a hundred of memory. */
void gh_ptx_count_name(ptx_reader *r);
/* A symbol moves when another is declared. */
ptx_symbol *gh_ptx_declare(ptx_reader *r, ptx_symbols *symbols, uint32_t scope, ptx_token name);
ptx_symbol *gh_ptx_look_up(const ptx_symbols *symbols, uint32_t scope, ptx_token name);
void gh_ptx_symbols_clear(ptx_symbols *symbols);
ptx_type gh_ptx_type_named(const char *text, size_t length);
/* SPACE_GENERIC for any other word. */
ptx_space gh_ptx_space_named(const char *text, size_t length);
/* Reads what stands between a state space and a name, such as ".align 4 .b8". */
ptx_symbol gh_ptx_take_variable_type(ptx_reader *r, ptx_space space);
/* Reads any dimensions after a variable's name, and gives it that name and its size. */
void gh_ptx_take_dimensions(ptx_reader *r, ptx_symbol *symbol, ptx_token name);

/* lines.c */
ptx_file gh_ptx_file_at(const char *path);

/* variables.c. Gives a global or constant variable its memory, and skips its initialiser. */
void gh_ptx_place_variable(ptx_reader *r, ptx_symbol *symbol);
/* Fills it in, once all that the initialiser may name has been declared. */
void gh_ptx_initialise_variable(ptx_reader *r, const ptx_symbol *symbol);
uint64_t gh_ptx_function_address(const gh_ptx_module *module, const ptx_symbol *function);
