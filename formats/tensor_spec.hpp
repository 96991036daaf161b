// One operand written down, and the input syntax that spells it:
//
//   [NAME=]DTYPE:SHAPE[@STRIDES][+OFFSET][%FORMAT][.T]    bf16:16x4096   f32:4x6@8,-1+3 f32:scalar
//   [NAME=][DTYPE:]FILE.npy[.T]                           a.npy   bias=bf16:weights.npy
//   [NAME=][DTYPE:]FILE.safetensors[:TENSOR][.T]          model.safetensors:lm_head.weight.T
//   [NAME=]DTYPE:SHAPE...~VALUES                          k_lengths=i32:64~100..4000  i32:3~5,0,9
//   [NAME=]@INPUT                                         out=@a, the very same view as input a
//
// A shape may also be written 16X4096 or 16,4096, or as messages show it: bf16[16,4096].
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::formats {

/// The highest rank that text and files may give. It is NumPy's limit too.
constexpr size_t kMaxRank = 64;

struct TensorSpec {
  std::string name{};  // the op's name for the operand; empty if it is given by position
  AicfDtype dtype = AICF_DTYPE_NONE;
  std::vector<int64_t> shape{};
  std::vector<int64_t> strides{};  // in elements, one for each dimension
  int64_t offset = 0;              // elements from a 256-byte boundary to element (0, 0, ...)
  uint32_t format = AICF_FORMAT_STRIDED;

  /// What an index operand holds, if that is stated: one value for all elements, one for each, or
  /// the two ends of an even spread.
  std::vector<int64_t> values{};
  bool values_are_range = false;

  /// The file that holds the data. `bind` fills in the dtype, shape and strides from it.
  std::string path{};
  std::string name_in_file{};   // of a tensor in a .safetensors file
  bool transpose_file = false;  // `bind` swaps the file's last two dimensions
  /// The input of which this is the very same view. `bind` copies that one's layout here.
  std::string same_as{};

  bool operator==(const TensorSpec&) const = default;
};

/// Throws INVALID_ARGUMENT for bad syntax, and for a shape or strides whose size overflows.
TensorSpec parse_tensor(std::string_view text);

/// Whether text has the look of an operand, as an attribute's value never does.
bool looks_like_tensor(std::string_view text);

/// The shortest text that `parse_tensor` reads back as `spec`.
std::string to_string(const TensorSpec& spec);

/// What follows the shape: "@1,64+2%1". Empty for a dense tensor without an offset or a format.
std::string layout_suffix(const TensorSpec& spec);

/// Row-major strides. A dimension of length 0 counts as 1.
std::vector<int64_t> dense_strides(std::span<const int64_t> shape);

TensorSpec dense_spec(AicfDtype dtype, std::span<const int64_t> shape);

/// Swaps the last two dimensions, as .T does.
void transpose(TensorSpec& spec);

/// A dense tensor whose integers are the raw bits of `dtype`, as in bf16:weights.npy. A u8 holds
/// two values of a 4-bit dtype, the first in its low bits. None, or its own dtype, changes nothing.
TensorSpec reinterpreted(TensorSpec spec, AicfDtype dtype);

/// The layout of a live tensor. The offset is the smallest that gives its `alignment`, and strides
/// that mean nothing are the dense ones, so that equal problems print alike.
TensorSpec spec_of(const TensorDesc& tensor);

/// A buffer that holds every element of a tensor, given that it starts on a 256-byte boundary.
struct Storage {
  uint64_t bytes = 0;
  uint64_t origin = 0;  // bytes from its start to element (0, 0, ...)
};

/// Throws INVALID_ARGUMENT if the number of elements or of bytes overflows 63 bits.
Storage storage_of(const TensorSpec& spec);

/// A descriptor that points into `spec`, with element (0, 0, ...) at `data`. Its `contiguous` and
/// `alignment` follow from the spec, so `data` may be null where only the problem matters.
TensorDesc describe(const TensorSpec& spec, void* data, AicfDevice device);

}  // namespace aicf::formats
