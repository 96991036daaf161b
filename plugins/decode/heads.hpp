// What aicf.store_qkv and aicf.norm_qkv share as ops. `View` is StoreQkv or NormQkv.
#pragma once

#include "host.hpp"

namespace aicf::decode {

/// Values from `first` up to but not including `end`. For finding bugs, a few lie just outside.
inline void fill_indices(const Call& call, uint32_t input, uint64_t seed, int64_t first,
                         int64_t end) {
  const TensorDesc& indices = call.input(input);
  sdk::Random random(seed);
  for (int64_t i = 0; i < sdk::element_count(indices); ++i) {
    const bool is_outside =
        end <= first || (i > 0 && !sdk::wants_typical_data(call) && random.one_in(8));
    const int64_t outside = random.one_in(2) ? first - 1 : end;
    sdk::store(indices, i,
               static_cast<double>(is_outside ? outside : random.between(first, end - 1)));
  }
}

template <class View>
void fill_positions_or_lengths(const Call& call, uint32_t input, uint64_t seed) {
  if (input == View::kLengths) {
    return fill_indices(call, input, seed, 1, call.input(View::kKCache).shape[2] + 1);
  }
  fill_indices(call, input, seed, 0, call.input(View::kCos).shape[0]);
}

inline double bytes_of(const TensorDesc& tensor) {
  return static_cast<double>(sdk::element_count(tensor)) * sdk::dtype_bits(tensor.dtype) / 8;
}

/// A call touches one slot of each cache, and one row of each table for each token.
template <class View>
void count_touched_bytes(const Call& call, sdk::Inference& result) {
  double bytes = bytes_of(call.output());
  for (uint32_t input = 0; input < call.raw().num_inputs; ++input) {
    const TensorDesc* tensor = call.optional_input(input);
    if (tensor == nullptr || sdk::element_count(*tensor) == 0) continue;
    double share = 1;
    if (input == View::kKCache || input == View::kVCache) {
      share /= static_cast<double>(tensor->shape[2]);
    } else if (input == View::kCos || input == View::kSin) {
      share = static_cast<double>(call.output().shape[0]) / static_cast<double>(tensor->shape[0]);
    }
    bytes += std::min(share, 1.0) * bytes_of(*tensor);
  }
  result.set_bytes(bytes, {});
}

}  // namespace aicf::decode
