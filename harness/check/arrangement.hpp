// How a tensor is laid out, apart from its lengths, so that either can change without the other.
#pragma once

#include <array>
#include <span>

#include "formats/tensor_spec.hpp"

namespace aicf::harness {

/// The same order of dimensions, gaps, directions and offset, with other lengths. Dimensions are
/// matched from the last.
formats::TensorSpec reshaped(formats::TensorSpec spec, std::span<const int64_t> shape);

enum class Twist {
  transposed,     ///< the two innermost dimensions change places in memory
  permuted,       ///< all dimensions are in the opposite order in memory
  padded,         ///< an odd gap after each row
  widely_padded,  ///< a gap after each row and each matrix that keeps them aligned
  spaced,         ///< every second element
  mirrored,       ///< the last dimension runs backwards
  flipped,        ///< the first dimension runs backwards
  repeated_rows,  ///< the first dimension has stride 0
  repeated_columns,
  shifted,        ///< it starts one element in
  shifted_vector  ///< it starts 16 bytes in
};

inline constexpr std::array kTwists{
    Twist::transposed,       Twist::permuted, Twist::padded,        Twist::widely_padded,
    Twist::spaced,           Twist::mirrored, Twist::flipped,       Twist::repeated_rows,
    Twist::repeated_columns, Twist::shifted,  Twist::shifted_vector};

/// Unchanged where the twist does not apply.
formats::TensorSpec twisted(formats::TensorSpec spec, Twist twist);

/// Starting that many bytes after a multiple of 256, if that is a whole number of elements.
formats::TensorSpec shifted(formats::TensorSpec spec, int64_t bytes);

/// Shifted so that it can end exactly where a page does.
formats::TensorSpec ending_on_page(formats::TensorSpec spec);

/// With length 1 in `dim`, or, for a `dim` equal to the rank, without its first dimension.
formats::TensorSpec narrowed(formats::TensorSpec spec, size_t dim);

/// Padded so that every row starts a multiple of 16 bytes after the first, as vector loads want.
formats::TensorSpec with_aligned_rows(formats::TensorSpec spec);

/// Row-major, without gaps or an offset.
formats::TensorSpec densified(formats::TensorSpec spec);

}  // namespace aicf::harness
