// An attention call in cuDNN's terms.
#pragma once

#include <aicf/sdk/call.hpp>
#include <array>
#include <optional>
#include <string>

namespace aicf::cudnn {

constexpr int64_t kWidestHead = 256;

/// [batch, heads, tokens, elements]
struct Layout {
  Layout() = default;
  explicit Layout(const TensorDesc& tensor);

  AicfDtype dtype = AICF_DTYPE_NONE;
  std::array<int64_t, 4> shape{};
  std::array<int64_t, 4> stride{};
};

/// Which query lines up with which key, if later keys are hidden: the first ones or the last.
enum class Diagonal { none, top_left, bottom_right };

struct Problem {
  explicit Problem(const sdk::Call& call);

  Layout q, k, v, out;
  std::optional<Layout> bias;
  bool has_lengths = false;
  int64_t table_columns = 0;  // 0 unless the keys are in pages
  Diagonal diagonal = Diagonal::none;
  int64_t window = 0;        // 0 if it hides nothing
  int64_t skipped_keys = 0;  // those before every window, which k and v leave out
  int64_t keys = 0;
};

/// Why cuDNN cannot run the call, or would get it wrong. Otherwise "".
std::string obstacle(const sdk::Call& call);

}  // namespace aicf::cudnn
