/* What PyTorch says in the names of its NVTX ranges and of its operators. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An operator among ranges' names: this mark, its name, the mark again, and its shapes if they are known. */
#define GH_OPERATOR_MARK "\x1e"

/* emit_nvtx writes NAME[, seq = N][, op_id = N][, sizes = LIST][, input_op_ids = LIST]. */
typedef struct gh_torch_name {
    size_t name_bytes;
    const char *sizes; /* NULL if there are none */
    size_t sizes_bytes;
    int64_t sequence; /* the autograd node's number, or -1 */
} gh_torch_name;

/* False unless the text has that form, with at least one of the parts after NAME. */
bool gh_torch_name_parse(const char *text, gh_torch_name *out);

/* Whether a name starts as an operator's does, with a namespace such as aten. */
bool gh_torch_has_namespace(const char *name);

/* False for a range of record_function. Where shapes were not asked for, so it is for some operators. */
bool gh_torch_name_is_operator(const char *text, const gh_torch_name *parts);

/* Writes the form with GH_OPERATOR_MARK and a NUL, in at most name_bytes + sizes_bytes + 3 bytes. */
void gh_torch_name_mark(const char *text, const gh_torch_name *parts, char *out);

/* The autograd engine puts an operator around each node of the backward pass. Gives that node's name, or NULL
 * for any other operator. */
const char *gh_torch_wrapped_node(const char *name);
