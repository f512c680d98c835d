#include "settings.hpp"

#include <cstdarg>
#include <cstdio>
#include <map>
#include <sstream>
#include <string>

namespace {

using Settings = std::map<std::string, std::string, std::less<>>;

const Settings *parse(const char *text)
{
    auto *settings = new Settings;
    std::istringstream items(text ? text : "");
    for (std::string item; getline(items, item, ',');) {
        size_t equals = item.find('=');
        (*settings)[item.substr(0, equals)] = equals == std::string::npos ? "" : item.substr(equals + 1);
    }
    return settings;
}

} // namespace

const char *fake_setting(const char *name)
{
    static const Settings *settings = parse(getenv("FAKE_CUDA"));
    auto found = settings->find(name);
    return found == settings->end() ? nullptr : found->second.c_str();
}

void fake_explain(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "fake cuda: %s\n", text);
}
