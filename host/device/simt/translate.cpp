//   __global__ void f(...)        loses the marker, and f may be registered at the end of the file
//   __shared__ T a[N], b;         becomes static, and is poisoned once for each block
//   extern __shared__ T a[];      names the scheduler's dynamic shared memory
#include "translate.hpp"

#include <cctype>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

using Token = std::string_view;

bool is_word_character(char character)
{
    return isalnum(static_cast<unsigned char>(character)) || character == '_';
}

size_t token_end(std::string_view text, size_t start)
{
    size_t end = start + 1;
    char first = text[start];
    if (first == '"' || first == '\'') {
        while (end < text.size() && text[end] != first)
            end += text[end] == '\\' ? 2 : 1;
        return end + 1;
    }
    bool is_number = isdigit(static_cast<unsigned char>(first));
    if (is_word_character(first))
        while (end < text.size() && (is_word_character(text[end]) || (is_number && text[end] == '\'')))
            end++;
    return end;
}

// Words, literals and single characters, without white space and directives.
std::vector<Token> split(std::string_view text)
{
    std::vector<Token> tokens;
    for (size_t at = 0; at < text.size();) {
        if (text[at] == '#') {
            at = text.find('\n', at);
        } else if (isspace(static_cast<unsigned char>(text[at]))) {
            at++;
        } else {
            tokens.push_back(text.substr(at, token_end(text, at) - at));
            at += tokens.back().size();
        }
    }
    return tokens;
}

class Translator {
    std::string_view text;
    std::vector<Token> tokens;
    std::ostream &output;
    const char *copied_to;
    std::set<Token> kernels;

    void replace(Token token, const std::string &replacement)
    {
        if (token.data() < copied_to)
            throw std::invalid_argument("the declarations overlap");
        output << std::string_view(copied_to, token.data() - copied_to) << replacement;
        copied_to = token.data() + token.size();
    }

    // The index after the brackets that open at `at`, or after that token if it opens none.
    size_t skip(size_t at) const
    {
        int depth = 0;
        do {
            Token token = tokens.at(at++);
            depth += (token == "(" || token == "[" || token == "{") -
                     (token == ")" || token == "]" || token == "}");
        } while (depth > 0);
        return at;
    }

    bool is_name(size_t at) const
    {
        return is_word_character(tokens.at(at)[0]) && tokens[at] != "__attribute__" &&
               tokens[at] != "alignas";
    }

    // Where `word` comes before token `at` in the same declaration, or NULL.
    const Token *find_before(size_t at, Token word) const
    {
        while (at-- > 0 && tokens[at] != ";" && tokens[at] != "{" && tokens[at] != "}")
            if (tokens[at] == word)
                return &tokens[at];
        return nullptr;
    }

    void translate_kernel(size_t marker, bool registers_all)
    {
        replace(tokens[marker], "");
        if (!registers_all || find_before(marker, "template"))
            return;
        size_t at = marker + 1;
        while (!(is_name(at) && tokens.at(at + 1) == "("))
            at = skip(at);
        kernels.insert(tokens[at]);
    }

    // `names` and `end` index the declared names and the semicolon.
    void translate_dynamic_shared(Token keyword, size_t marker, const std::vector<size_t> &names, size_t end)
    {
        replace(keyword, "typedef");
        replace(tokens[marker], "");
        // A typedef takes no alignas, and the scheduler's memory is aligned for anything.
        for (size_t at = marker + 1; tokens[marker + 1] == "alignas" && at < skip(marker + 2); at++)
            replace(tokens[at], "");
        std::string references = ";";
        for (size_t at : names) {
            std::string type = "simt_type_of_" + std::string(tokens[at]);
            replace(tokens[at], type);
            references.append(" static auto &")
                .append(tokens[at])
                .append(" = reinterpret_cast<")
                .append(type)
                .append(" &>(::simt::dynamic_shared);");
        }
        replace(tokens[end], references);
    }

    void translate_static_shared(size_t marker, const std::vector<size_t> &names, size_t end)
    {
        std::string keyword =
            find_before(marker, "static") || tokens[marker + 1] == "static" ? "" : " static";
        bool is_aligned = tokens[marker + 1] == "alignas"; // which must come first
        replace(tokens[marker], is_aligned ? "" : keyword);
        if (is_aligned)
            replace(tokens[skip(marker + 2) - 1], ")" + keyword);
        std::string stamp = "simt_block_of_" + std::string(tokens[names.back()]), arguments = stamp;
        for (size_t at : names)
            arguments.append(", ").append(tokens[at]);
        replace(tokens[end], "; static uint64_t " + stamp + "; const bool " + stamp +
                                 "_claimed = ::simt::claim_shared(" + arguments + ");");
    }

    void translate_shared(size_t marker)
    {
        std::vector<size_t> names = {marker};
        size_t at = marker + 1;
        for (int angle_depth = 0; tokens.at(at) != ";"; at = skip(at)) {
            angle_depth += (tokens[at] == "<") - (tokens[at] == ">");
            if (is_name(at))
                names.back() = at;
            else if (tokens[at] == "," && angle_depth == 0)
                names.push_back(at);
        }
        if (const Token *keyword = find_before(marker, "extern"))
            translate_dynamic_shared(*keyword, marker, names, at);
        else
            translate_static_shared(marker, names, at);
    }

public:
    Translator(std::string_view text, std::ostream &output)
        : text(text), tokens(split(text)), output(output), copied_to(text.data())
    {
    }

    void run(bool registers_all)
    {
        for (size_t at = 0; at < tokens.size(); at++) {
            if (tokens[at] == "simt_global_marker")
                translate_kernel(at, registers_all);
            else if (tokens[at] == "simt_shared_marker")
                translate_shared(at);
        }
        replace(text.substr(text.size()), "\n");
        for (Token name : kernels)
            output << "static ::simt::Registration simt_kernel_" << name << "(\"" << name
                   << "\", ::simt::entry<&" << name << ">);\n";
    }
};

} // namespace

std::string simt::translate(const char *input_path, const char *output_path, bool registers_all)
try {
    std::ifstream input(input_path);
    std::ostringstream source;
    source << input.rdbuf();
    std::ofstream output(output_path);
    std::string text = source.str();
    Translator(text, output).run(registers_all);
    return input && output.flush() ? ""
                                   : std::string("cannot read ") + input_path + " or write " + output_path;
} catch (const std::exception &) {
    return "a __global__ or __shared__ declaration is not complete";
}
