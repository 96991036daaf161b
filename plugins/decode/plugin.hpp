// The ops of a decode step. Each NAME_op.cpp has a contract, its reference and the CPU's variant.
#pragma once

#include <aicf/sdk.hpp>
#include <aicf/sdk/decode_choice.hpp>

namespace aicf::decode {

using namespace sdk::decode;
using sdk::Call;
using sdk::Matrix;

constexpr uint32_t kFlags =
    AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT | sdk::kNoDeviceState;

template <class T>
AICF_HOST_DEVICE T& element(const Matrix& matrix, int64_t column, int64_t row = 0) {
  return row_of<T>(matrix, row)[column * matrix.column_stride];
}

AICF_HOST_DEVICE bool is_given(const Matrix& matrix) { return matrix.dtype != AICF_DTYPE_NONE; }

void add_norm(sdk::Plugin& plugin);
void add_store_qkv(sdk::Plugin& plugin);
void add_fused_ops(sdk::Plugin& plugin);
void add_route(sdk::Plugin& plugin);
void add_next_token(sdk::Plugin& plugin);
void add_advance(sdk::Plugin& plugin);
void add_layer_kernels(sdk::Plugin& plugin);
void add_next_token_kernels(sdk::Plugin& plugin);

}  // namespace aicf::decode
