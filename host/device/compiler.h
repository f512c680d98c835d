/* NVRTC's functions, behind gh_compiler_load and gh_compiler_run (bindings/kernel.h). They are declared here,
 * since a build without the toolkit needs them too; tests/real_cuda holds them against nvrtc.h. */
#pragma once
#include "base/nvidia_library.h"

typedef struct _nvrtcProgram *gh_nvrtc_program; // NOLINT(bugprone-reserved-identifier)
typedef unsigned gh_nvrtc_result;
enum { GH_NVRTC_SUCCESS = 0, GH_NVRTC_INVALID_OPTION = 5, GH_NVRTC_COMPILATION_FAILED = 6 };

/* The name, the result and the parameters. */
#define GH_NVRTC_FUNCTIONS(X)                                                                                \
    X(nvrtcVersion, gh_nvrtc_result, int *, int *)                                                           \
    X(nvrtcGetErrorString, const char *, gh_nvrtc_result)                                                    \
    X(nvrtcCreateProgram, gh_nvrtc_result, gh_nvrtc_program *, const char *, const char *, int,              \
      const char *const *, const char *const *)                                                              \
    X(nvrtcDestroyProgram, gh_nvrtc_result, gh_nvrtc_program *)                                              \
    X(nvrtcAddNameExpression, gh_nvrtc_result, gh_nvrtc_program, const char *)                               \
    X(nvrtcCompileProgram, gh_nvrtc_result, gh_nvrtc_program, int, const char *const *)                      \
    X(nvrtcGetProgramLogSize, gh_nvrtc_result, gh_nvrtc_program, size_t *)                                   \
    X(nvrtcGetProgramLog, gh_nvrtc_result, gh_nvrtc_program, char *)                                         \
    X(nvrtcGetCUBINSize, gh_nvrtc_result, gh_nvrtc_program, size_t *)                                        \
    X(nvrtcGetCUBIN, gh_nvrtc_result, gh_nvrtc_program, char *)                                              \
    X(nvrtcGetPTXSize, gh_nvrtc_result, gh_nvrtc_program, size_t *)                                          \
    X(nvrtcGetPTX, gh_nvrtc_result, gh_nvrtc_program, char *)                                                \
    X(nvrtcGetLoweredName, gh_nvrtc_result, gh_nvrtc_program, const char *, const char **)

typedef struct gh_nvrtc {
#define GH_NVRTC_POINTER(name, result, ...) result (*(name))(__VA_ARGS__);
    GH_NVRTC_FUNCTIONS(GH_NVRTC_POINTER)
#undef GH_NVRTC_POINTER
} gh_nvrtc;

extern const gh_symbol gh_nvrtc_symbols[];

/* Finds NVRTC as gh_library_find does, unless *library is open already. */
gh_status gh_nvrtc_open(int32_t newest_major, int32_t oldest_major, gh_library *library);
