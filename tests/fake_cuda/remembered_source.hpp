// How an image from the NVRTC wrapper carries its source to the fake driver, through caches and files too.
//
// The record is a line of hexadecimal text after the marker: a comment at the end of PTX, or a trailer after
// a cubin, whose offset lies in the padding of the ELF identification. It holds the folders to include from,
// each ended by a NUL, then one more NUL, then C++ that registers the kernels that were asked for by name.
#pragma once
#include <cstddef>

namespace fake {

constexpr char source_marker[] = "\n// source for the fake driver: ";
constexpr size_t source_offset_position = 12;

} // namespace fake
