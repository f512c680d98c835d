// Each case runs in a process of its own, since the settings are read once and errors are sticky.
#pragma once
#include <string>

namespace harness {

struct Case {
    Case(const char *name, const char *settings, void (*body)()) noexcept;
    const char *name, *settings;
    void (*body)();
    const Case *next;
};

[[noreturn]] void fail(const char *file, int line, const std::string &message);
void check_equal(long double actual, long double expected, const char *text, const char *file, int line);

// Fails unless standard error has received `words` since the last such check.
void check_said(const char *words, const char *file, int line);

// Whether reading the address would fault.
bool is_unreadable(const void *address);

} // namespace harness

// `settings` is the value of FAKE_CUDA.
#define TEST_WITH(name, settings)                                                                            \
    static void name();                                                                                      \
    static const harness::Case name##_case(#name, settings, name);                                           \
    static void name()
#define TEST(name) TEST_WITH(name, "")

#define CHECK(condition) ((condition) ? void() : harness::fail(__FILE__, __LINE__, #condition))
#define EQUAL(actual, expected) harness::check_equal(actual, expected, #actual, __FILE__, __LINE__)
#define OK(call) EQUAL(call, 0)
#define REFUSED(call, result, words) (EQUAL(call, result), harness::check_said(words, __FILE__, __LINE__))
