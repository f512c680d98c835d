#include "number_format.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace fake_library {
namespace {

template <typename To, typename From>
To bits_as(From from)
{
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

float drop_low_bits(float value, int dropped)
{
    if (std::isnan(value))
        return NAN;
    const auto bits = bits_as<uint32_t>(value);
    const uint32_t unit = 1U << dropped, is_odd = (bits >> dropped) & 1;
    return bits_as<float>((bits + unit / 2 - 1 + is_odd) & ~(unit - 1));
}

constexpr float smallest_normal_f16 = 0x1p-14F;
constexpr uint32_t f16_exponent_shift = (127 - 15) << 10;

uint16_t encode_f16(float value)
{
    const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
    const float magnitude = std::fabs(value);
    if (std::isnan(value))
        return 0x7fff;
    if (magnitude < smallest_normal_f16)
        return sign | static_cast<uint32_t>(std::rint(magnitude * 0x1p24F));
    const uint32_t code = (bits_as<uint32_t>(drop_low_bits(magnitude, 13)) >> 13) - f16_exponent_shift;
    return sign | std::min(code, 0x7c00U);
}

float decode_f16(uint16_t bits)
{
    const uint32_t code = bits & 0x7fff;
    float magnitude = code == 0x7c00 ? INFINITY : NAN;
    if (code < 0x400)
        magnitude = static_cast<float>(code) * 0x1p-24F;
    else if (code < 0x7c00)
        magnitude = bits_as<float>((code + f16_exponent_shift) << 13);
    return bits & 0x8000 ? -magnitude : magnitude;
}

// Conversions to integers saturate and make NaN zero, as a GPU's do.
int32_t encode_i32(float value)
{
    return std::isnan(value) ? 0 : static_cast<int32_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
}

// Calls `use(encode, decode)` with the format's conversions, so that each loop is compiled for each format.
template <typename Use>
void with_conversions(Format format, Use use)
{
    const auto widen = [](auto stored) { return static_cast<float>(stored); };
    switch (format) {
    case Format::f32:
        return use(widen, widen);
    case Format::tf32:
        return use([](float value) { return drop_low_bits(value, 13); }, widen);
    case Format::bf16:
        return use([](float value) -> uint16_t { return bits_as<uint32_t>(drop_low_bits(value, 16)) >> 16; },
                   [](uint16_t bits) { return bits_as<float>(static_cast<uint32_t>(bits) << 16); });
    case Format::f16:
        return use(encode_f16, decode_f16);
    case Format::i32:
        return use([](float value) { return encode_i32(value); }, widen);
    case Format::i64:
        return use([](float value) -> int64_t { return encode_i32(value); }, widen);
    case Format::boolean:
        return use([](float value) -> uint8_t { return value != 0; }, widen);
    }
}

} // namespace

int64_t size_bytes_of(Format format)
{
    int64_t size_bytes = 0;
    with_conversions(format, [&](auto encode, auto) { size_bytes = sizeof(decltype(encode(0.0F))); });
    return size_bytes;
}

const char *name_of(Format format)
{
    static const char *const names[] = {"f32", "tf32", "bf16", "f16", "i32", "i64", "boolean"};
    return names[static_cast<int>(format)];
}

void round_to(Format format, float *values, int64_t count)
{
    with_conversions(format, [=](auto encode, auto decode) {
        for (int64_t i = 0; i < count; i++)
            values[i] = decode(encode(values[i]));
    });
}

void gather(Format format, const char *elements, int64_t stride, int64_t count, float *values)
{
    with_conversions(format, [=](auto encode, auto decode) {
        for (int64_t i = 0; i < count; i++) {
            decltype(encode(0.0F)) stored;
            std::memcpy(&stored, elements + i * stride * sizeof stored, sizeof stored);
            values[i] = decode(stored);
        }
    });
}

void scatter(Format format, const float *values, int64_t count, char *elements, int64_t stride)
{
    with_conversions(format, [=](auto encode, auto) {
        for (int64_t i = 0; i < count; i++) {
            const auto stored = encode(values[i]);
            std::memcpy(elements + i * stride * sizeof stored, &stored, sizeof stored);
        }
    });
}

} // namespace fake_library
