// Usage: PROGRAM [PREFIX] runs the cases whose names start with the prefix.
#include "harness.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace harness {
namespace {

constexpr unsigned case_limit_s = 60;
const Case *cases;

std::string read_from(int file, off_t offset)
{
    std::string text;
    char chunk[4096];
    for (ssize_t count; (count = pread(file, chunk, sizeof chunk, offset + text.size())) > 0;)
        text.append(chunk, count);
    return text;
}

bool passes(const Case &test)
{
    int said = memfd_create("standard error", 0), status = -1;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        dup2(said, STDERR_FILENO);
        setenv("FAKE_CUDA", test.settings, 1);
        alarm(case_limit_s);
        test.body();
        exit(0);
    }
    waitpid(child, &status, 0);
    if (status != 0)
        printf("FAILED %s (wait status %#x)\n%s\n", test.name, status, read_from(said, 0).c_str());
    close(said);
    return status == 0;
}

} // namespace

Case::Case(const char *name, const char *settings, void (*body)()) noexcept
    : name(name), settings(settings), body(body), next(cases)
{
    cases = this;
}

void fail(const char *file, int line, const std::string &message)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, message.c_str());
    _exit(1);
}

void check_equal(long double actual, long double expected, const char *text, const char *file, int line)
{
    if (actual != expected)
        fail(file, line,
             std::string(text) + " is " + std::to_string(actual) + ", not " + std::to_string(expected));
}

void check_said(const char *words, const char *file, int line)
{
    static off_t checked;
    std::string text = read_from(STDERR_FILENO, checked);
    checked += text.size();
    if (text.rfind("fake cuda: ", 0) != 0 || text.find(words) == std::string::npos)
        fail(file, line, std::string("no explanation had the words: ") + words);
}

bool is_unreadable(const void *address)
{
    static const int sink = memfd_create("sink", 0);
    return syscall(SYS_write, sink, address, 1) < 0;
}

} // namespace harness

int main(int count, char **arguments)
{
    const char *prefix = count > 1 ? arguments[1] : "";
    int run = 0, failed = 0;
    for (const harness::Case *test = harness::cases; test; test = test->next)
        if (strncmp(test->name, prefix, strlen(prefix)) == 0) {
            run++;
            failed += !harness::passes(*test);
        }
    printf("%d cases, %d failed\n", run, failed);
    return run == 0 || failed > 0;
}
