// Rewrites the prelude's markers in preprocessed CUDA source, keeping its lines.
#pragma once
#include <string>

#pragma GCC visibility push(hidden)
namespace simt {

// Returns what went wrong, or nothing. With `registers_all`, each kernel that is no template is registered
// under its name, which must be at global scope; otherwise the source makes its own Registrations.
std::string translate(const char *input_path, const char *output_path, bool registers_all);

} // namespace simt
#pragma GCC visibility pop
