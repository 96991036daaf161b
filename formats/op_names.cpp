#include "formats/op_names.hpp"

#include <aicf/base/dtype_spelling.hpp>

namespace aicf::formats {

std::string_view op_known_as(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
      {"gemm", "matmul linear mm bmm addmm baddbmm dot mv gemv sgemm hgemm dgemm _scaled_mm"},
      {"gemm_grouped", "grouped_mm _grouped_mm grouped_gemm"},
      {"attention", "scaled_dot_product_attention sdpa flash_attention flash_attn attn mha"},
      {"cast", "to astype convert copy clone contiguous"},
      {"reduce", "sum mean max min amax amin"},
      {"mul", "multiply"},
      {"sub", "subtract"},
      {"silu", "swish"},
      {"aicf.experts", "moe fused_moe"},
      {"aicf.rope", "rotary apply_rotary_pos_emb"}};
  const std::string word = base::lower_case(name.substr(name.rfind('.') + 1));
  for (const auto& [op, others] : kOtherNames) {
    if (std::ranges::count(base::split(others, ' '), word) != 0) return op;
  }
  return {};
}

std::string op_suggestion(std::string_view name, std::span<const std::string> ops) {
  const std::string_view meant = op_known_as(name);
  return base::suggestion(std::ranges::count(ops, meant) != 0 ? meant : name, ops);
}

}  // namespace aicf::formats
