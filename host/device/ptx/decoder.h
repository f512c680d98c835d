/* What the parts that decode a kernel share. */
#pragma once
#include "device/ptx/opcodes.h"
#include "device/ptx/reader.h"

/* A branch's label, which may be declared after it. */
typedef struct ptx_label_use {
    ptx_token name;
    uint32_t scope;
    uint32_t operand; /* whose displacement becomes the label's instruction */
} ptx_label_use;

/* An opcode's text, decoded once for all its uses. */
typedef struct ptx_template {
    const ptx_opcode *row;
    ptx_handler *fast;
    ptx_instruction instruction;
} ptx_template;

/* Numbers for distinct keys, each with a value. */
typedef struct ptx_map {
    gh_intern_table keys;
    GH_LIST(uint64_t) values;
} ptx_map;

typedef struct ptx_decoder {
    ptx_reader r;
    gh_ptx_kernel *kernel;
    gh_intern_table opcodes;
    GH_LIST(ptx_template) templates;
    ptx_map constant_slots, function_numbers, variable_numbers, line_numbers, inlined_lines;
    size_t operand_count;
    GH_LIST(uint64_t) constants;
    bool has_indirect_calls;

    /* The rest is about the function being read. */
    ptx_function function;
    bool is_in_kernel;
    gh_ptx_line outer_source; /* the function's own line that r.source was inlined into */
    ptx_symbols symbols;
    ptx_map register_slots;
    GH_LIST(uint32_t) parent_scopes;
    uint32_t scope, next_predicate_slot;
    GH_LIST(ptx_operand) operands;
    GH_LIST(uint32_t) first_operands; /* of each instruction */
    GH_LIST(ptx_label_use) label_uses;
    GH_LIST(ptx_token) listed_targets;
} ptx_decoder;

/* decoder.c. The value of a key, which starts as 0. It moves when another key is added. */
uint64_t *gh_ptx_map_at(ptx_decoder *d, ptx_map *map, uint64_t first, uint64_t second);
/* The function's number in the kernel. It will be decoded in its turn. */
uint32_t gh_ptx_need_function(ptx_decoder *d, const ptx_symbol *function);

/* body.c. Reads a function from its heading on, into d->function. `end` is the token after it. */
void gh_ptx_read_function(ptx_decoder *d, const char *end);

/* lines.c */
void gh_ptx_read_location(ptx_decoder *d);
/* A line's number among the kernel's. With no file, it is the line of the PTX that is being read. */
uint32_t gh_ptx_line_number(ptx_decoder *d, gh_ptx_line source);

/* instructions.c */
void gh_ptx_read_instruction(ptx_decoder *d);
void gh_ptx_append_instruction(ptx_decoder *d, ptx_instruction i);

/* operands.c. The symbol of a name in the scopes from `scope` outwards, or NULL. */
ptx_symbol *gh_ptx_find(ptx_decoder *d, uint32_t scope, ptx_token name);
ptx_operand gh_ptx_constant(ptx_decoder *d, uint64_t value, ptx_type type);
ptx_operand gh_ptx_take_source(ptx_decoder *d, ptx_type type);
ptx_operand gh_ptx_take_destination(ptx_decoder *d, ptx_type type);
/* The lower or the upper 64 bits of a .b128 register. */
ptx_operand gh_ptx_half_of(ptx_decoder *d, ptx_token name, unsigned half, bool is_written);
/* Reads [...]. If it names a variable, *space becomes that variable's. */
ptx_operand gh_ptx_take_address(ptx_decoder *d, uint8_t *space);
/* A register or a .param variable that a call passes, by its name. */
ptx_operand gh_ptx_passed(ptx_decoder *d, ptx_token name);

/* flow.c. Gives the instructions of d->function their ranks. It may put in some branches. */
void gh_ptx_rank_instructions(ptx_decoder *d);
/* origins.c. Finds what each address of d->function derives from, and which results are never read. */
void gh_ptx_trace_origins(ptx_decoder *d);
