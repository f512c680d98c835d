// The real NVRTC, whose images also carry their source (remembered_source.hpp).
#include "../remembered_source.hpp"
#include "toolchain.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <string>
#include <vector>

struct _nvrtcProgram { // NOLINT(bugprone-reserved-identifier)
    nvrtcProgram real = nullptr;
    std::string source, record;
    std::vector<std::string> names;
};

namespace {

void *real_function(const char *name)
{
    static void *builtins = dlopen(REAL_NVRTC_BUILTINS, RTLD_LAZY), *library = dlopen(REAL_NVRTC, RTLD_LAZY);
    void *function = builtins && library ? dlsym(library, name) : nullptr;
    if (!function) {
        fprintf(stderr, "fake cuda: %s is not to be had from %s\n", name, REAL_NVRTC);
        abort();
    }
    return function;
}

#define REAL(name) (reinterpret_cast<decltype(&(name))>(real_function(#name)))

void make_record(_nvrtcProgram &program, const std::vector<std::string> &options)
{
    std::string text, defines;
    for (const std::string &option : options) {
        size_t equals = option.find('=');
        if (option.rfind("-I", 0) == 0)
            text += option.substr(2) + '\0';
        else if (option.rfind("-D", 0) == 0)
            defines += "#define " + option.substr(2, equals - 2) + " " +
                       (equals == std::string::npos ? "1" : option.substr(equals + 1)) + "\n";
    }
    text += '\0' + defines + program.source + "\n";
    for (size_t index = 0; index < program.names.size(); index++) {
        const std::string &name = program.names[index];
        const char *symbol = "";
        REAL(nvrtcGetLoweredName)(program.real, name.c_str(), &symbol);
        text += "static simt::Registration simt_named_" + std::to_string(index) + "(\"" + symbol +
                "\", simt::entry<&" + name.substr(name[0] == '&') + ">);\n";
    }
    program.record = fake::source_marker;
    for (unsigned char byte : text)
        program.record += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    program.record += '\n';
}

} // namespace

// The toolkit's, so that only compiling needs the real library to be there.
nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = CUDA_VERSION / 1000;
    *minor = CUDA_VERSION % 1000 / 10;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return REAL(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *out, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names)
{
    nvrtcProgram real;
    nvrtcResult result = REAL(nvrtcCreateProgram)(&real, source, name, header_count, headers, header_names);
    if (result == NVRTC_SUCCESS)
        *out = new _nvrtcProgram{real, source, {}, {}};
    return result;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
    nvrtcResult result = REAL(nvrtcDestroyProgram)(&(*program)->real);
    delete *program;
    *program = nullptr;
    return result;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char *const name)
{
    program->names.emplace_back(name);
    return REAL(nvrtcAddNameExpression)(program->real, name);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options)
{
    nvrtcResult result = REAL(nvrtcCompileProgram)(program->real, option_count, options);
    if (result == NVRTC_SUCCESS)
        make_record(*program, {options, options + option_count});
    return result;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size_bytes)
{
    return REAL(nvrtcGetProgramLogSize)(program->real, size_bytes);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log)
{
    return REAL(nvrtcGetProgramLog)(program->real, log);
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram program, const char *const name, const char **symbol)
{
    return REAL(nvrtcGetLoweredName)(program->real, name, symbol);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size_bytes)
{
    nvrtcResult result = REAL(nvrtcGetCUBINSize)(program->real, size_bytes);
    if (result == NVRTC_SUCCESS && *size_bytes > 0)
        *size_bytes += program->record.size() + 1;
    return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin)
{
    size_t size_bytes = 0;
    nvrtcResult result = REAL(nvrtcGetCUBINSize)(program->real, &size_bytes);
    if (result != NVRTC_SUCCESS || size_bytes == 0)
        return result;
    result = REAL(nvrtcGetCUBIN)(program->real, cubin);
    auto offset = uint32_t(size_bytes);
    memcpy(cubin + fake::source_offset_position, &offset, sizeof offset);
    memcpy(cubin + offset, program->record.c_str(), program->record.size() + 1);
    return result;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size_bytes)
{
    nvrtcResult result = REAL(nvrtcGetPTXSize)(program->real, size_bytes);
    if (result == NVRTC_SUCCESS)
        *size_bytes += program->record.size();
    return result;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx)
{
    nvrtcResult result = REAL(nvrtcGetPTX)(program->real, ptx);
    if (result == NVRTC_SUCCESS)
        memcpy(ptx + strlen(ptx), program->record.c_str(), program->record.size() + 1);
    return result;
}
