// The PTX of a loaded module, and running one of its kernels through host/device/ptx.
#pragma once
#include "image.hpp"

extern "C" {
#include "device/cuda/checker.h"
}

namespace fake {

// It is read at the first launch, since most modules of a process are never used.
class Code {
    std::string own_text, path = "(PTX)";
    const char *lasting_text = nullptr;
    gh_ptx_module *module = nullptr;

    void read(const std::string &name);

public:
    explicit Code(std::string ptx) : own_text(std::move(ptx)) {}
    Code(const Code &) = delete;
    ~Code() { gh_ptx_module_destroy(module); }

    void attach(const char *ptx, const char *ptx_path, bool is_lasting);
    // False if there is none of that name.
    bool find_variable(const char *name, void **memory, size_t *size_bytes);
    // Refuses one that the executor cannot run.
    const gh_ptx_kernel *decode(const std::string &name);
};

// What the program has said of a launch through fake_checker.
struct Description {
    bool is_given = false, reaches_further = true;
    std::vector<gh_ptx_memory> tensors;
    int32_t (*interrupt_signal)() = nullptr;
};

Description current_description();

// As refuse does; or if the launch is described, it keeps the message for the program and returns.
void report_bug(const Description &description, CUresult error, const std::string &message);

void execute(const gh_ptx_kernel *kernel, const char *name, gh_ptx_launch launch,
             const Description &description);

} // namespace fake
