// The input syntax, which tensor_spec.hpp describes.
#include <aicf/sdk/dtype.hpp>
#include <algorithm>
#include <optional>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/tensor_spec.hpp"
#include "formats/text.hpp"

namespace aicf::formats {
namespace {

constexpr std::string_view kTransposed = ".T";
constexpr std::string_view kRankZero = "scalar";

/// What stands before the first `separator`; empty if there is none.
std::string_view prefix_before(std::string_view text, char separator) {
  const size_t end = text.find(separator);
  return end == std::string_view::npos ? "" : text.substr(0, end);
}

/// Removes `marker` and all that follows it, and returns the latter.
std::optional<std::string_view> take_suffix(std::string_view& text, char marker) {
  const size_t start = text.find(marker);
  if (start == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = text.substr(start + 1);
  text = text.substr(0, start);
  return suffix;
}

bool take_transposed(std::string_view& text) {
  const bool transposed = text.ends_with(kTransposed);
  if (transposed) text.remove_suffix(kTransposed.size());
  return transposed;
}

bool is_npy(std::string_view text) { return text.ends_with(".npy") || text.ends_with(".NPY"); }

TensorSpec parse_file(std::string_view text) {
  TensorSpec spec{.dtype = sdk::dtype_from_name(prefix_before(text, ':'))};
  spec.path = spec.dtype == AICF_DTYPE_NONE ? text : text.substr(text.find(':') + 1);
  return spec;
}

uint32_t parse_format(std::string_view text) {
  const int64_t format = parse_integer(text);
  if (format < 0 || format > UINT32_MAX) reject("the format {} is out of range", format);
  return static_cast<uint32_t>(format);
}

TensorSpec parse_layout(std::string_view text) {
  std::optional<std::string_view> layout = take_suffix(text, ':');
  if (!layout) reject("expected DTYPE:SHAPE, such as bf16:16x4096, or a .npy file");
  TensorSpec spec{.dtype = parse_dtype(text)};
  if (const auto format = take_suffix(*layout, '%')) spec.format = parse_format(*format);
  if (const auto offset = take_suffix(*layout, '+')) spec.offset = parse_integer(*offset);
  const auto strides = take_suffix(*layout, '@');

  if (*layout != kRankZero) {
    spec.shape = within("expected a shape such as 16x4096, or 'scalar'",
                        [&] { return parse_integers(*layout, 'x'); });
  }
  if (spec.shape.size() > kMaxRank) {
    reject("its rank is {}, and the limit is {}", spec.shape.size(), kMaxRank);
  }
  spec.strides = strides ? parse_integers(*strides, ',') : dense_strides(spec.shape);
  if (spec.strides.size() != spec.shape.size()) {
    reject("it has {} dimensions but {} strides", spec.shape.size(), spec.strides.size());
  }
  storage_of(spec);
  return spec;
}

TensorSpec parse_unnamed(std::string_view text) {
  if (text.starts_with('@') && is_identifier(text.substr(1))) {
    return {.same_as = std::string(text.substr(1))};
  }
  const bool transposed = take_transposed(text);
  if (is_npy(text)) {
    TensorSpec spec = parse_file(text);
    spec.transpose_file = transposed;
    return spec;
  }
  TensorSpec spec = parse_layout(text);
  if (transposed) transpose(spec);
  return spec;
}

std::string file_text(const TensorSpec& spec) {
  std::string text = spec.path + std::string(spec.transpose_file ? kTransposed : "");
  if (spec.dtype != AICF_DTYPE_NONE) return fmt::format("{}:{}", sdk::dtype_name(spec.dtype), text);
  const bool misleads = (spec.name.empty() && is_identifier(prefix_before(text, '='))) ||
                        sdk::dtype_from_name(prefix_before(text, ':')) != AICF_DTYPE_NONE;
  return misleads ? "./" + text : text;
}

bool is_dense(const TensorSpec& spec) { return spec.strides == dense_strides(spec.shape); }

std::string layout_text(const TensorSpec& spec) {
  if (!is_dense(spec) && spec.shape.size() >= 2) {
    TensorSpec transposed = spec;
    transpose(transposed);
    if (is_dense(transposed)) return layout_text(transposed).append(kTransposed);
  }
  std::string text = fmt::format("{}:{}", sdk::dtype_name(spec.dtype),
                                 spec.shape.empty() ? kRankZero : join(spec.shape, "x"));
  if (!is_dense(spec)) text += "@" + join(spec.strides, ",");
  if (spec.offset != 0) text += fmt::format("+{}", spec.offset);
  if (spec.format != AICF_FORMAT_STRIDED) text += fmt::format("%{}", spec.format);
  return text;
}

}  // namespace

TensorSpec parse_tensor(std::string_view text) {
  text = trim(text);
  const std::string_view name = prefix_before(text, '=');
  const bool named = is_identifier(name);
  TensorSpec spec = within("operand " + quote(text), [&] {
    return parse_unnamed(named ? text.substr(name.size() + 1) : text);
  });
  if (named) spec.name = name;
  return spec;
}

bool looks_like_tensor(std::string_view text) {
  take_transposed(text);
  return text.starts_with('@') || text.find(':') != std::string_view::npos || is_npy(text);
}

std::string to_string(const TensorSpec& spec) {
  const std::string name = spec.name.empty() ? "" : spec.name + "=";
  if (!spec.same_as.empty()) return name + "@" + spec.same_as;
  return name + (spec.path.empty() ? layout_text(spec) : file_text(spec));
}

}  // namespace aicf::formats
