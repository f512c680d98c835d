#include "store/import/kineto.h"

#include <math.h>

enum { MAX_RANK = 8 };

typedef struct shape {
    int rank;
    double sizes[MAX_RANK], count;
} shape;

static gh_json_value item_of(gh_json_value list, int index)
{
    gh_json_scanner scanner = gh_json_inside(list);
    gh_json_value item;
    for (int i = 0; gh_json_next_item(&scanner) && gh_json_scan_value(&scanner, &item); i++)
        if (i == index)
            return item;
    return (gh_json_value){0};
}

/* Of rank 0 if it is not known. */
static shape shape_of(const gh_kineto_event *op, int argument)
{
    shape found = {.count = 1};
    gh_json_scanner scanner = gh_json_inside(item_of(op->dims, argument));
    for (gh_json_value item; gh_json_next_item(&scanner) && gh_json_scan_value(&scanner, &item);) {
        int64_t size = gh_kineto_integer(item);
        if (size < 0 || found.rank == MAX_RANK)
            return (shape){0};
        found.count *= found.sizes[found.rank++] = (double)size;
    }
    return found;
}

/* A concrete input is text, such as "2" or "[1, 1]". A short list repeats its last number. -1 if it is none.
 */
static double concrete_number(const gh_kineto_event *op, int argument, int index)
{
    gh_json_value input = item_of(op->concrete_inputs, argument);
    double found = -1;
    for (uint32_t i = 0; input.is_string && i < input.size_bytes && index >= 0; i++) {
        if (input.text[i] >= '0' && input.text[i] <= '9') {
            char *after;
            found = (double)strtol(input.text + i, &after, 10);
            i = (uint32_t)(after - input.text);
            index--;
        }
    }
    return found;
}

static double product_flops(const gh_kineto_event *op, int first)
{
    shape a = shape_of(op, first), b = shape_of(op, first + 1);
    return a.rank >= 2 && b.rank == a.rank ? 2 * a.count * b.sizes[b.rank - 1] : -1;
}

/* Its arguments are input, weight, bias, stride, padding, dilation and transposed. */
static double convolution_flops(const gh_kineto_event *op)
{
    shape input = shape_of(op, 0), weight = shape_of(op, 1);
    gh_json_value transposed = item_of(op->concrete_inputs, 6);
    if (input.rank < 3 || weight.rank != input.rank || !transposed.size_bytes)
        return -1;
    double positions = input.sizes[0];
    for (int i = 2; i < input.rank; i++) {
        double stride = concrete_number(op, 3, i - 2), padding = concrete_number(op, 4, i - 2);
        double dilation = concrete_number(op, 5, i - 2);
        double room = input.sizes[i] + 2 * padding - dilation * (weight.sizes[i] - 1) - 1;
        if (stride < 1 || padding < 0 || dilation < 1)
            return -1;
        positions *= GH_JSON_IS(transposed, "True") ? input.sizes[i] : floor(room / stride) + 1;
    }
    return 2 * positions * weight.count;
}

/* Its arguments begin with the gradient, input and weight; the 8th is transposed, and the 11th says which of
 * the input's, the weight's and the bias's gradients are wanted. */
static double convolution_backward_flops(const gh_kineto_event *op)
{
    gh_json_value mask = item_of(op->concrete_inputs, 10);
    shape placed = shape_of(op, GH_JSON_IS(item_of(op->concrete_inputs, 7), "True")),
          weight = shape_of(op, 2);
    if (placed.rank < 3 || weight.rank != placed.rank || placed.sizes[1] == 0 ||
        mask.size_bytes < sizeof "[True, True]")
        return -1;
    bool of_input = mask.text[1] == 'T', of_weight = mask.text[of_input ? 7 : 8] == 'T';
    return 2 * placed.count / placed.sizes[1] * weight.count * (of_input + of_weight);
}

int64_t gh_kineto_flops(const gh_kineto_event *op)
{
    double flops = -1;
    if (!op->dims.text)
        return GH_NULL;
    if (GH_JSON_IS(op->name, "aten::mm") || GH_JSON_IS(op->name, "aten::bmm") ||
        GH_JSON_IS(op->name, "aten::_scaled_mm") || GH_JSON_IS(op->name, "aten::_int_mm"))
        flops = product_flops(op, 0);
    else if (GH_JSON_IS(op->name, "aten::addmm") || GH_JSON_IS(op->name, "aten::baddbmm") ||
             GH_JSON_IS(op->name, "aten::_addmm_activation"))
        flops = product_flops(op, 1);
    else if (GH_JSON_IS(op->name, "aten::convolution"))
        flops = convolution_flops(op);
    else if (GH_JSON_IS(op->name, "aten::convolution_backward"))
        flops = convolution_backward_flops(op);
    return flops >= 0 && flops < 0x1p62 ? (int64_t)flops : GH_NULL;
}
