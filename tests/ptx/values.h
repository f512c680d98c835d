/* Compares an instruction with a reference, on edge values and random ones. */
#pragma once
#include "tests/ptx/running.h"

/* As the tests know it, apart from the executor's table. */
typedef struct type {
    const char *name;
    int bits;                         /* of one value */
    char kind;                        /* b, u, s, f, p, or c for a count of bits */
    int parts;                        /* 2 for a pair */
    int exponent_bits, fraction_bits; /* of a float; any further bits are zeros below the fraction */
} type;

/* NULL if the word is no type. */
const type *type_named(const char *word, size_t length);
/* The first type that an opcode names has the number 0. */
const type *type_in(const char *opcode, int number);
/* An integer's value. */
__int128 value_of(uint64_t bits, const type *type);
__int128 clamp_to(__int128 value, int bits, bool is_signed);

enum { MAX_EDGES = 512, MAX_INPUTS = 4 };
size_t edge_values(const type *type, bool is_thorough, uint64_t values[MAX_EDGES]);
uint64_t random_value(const type *type);

typedef struct form {
    const char *opcode;
    const type *result, *inputs[MAX_INPUTS];
    int input_count;
} form;

/* Each input has only its type's bits. The result may have more. */
typedef uint64_t reference(const form *f, const uint64_t *x);
#define REFERENCE(name) static uint64_t name(const form *f, const uint64_t *x)

typedef struct family {
    const char *pattern; /* of opcodes */
    /* The result's type, then each input's. T, S and R are the opcode's first three, and W is twice T. */
    const char *types;
    reference *expected;
    bool is_by_halves;    /* the reference takes one half of each pair at a time */
    uint64_t slack;       /* how far the bits of a finite result may be from the reference's */
    const char *operands; /* by default %d, %a, %b, %c, %e */
    const char *before;   /* instructions that change the inputs first */
} family;

/* Runs each opcode with all lanes and with some. One that has vectorised handlers runs with each of those and
 * with its general formula, which must agree exactly. */
void check_family(family family);
#define CHECK(...) check_family((family){__VA_ARGS__})

extern size_t checked_values;
