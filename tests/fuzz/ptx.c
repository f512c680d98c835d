/* A libFuzzer target that reads PTX, then decodes and runs its first kernels. Each tensor is a heap block of
 * exactly its size, so AddressSanitizer sees any access that the executor should have stopped. */
#include "device/ptx/code.h"

enum { MOST_KERNELS = 3, TENSORS = 4, TENSOR_BYTES = 2048, RUN_NS = 3 * 1000 * 1000 };

static int64_t deadline_ns;

static int32_t interrupt_when_late(void)
{
    return gh_clock_ns() > deadline_ns;
}

/* Parameters of 8 bytes point to the tensors in turn. The others hold a small number. */
static void pass_arguments(const gh_ptx_kernel *kernel, const gh_ptx_memory *tensors, char *bytes,
                           void **arguments)
{
    for (size_t at = 0; at < kernel->parameters.count; at++) {
        ptx_parameter parameter = kernel->parameters.items[at];
        arguments[at] = bytes + parameter.offset;
        if (parameter.size_bytes == sizeof(uint64_t))
            memcpy(arguments[at], &tensors[at % TENSORS].start, sizeof(uint64_t));
        else if (parameter.size_bytes > 0)
            bytes[parameter.offset] = 40;
    }
}

/* The input's size picks the launch's shape. */
static void run(const gh_ptx_kernel *kernel, size_t variety)
{
    gh_ptx_memory tensors[TENSORS];
    uint8_t *data[TENSORS];
    for (int at = 0; at < TENSORS; at++) {
        data[at] = aligned_alloc(256, TENSOR_BYTES);
        for (int byte = 0; byte < TENSOR_BYTES; byte++)
            data[at][byte] = (uint8_t)(at % 2 ? byte * 37 : byte % 8 ? 0 : byte / 8);
        tensors[at] = (gh_ptx_memory){(uintptr_t)data[at], TENSOR_BYTES, -1, 4, "a tensor", false};
    }
    char *bytes = calloc(1, kernel->parameter_bytes + 1);
    void **arguments = calloc(kernel->parameters.count + 1, sizeof(void *));
    pass_arguments(kernel, tensors, bytes, arguments);
    gh_ptx_launch launch = {.grid = {1 + variety / 4 % 2, 1, 1},
                            .block = {(const uint32_t[]){32, 64, 40, 32}[variety % 4], 1, 1},
                            .shared_bytes = 512,
                            .arguments = arguments,
                            .argument_count = (int32_t)kernel->parameters.count,
                            .arguments_end = bytes + kernel->parameter_bytes,
                            .reach = {.tensors = tensors, .tensor_count = TENSORS},
                            .interrupt_signal = interrupt_when_late,
                            .threads = variety % 64 == 4 ? 2 : 1,
                            .counts = calloc(kernel->lines.count, sizeof(gh_ptx_counts))};
    if (kernel->required_threads[0])
        memcpy(launch.block, kernel->required_threads, sizeof launch.block);
    deadline_ns = gh_clock_ns() + RUN_NS;
    gh_ptx_fault fault;
    if (gh_ptx_run(kernel, &launch, &fault) == GH_ERR_STATE)
        abort(); /* The executor has lost track of its own threads. */
    free(launch.counts);
    free(arguments);
    free(bytes);
    for (int at = 0; at < TENSORS; at++)
        free(data[at]);
}

int LLVMFuzzerTestOneInput(const char *text, size_t size_bytes)
{
    gh_ptx_module *module;
    if (gh_ptx_module_read(text, size_bytes, "fuzz.ptx", &module) != GH_OK)
        return 0;
    char *copy = strndup(text, size_bytes), *at = copy;
    for (int count = 0; at && count < MOST_KERNELS && (at = strstr(at, ".entry ")); count++) {
        at += strlen(".entry ");
        char *name = strndup(at, strcspn(at, "({ \n"));
        const gh_ptx_kernel *kernel;
        if (gh_ptx_kernel_decode(module, name, &kernel) == GH_OK)
            run(kernel, size_bytes);
        free(name);
    }
    free(copy);
    gh_ptx_module_destroy(module);
    return 0;
}
