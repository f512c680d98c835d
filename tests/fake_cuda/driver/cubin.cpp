// NVIDIA does not document these parts of a cubin. The tests check them against what nvcc writes.
#include "image.hpp"

#include <algorithm>
#include <cstring>
#include <elf.h>

namespace fake {
namespace {

constexpr unsigned entry_symbol_flag = 0x10, old_specific_flag = 0x800, reserved_shared_bytes = 1024;

enum Attribute : uint8_t {
    max_threads = 0x05,
    is_architecture_specific = 0x09, // in .nv.compat
    frame_size = 0x11,
    parameter_info = 0x17,
    register_count = 0x2f,
    toolkit_version = 0x37,
    large_parameter_info = 0x45,
};

template <class T>
T read_at(const char *address)
{
    T value;
    memcpy(&value, address, sizeof value);
    return value;
}

class Cubin {
    const char *image;
    Elf64_Ehdr header;
    std::map<std::string, Elf64_Shdr> sections;

    Elf64_Shdr section_at(size_t index) const
    {
        return read_at<Elf64_Shdr>(image + header.e_shoff + index * sizeof(Elf64_Shdr));
    }

    // An absent section is an empty one.
    Elf64_Shdr section(const std::string &name) const
    {
        auto found = sections.find(name);
        return found == sections.end() ? Elf64_Shdr{} : found->second;
    }

    // An entry is a format, an attribute and 16 bits: its value, or in format 4 the size of what follows.
    template <class Visit>
    void each_attribute(const std::string &name, Visit visit) const
    {
        Elf64_Shdr info = section(name);
        for (const char *at = image + info.sh_offset, *end = at + info.sh_size; at < end;) {
            bool is_sized = at[0] == 4;
            visit(uint8_t(at[1]), is_sized ? at + 4 : at + 2);
            at += 4 + (is_sized ? read_at<uint16_t>(at + 2) : 0);
        }
    }

    bool has_new_flags() const { return header.e_ident[EI_ABIVERSION] >= 8; }
    unsigned architecture() const { return header.e_flags >> (has_new_flags() ? 8 : 0) & 0xff; }

    void check_architecture() const
    {
        bool is_specific = !has_new_flags() && (header.e_flags & old_specific_flag);
        each_attribute(".nv.compat", [&](uint8_t attribute, const char *value) {
            is_specific |= attribute == is_architecture_specific && *value;
        });
        unsigned built = architecture(), device = compute_capability();
        if (built / 10 != device / 10 || built > device || (is_specific && built != device))
            refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_%u%s cannot run on sm_%u", built,
                   is_specific ? "a" : "", device);
    }

    static void apply(KernelImage &kernel, uint8_t attribute, const char *value)
    {
        auto word = [&](size_t index) { return read_at<uint32_t>(value + 4 * index); };
        if (attribute == parameter_info || attribute == large_parameter_info) {
            size_t ordinal = word(1) & 0xffff;
            kernel.parameters.resize(std::max(kernel.parameters.size(), ordinal + 1));
            kernel.parameters[ordinal] = {word(1) >> 16,
                                          attribute == parameter_info ? word(2) >> 18 : word(2) & 0xffff};
        } else if (attribute == max_threads) {
            kernel.launch_bound = word(0) * word(1) * word(2);
        } else if (attribute == toolkit_version && int(word(0) / 10) > driver_version() / 1000) {
            refuse(CUDA_ERROR_INVALID_IMAGE, "a cubin from CUDA %u is too new for driver version %d",
                   word(0) / 10, driver_version());
        }
    }

    KernelImage read_kernel(const std::string &name) const
    {
        KernelImage kernel;
        kernel.name = name;
        kernel.architecture = architecture();
        kernel.static_shared_bytes = section(".nv.shared." + name).sh_size;
        if (architecture() >= 90 && kernel.static_shared_bytes >= reserved_shared_bytes)
            kernel.static_shared_bytes -= reserved_shared_bytes;
        each_attribute(".nv.info." + name,
                       [&](uint8_t attribute, const char *value) { apply(kernel, attribute, value); });
        return kernel;
    }

public:
    explicit Cubin(const char *image) : image(image), header(read_at<Elf64_Ehdr>(image))
    {
        if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA)
            refuse(CUDA_ERROR_INVALID_IMAGE, "the ELF image is not a cubin");
        const char *names = image + section_at(header.e_shstrndx).sh_offset;
        for (size_t index = 0; index < header.e_shnum; index++)
            sections[names + section_at(index).sh_name] = section_at(index);
        check_architecture();
    }

    // Its lines end with NULs.
    std::string ptx() const
    {
        Elf64_Shdr lines = section(".nv_debug_ptx_txt");
        std::string text(image + lines.sh_offset, lines.sh_size);
        std::replace(text.begin(), text.end(), '\0', '\n');
        return text;
    }

    std::vector<KernelImage> kernels() const
    {
        Elf64_Shdr symbols = section(".symtab");
        const char *names = image + section_at(symbols.sh_link).sh_offset;
        std::map<uint32_t, KernelImage> by_symbol;
        for (uint32_t index = 0; index < symbols.sh_size / sizeof(Elf64_Sym); index++) {
            auto symbol = read_at<Elf64_Sym>(image + symbols.sh_offset + index * sizeof(Elf64_Sym));
            if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & entry_symbol_flag))
                by_symbol[index] = read_kernel(names + symbol.st_name);
        }
        each_attribute(".nv.info", [&](uint8_t attribute, const char *value) {
            if (attribute != register_count && attribute != frame_size)
                return;
            auto found = by_symbol.find(read_at<uint32_t>(value));
            if (found != by_symbol.end())
                (attribute == register_count ? found->second.registers : found->second.local_bytes) =
                    read_at<uint32_t>(value + 4);
        });
        std::vector<KernelImage> result;
        result.reserve(by_symbol.size());
        for (auto &entry : by_symbol)
            result.push_back(std::move(entry.second));
        return result;
    }
};

} // namespace

std::vector<KernelImage> read_cubin(const char *image)
{
    return Cubin(image).kernels();
}

std::string ptx_in_cubin(const char *image)
{
    return Cubin(image).ptx();
}

} // namespace fake
