// Compiles for the CPU the source that an image carries (../remembered_source.hpp).
#include "../remembered_source.hpp"
#include "function.hpp"
#include "toolchain.h"

#include "device/simt/module.hpp"

#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <filesystem>
#include <fstream>

namespace fake {
namespace {

std::string shell_word(const std::string &text)
{
    std::string word = "'";
    for (char character : text)
        word += character == '\'' ? "'\\''" : std::string(1, character);
    return word + "'";
}

void *build_module(std::string record, const std::string &folder)
{
    std::string includes;
    for (size_t end; (end = record.find('\0')) != 0; record.erase(0, end + 1))
        includes += " -I" + shell_word(record.substr(0, end));
    std::ofstream(folder + "/source.cu") << record.substr(1);
    bool registers_its_own = record.find("simt::Registration") != std::string::npos;
    std::string compiler = shell_word(HOST_COMPILER) + " -std=gnu++17 -w -fno-exceptions -fPIC ";
    std::string stem = shell_word(folder + "/source");
    std::string command = compiler + "-E -x c++ -include " + shell_word(SIMT_FOLDER "/module_side.hpp") +
                          includes + " -isystem " + shell_word(TOOLKIT_HEADERS) + " -isystem " +
                          shell_word(TOOLKIT_HEADERS "/cccl") + " " + stem + ".cu -o " + stem + ".i";
    command += " && " + shell_word(SIMT_TRANSLATE) + " " + stem + ".i " + stem + ".ii" +
               (registers_its_own ? " --module" : "");
    command += " && " + compiler +
               "-O1 -shared -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off -fwrapv "
               "-fsanitize=alignment " +
               stem + ".ii -nodefaultlibs -lstdc++ -lm -lc -lgcc -o " + stem + ".so";
    return system(command.c_str()) == 0 ? dlopen((folder + "/source.so").c_str(), RTLD_NOW) : nullptr;
}

} // namespace

std::string remembered_source(const char *image)
{
    const char *marker = nullptr;
    if (strncmp(image, ELFMAG, SELFMAG) == 0) {
        uint32_t offset;
        memcpy(&offset, image + source_offset_position, sizeof offset);
        marker = offset ? image + offset : nullptr;
    } else {
        marker = strstr(image, source_marker);
    }
    std::string record;
    for (const char *at = marker ? marker + strlen(source_marker) : ""; isxdigit(at[0]) && at[1]; at += 2)
        record += char(std::stoi(std::string(at, 2), nullptr, 16));
    return record;
}

const simt::Kernel *find_remembered_kernel(const std::string &source, const char *name)
{
    static auto &modules = *new std::map<std::string, void *>;
    void *&module = modules[source];
    if (!module) {
        std::string folder = std::filesystem::temp_directory_path() / "fake-cuda-XXXXXX";
        if (mkdtemp(folder.data())) {
            module = build_module(source, folder);
            std::filesystem::remove_all(folder);
        }
    }
    if (!module)
        refuse(CUDA_ERROR_NOT_SUPPORTED, "the source of %s does not compile for the emulator", name);
    return simt::find_kernel_in(module, name);
}

} // namespace fake
