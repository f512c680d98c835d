// The emulator's translator as a command, for the kernels that the fake driver runs.
#include "device/simt/translate.hpp"

#include <cstdio>
#include <cstring>

int main(int count, char **arguments)
{
    bool is_module = count == 4 && strcmp(arguments[3], "--module") == 0;
    if (count != 3 && !is_module) {
        fputs("usage: simt_translate INPUT OUTPUT [--module]\n", stderr);
        return 2;
    }
    std::string problem = simt::translate(arguments[1], arguments[2], !is_module);
    if (!problem.empty())
        fprintf(stderr, "simt_translate: %s: %s\n", arguments[1], problem.c_str());
    return !problem.empty();
}
