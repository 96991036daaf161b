// The input syntax, which tensor_spec.hpp describes.
#include <aicf/base/dtype_spelling.hpp>
#include <algorithm>
#include <optional>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/tensor_file.hpp"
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

/// The length of the path in FILE or FILE:TENSOR, or 0 if the text is neither.
size_t path_length(std::string_view text) {
  size_t start = 0;
  for (size_t end = text.find(':'); end != std::string_view::npos; end = text.find(':', start)) {
    const TensorFile kind = kind_of_file(text.substr(start, end - start));
    if (kind != TensorFile::kNone && kind != TensorFile::kNpy) return end;
    start = end + 1;
  }
  return kind_of_file(text) != TensorFile::kNone ? text.size() : 0;
}

TensorSpec parse_file(std::string_view text) {
  TensorSpec spec{.transpose_file = take_transposed(text)};
  const size_t length = path_length(text);
  spec.name_in_file = text.substr(std::min(length + 1, text.size()));
  text = text.substr(0, length);
  if (const std::string_view prefix = prefix_before(text, ':'); base::looks_like_dtype(prefix)) {
    spec.dtype = base::parse_dtype(prefix);
  }
  spec.path = spec.dtype == AICF_DTYPE_NONE ? text : text.substr(text.find(':') + 1);
  return spec;
}

bool is_file(std::string_view text) {
  take_transposed(text);
  return path_length(text) != 0;
}

std::string with_x_between_lengths(std::string_view text) {
  constexpr std::string_view kTimes = "×";
  std::string plain;
  while (!text.empty()) {
    const bool is_times = text.starts_with(kTimes);
    plain += is_times || text[0] == '*' || text[0] == 'X' ? 'x' : text[0];
    text.remove_prefix(is_times ? kTimes.size() : 1);
  }
  return plain;
}

/// 16x4096, 16X4096, 16×4096, 16*4096, 16,4096, [16,4096], (16, 4096) or torch.Size([16, 4096]).
std::vector<int64_t> parse_shape(std::string_view text) {
  constexpr std::string_view kTorchSize = "torch.Size(";
  text = base::trim(text);
  if (text.starts_with(kTorchSize) && text.ends_with(')')) {
    text = text.substr(kTorchSize.size(), text.size() - kTorchSize.size() - 1);
  }
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = base::trim(text.substr(1, text.size() - 2));
    if (text.empty()) return {};
    if (text.ends_with(',')) text.remove_suffix(1);
  }
  if (base::lower_case(text) == kRankZero) return {};
  if (const std::string plain = with_x_between_lengths(text);
      plain.find('x') != std::string::npos) {
    return parse_integers(plain, 'x');
  }
  for (const std::string_view length : base::split(text, ',')) {
    if (length.size() == 3 && length[0] == '0' && length.data() != text.data()) {
      reject("a comma parts two lengths; write thousands without one");
    }
  }
  return parse_integers(text, ',');
}

uint32_t parse_format(std::string_view text) {
  const int64_t format = parse_integer(text);
  if (format < 0 || format > UINT32_MAX) reject("the format {} is out of range", format);
  return static_cast<uint32_t>(format);
}

/// Such as lm_head.weight, as no shape does.
bool looks_like_parameter(std::string_view text) {
  const size_t dot = text.rfind('.');
  return dot != std::string_view::npos && base::is_identifier(text.substr(dot + 1));
}

TensorSpec parse_layout(std::string_view text) {
  const size_t dtype_end = text.find_first_of(":[");
  if (dtype_end == std::string_view::npos) {
    reject("expected DTYPE:SHAPE, such as bf16:16x4096, or a .npy or .safetensors file");
  }
  const std::string_view dtype = base::trim(text.substr(0, dtype_end));
  if (!base::looks_like_dtype(dtype) && looks_like_parameter(text.substr(dtype_end + 1))) {
    reject(
        "{} is no .safetensors file; of a sharded model, name the shard that its "
        "model.safetensors.index.json gives for the tensor",
        base::quote(dtype));
  }
  TensorSpec spec{.dtype = base::parse_dtype(dtype)};
  std::string_view layout = text.substr(dtype_end + (text[dtype_end] == ':' ? 1 : 0));
  if (const auto format = take_suffix(layout, '%')) spec.format = parse_format(*format);
  if (const auto offset = take_suffix(layout, '+')) spec.offset = parse_integer(*offset);
  const auto strides = take_suffix(layout, '@');

  spec.shape =
      within("expected a shape such as 16x4096, or 'scalar'", [&] { return parse_shape(layout); });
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

void parse_values(std::string_view text, TensorSpec& spec) {
  const size_t dots = text.find("..");
  spec.values_are_range = dots != std::string_view::npos;
  spec.values = spec.values_are_range ? std::vector{parse_integer(text.substr(0, dots)),
                                                    parse_integer(text.substr(dots + 2))}
                                      : parse_integers(text, ',');
  if (spec.values.empty()) reject("there are none");
}

TensorSpec parse_unnamed(std::string_view text) {
  if (text.starts_with('@') && base::is_identifier(text.substr(1))) {
    return {.same_as = std::string(text.substr(1))};
  }
  if (is_file(text)) return parse_file(text);
  const std::optional<std::string_view> values = take_suffix(text, '~');
  const bool transposed = take_transposed(text);
  TensorSpec spec = parse_layout(text);
  if (transposed) transpose(spec);
  if (values)
    within("expected values such as ~4000, ~5,0,9 or ~100..4000",
           [&] { parse_values(*values, spec); });
  return spec;
}

std::string file_text(const TensorSpec& spec) {
  std::string text = base::cat(spec.path, spec.name_in_file.empty() ? "" : ":", spec.name_in_file,
                               spec.transpose_file ? kTransposed : "");
  if (spec.dtype != AICF_DTYPE_NONE)
    return fmt::format("{}:{}", base::dtype_name(spec.dtype), text);
  const bool misleads = (spec.name.empty() && base::is_identifier(prefix_before(text, '='))) ||
                        base::looks_like_dtype(prefix_before(text, ':'));
  return misleads ? "./" + text : text;
}

bool is_dense(const TensorSpec& spec) { return spec.strides == dense_strides(spec.shape); }

std::string layout_text(const TensorSpec& spec) {
  if (!is_dense(spec) && spec.shape.size() >= 2) {
    TensorSpec transposed = spec;
    transpose(transposed);
    if (is_dense(transposed)) return layout_text(transposed).append(kTransposed);
  }
  return fmt::format("{}:{}{}", base::dtype_name(spec.dtype),
                     spec.shape.empty() ? kRankZero : base::join(spec.shape, "x"),
                     layout_suffix(spec));
}

}  // namespace

std::string layout_suffix(const TensorSpec& spec) {
  std::string text = is_dense(spec) ? "" : "@" + base::join(spec.strides, ",");
  if (spec.offset != 0) text += fmt::format("+{}", spec.offset);
  if (spec.format != AICF_FORMAT_STRIDED) text += fmt::format("%{}", spec.format);
  return text;
}

TensorSpec parse_tensor(std::string_view text) {
  text = base::trim(text);
  const std::string_view name = prefix_before(text, '=');
  const bool named = base::is_identifier(name);
  TensorSpec spec = within("operand " + base::quote(text), [&] {
    return parse_unnamed(named ? text.substr(name.size() + 1) : text);
  });
  if (named) spec.name = name;
  return spec;
}

bool looks_like_tensor(std::string_view text) {
  const bool has_shape = text.find('[') != std::string_view::npos && !text.starts_with('[');
  return text.starts_with('@') || text.find(':') != std::string_view::npos || has_shape ||
         is_file(text);
}

std::string to_string(const TensorSpec& spec) {
  const std::string name = spec.name.empty() ? "" : spec.name + "=";
  if (!spec.same_as.empty()) return name + "@" + spec.same_as;
  if (!spec.path.empty()) return name + file_text(spec);
  const std::string values = base::join(spec.values, spec.values_are_range ? ".." : ",");
  return name + layout_text(spec) + (values.empty() ? "" : "~" + values);
}

}  // namespace aicf::formats
