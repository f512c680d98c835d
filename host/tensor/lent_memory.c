#include "tensor/lent_memory.h"

#include "tensor/allocator.h"
#include "tensor/function.h"

#include <inttypes.h>
#include <stdio.h>

void gh_tensor_lend(const gh_tensor *tensor)
{
    tensor->storage->device->has_lent_memory = true;
    if (tensor->storage->block)
        tensor->storage->block->is_lent = true;
}

/* Finds the mapping around an address, if it can be read and written. */
static bool find_mapping(uint64_t address, gh_ptx_memory *out)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t start = 0, end = 0;
    char rights[5] = "";
    while (maps && end <= address &&
           fscanf(maps, "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &start, &end, rights) == 3)
        continue;
    if (maps)
        fclose(maps);
    *out = (gh_ptx_memory){start, end - start, -1, 0, "memory that was passed by FFI", false};
    return start <= address && address < end && strncmp(rights, "rw", 2) == 0;
}

static bool passes_foreign_memory(const gh_bound_call *call)
{
    gh_ptx_memory mapping;
    for (int32_t offset = 0; call->has_addresses && offset + 8 <= call->function->argument_bytes;
         offset += 8) {
        uint64_t word;
        memcpy(&word, call->arguments + offset, sizeof word);
        if (word && !gh_block_around(call->function->device, word) && find_mapping(word, &mapping))
            return true;
    }
    return false;
}

bool gh_find_lent_memory(const void *context, uint64_t address, gh_ptx_memory *out)
{
    const gh_bound_call *call = context;
    const gh_block *block = gh_block_around(call->function->device, address);
    if (!block)
        return passes_foreign_memory(call) && find_mapping(address, out);
    *out = (gh_ptx_memory){(uintptr_t)block->memory, (uint64_t)block->requested_bytes, -1, 0, "", false};
    snprintf(out->name, sizeof out->name, "a tensor of %" PRId64 " bytes that was passed by its address",
             block->requested_bytes);
    return block->is_lent;
}
