/* Conversions between stored elements and the two types that kernels compute in. */
#include "device/cpu/kernels/kernel.hpp"

namespace GH_ISA {
namespace {

template <class Stored, class T, class Widen>
void gather(const Line &line, int64_t count, T *values, Widen widen)
{
    const auto *stored = reinterpret_cast<const Stored *>(line.data);
    const int64_t stride = line.stride;
    if (stride == 1) {
        for (int64_t i = 0; i < count; i++)
            values[i] = T(widen(stored[i]));
    } else if (stride == 0 && count > 0) {
        fill(values, count, T(widen(stored[0])));
    } else {
        for (int64_t i = 0; i < count; i++)
            values[i] = T(widen(stored[i * stride]));
    }
}

template <class Stored, class T, class Narrow>
void scatter(const Line &line, int64_t count, const T *values, Narrow narrow)
{
    auto *stored = reinterpret_cast<Stored *>(line.data);
    const int64_t stride = line.stride;
    if (stride == 1) {
        for (int64_t i = 0; i < count; i++)
            stored[i] = Stored(narrow(values[i]));
    } else {
        for (int64_t i = 0; i < count; i++)
            stored[i * stride] = Stored(narrow(values[i]));
    }
}

constexpr auto unchanged = [](auto value) { return value; };
constexpr auto is_nonzero = [](auto value) { return value != 0; };

/* Rounds towards zero. NaN becomes 0 and what lies out of range the nearest end, as on a GPU. */
template <class Integer>
Integer truncate(float value, Integer lowest, Integer highest)
{
    if (value != value)
        return 0;
    return value <= float(lowest) ? lowest : value >= float(highest) ? highest : Integer(value);
}

template <class T>
void load_integers(const Line &line, int64_t count, T *values)
{
    if (line.dtype == GH_I64)
        gather<int64_t>(line, count, values, unchanged);
    else if (line.dtype == GH_I32)
        gather<int32_t>(line, count, values, unchanged);
    else
        gather<uint8_t>(line, count, values, is_nonzero);
}

} // namespace

void Line::load(int64_t count, float *values) const
{
    if (dtype == GH_F32) {
        gather<float>(*this, count, values, unchanged);
    } else if (dtype == GH_BF16) {
        gather<uint16_t>(*this, count, values, [](uint16_t bits) { return gh_bf16_widen(bits); });
    } else if (dtype == GH_F16) {
        int64_t done = 0;
#ifdef __F16C__
        for (; stride == 1 && done + 8 <= count; done += 8)
            _mm256_storeu_ps(values + done,
                             _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<__m128i *>(data + 2 * done))));
#endif
        gather<uint16_t>(from(done), count - done, values + done,
                         [](uint16_t bits) { return gh_f16_widen(bits); });
    } else {
        load_integers(*this, count, values);
    }
}

void Line::load(int64_t count, int64_t *values) const
{
    load_integers(*this, count, values);
}

void Line::store(int64_t count, const float *values) const
{
    if (dtype == GH_F32) {
        scatter<float>(*this, count, values, unchanged);
    } else if (dtype == GH_BF16) {
        scatter<uint16_t>(*this, count, values, [](float value) { return gh_bf16_narrow(value); });
    } else if (dtype == GH_F16) {
        int64_t done = 0;
#ifdef __F16C__
        for (; stride == 1 && done + 8 <= count; done += 8)
            _mm_storeu_si128(reinterpret_cast<__m128i *>(data + 2 * done),
                             _mm256_cvtps_ph(_mm256_loadu_ps(values + done), _MM_FROUND_TO_NEAREST_INT));
#endif
        scatter<uint16_t>(from(done), count - done, values + done,
                          [](float value) { return gh_f16_narrow(value); });
    } else if (dtype == GH_I64) {
        scatter<int64_t>(*this, count, values,
                         [](float value) { return truncate(value, INT64_MIN, INT64_MAX); });
    } else if (dtype == GH_I32) {
        scatter<int32_t>(*this, count, values,
                         [](float value) { return truncate(value, INT32_MIN, INT32_MAX); });
    } else {
        scatter<uint8_t>(*this, count, values, is_nonzero);
    }
}

void Line::store(int64_t count, const int64_t *values) const
{
    if (dtype == GH_I64)
        scatter<int64_t>(*this, count, values, unchanged);
    else if (dtype == GH_I32)
        scatter<int32_t>(*this, count, values, unchanged);
    else
        scatter<uint8_t>(*this, count, values, is_nonzero);
}

} // namespace GH_ISA
