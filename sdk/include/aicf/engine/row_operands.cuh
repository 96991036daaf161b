// What an op on rows reads and writes.
#pragma once

#include <aicf/engine/row_layout.hpp>
#include <aicf/tile/vector.cuh>

namespace aicf::engine {

/// The op's input number `Input`, from 1, which has an element for each position in a row, as a
/// norm's weight has. It may be optional.
template <int Input>
struct RowParameter {
  static_assert(Input >= 1 && Input <= kMaxRowParameters, "a row parameter is input 1 or 2");
  float if_absent;
};

template <class T>
struct RowOperands {
  const T* input;
  T* output;
  tile::Span<const T> parameters[kMaxRowParameters];  // with null data where absent

  /// One element of a parameter.
  template <int Input>
  AICF_DEVICE float read(RowParameter<Input> parameter, int at) const {
    const auto& span = parameters[Input - 1];
    if (span.data == nullptr) return parameter.if_absent;
    return tile::load_element(span.data + at * span.stride);
  }
};

}  // namespace aicf::engine
