// Loading modules, and their functions' attributes.
#include "address_space.hpp"
#include "function.hpp"
#include "queue.hpp"

#include <algorithm>
#include <cstring>
#include <elf.h>

namespace fake {
namespace {

struct Module : Resource {
    std::map<std::string, CUfunction> functions;
    std::shared_ptr<Code> code;
    std::vector<void *> variables; // that copies can reach, as they do pinned memory
};

Handles<CUmodule, Module> module_handles("module");
Handles<CUfunction, Function> function_handles("function");

constexpr unsigned warp_threads = 32;

bool is_cubin(const char *image)
{
    return strncmp(image, ELFMAG, SELFMAG) == 0;
}

std::vector<KernelImage> read_image(const char *image)
{
    if (!image)
        refuse(CUDA_ERROR_INVALID_VALUE, "the image is NULL");
    if (strncmp(image, "\x50\xed\x55\xba", 4) == 0)
        refuse(CUDA_ERROR_NOT_SUPPORTED, "fat binaries are not imitated");
    return is_cubin(image) ? read_cubin(image) : read_ptx(image);
}

CUmodule load_module(const void *image)
{
    auto module = std::make_shared<Module>();
    const char *bytes = static_cast<const char *>(image);
    std::vector<KernelImage> kernels = read_image(bytes);
    module->code = std::make_shared<Code>(is_cubin(bytes) ? ptx_in_cubin(bytes) : bytes);
    for (KernelImage &kernel : kernels) {
        auto function = std::make_shared<Function>();
        function->code = module->code;
        function->max_dynamic_shared_bytes =
            device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK) - kernel.static_shared_bytes;
        function->image = std::move(kernel);
        module->functions[function->image.name] = function_handles.add(function);
    }
    return module_handles.add(module);
}

// Nothing is compiled, so the logs are empty.
void clear_jit_logs(unsigned count, const CUjit_option *options, void **values)
{
    for (unsigned index = 0; index < count; index++) {
        CUjit_option option = (&output(options))[index];
        void *&value = (&output(values))[index];
        if ((option == CU_JIT_INFO_LOG_BUFFER || option == CU_JIT_ERROR_LOG_BUFFER) && value)
            *static_cast<char *>(value) = '\0';
        if (option == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            value = nullptr;
    }
}

unsigned registers_per_warp(const KernelImage &image)
{
    constexpr unsigned granule = 256;
    return std::max(1u, (image.registers * warp_threads + granule - 1) / granule) * granule;
}

int function_attribute(const Function &function, CUfunction_attribute attribute)
{
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return function.max_threads();
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return function.image.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return function.image.local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        return function.image.registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        return function.image.architecture;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return function.max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        return function.preferred_carveout;
    default:
        if (unsigned(attribute) >= CU_FUNC_ATTRIBUTE_MAX)
            refuse(CUDA_ERROR_INVALID_VALUE, "there is no function attribute %d", attribute);
        return 0;
    }
}

void set_function_attribute(Function &function, CUfunction_attribute attribute, int value)
{
    int room_bytes = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
                     int(function.image.static_shared_bytes);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 && value <= room_bytes)
        function.max_dynamic_shared_bytes = value;
    else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100)
        function.preferred_carveout = value;
    else
        refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d of %s cannot be set to %d", attribute,
               function.image.name.c_str(), value);
}

} // namespace

int resident_blocks(const Function &function, int threads, size_t dynamic_shared_bytes)
{
    if (threads <= 0)
        refuse(CUDA_ERROR_INVALID_VALUE, "the block size is %d", threads);
    if (unsigned(threads) > function.max_threads() ||
        dynamic_shared_bytes > function.max_dynamic_shared_bytes)
        return 0;
    int warps = (threads + 31) / 32;
    int shared_bytes = function.image.static_shared_bytes + dynamic_shared_bytes +
                       device_attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    return std::min(
        {device_attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
         device_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / 32 / warps,
         device_attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR) /
             int(registers_per_warp(function.image)) / warps,
         device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / shared_bytes});
}

unsigned Function::max_threads() const
{
    constexpr unsigned partitions = 4; // Each has a quarter of the registers, and whole warps.
    unsigned registers = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK) / partitions;
    return std::min(image.launch_bound, registers / registers_per_warp(image) * partitions * warp_threads);
}

std::shared_ptr<Function> function_of(CUfunction handle)
{
    return function_handles.get(handle);
}

std::shared_ptr<Code> code_of(CUmodule handle)
{
    return module_handles.find(handle)->code;
}

std::string function_name(CUfunction handle)
{
    std::lock_guard lock(driver_lock());
    std::shared_ptr<Function> function = function_handles.find(handle);
    return function ? function->image.name : "";
}

} // namespace fake

using namespace fake;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return CALL(cuModuleLoadData, module, image)(Needs::context,
                                                 [&] { output(module) = load_module(image); });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                            void **values)
{
    return CALL(cuModuleLoadDataEx, module, image, count, options, values)(Needs::context, [&] {
        clear_jit_logs(count, options, values);
        output(module) = load_module(image);
    });
}

CUresult cuModuleUnload(CUmodule handle)
{
    return CALL(cuModuleUnload, handle)(Needs::context, [&] {
        std::shared_ptr<Module> module = module_handles.get(handle);
        wait_for_context(*module->context);
        for (const auto &[name, function] : module->functions) {
            function_of(function)->is_unloaded = true;
            function_handles.remove(function);
        }
        for (void *variable : module->variables)
            free_allocation(*find_allocation(variable));
        module_handles.remove(handle);
    });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode)
{
    return CALL(cuModuleGetLoadingMode, mode)(Needs::driver, [&] { output(mode) = CU_MODULE_LAZY_LOADING; });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name)
{
    return CALL(cuModuleGetFunction, function, handle, name)(Needs::context, [&] {
        std::shared_ptr<Module> module = module_handles.get(handle);
        auto found = module->functions.find(&output(name));
        if (found == module->functions.end())
            answer(CUDA_ERROR_NOT_FOUND); // A program may be searching its modules.
        output(function) = found->second;
    });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size_bytes, CUmodule handle, const char *name)
{
    return CALL(cuModuleGetGlobal_v2, address, size_bytes, handle, name)(Needs::context, [&] {
        std::shared_ptr<Module> module = module_handles.get(handle);
        void *memory;
        if (!module->code->find_variable(&output(name), &memory, &output(size_bytes)))
            answer(CUDA_ERROR_NOT_FOUND);
        if (*size_bytes > 0 && !find_allocation(memory)) {
            register_host_memory(*module->context, memory, *size_bytes);
            module->variables.push_back(memory);
        }
        output(address) = uintptr_t(memory);
    });
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    return CALL(cuFuncGetAttribute, value, attribute, function)(
        Needs::context, [&] { output(value) = function_attribute(*function_of(function), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    return CALL(cuFuncSetAttribute, function, attribute, value)(
        Needs::context, [&] { set_function_attribute(*function_of(function), attribute, value); });
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
    return CALL(cuFuncGetName, name, function)(Needs::context, [&] {
        require_driver(12030);
        output(name) = function_of(function)->image.name.c_str();
    });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size_bytes)
{
    return CALL(cuFuncGetParamInfo, function, index, offset, size_bytes)(Needs::context, [&] {
        require_driver(12040);
        const std::vector<KernelParameter> &parameters = function_of(function)->image.parameters;
        if (index >= parameters.size())
            answer(CUDA_ERROR_INVALID_VALUE); // This is how programs count the parameters.
        output(offset) = parameters[index].offset;
        if (size_bytes)
            *size_bytes = parameters[index].size_bytes;
    });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes)
{
    return CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks, function, threads, shared_bytes)(
        Needs::context,
        [&] { output(blocks) = resident_blocks(*function_of(function), threads, shared_bytes); });
}
