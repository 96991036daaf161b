// The bookkeeping of aicf.advance, for the CPU and the GPU alike.
#pragma once

#include "plugin.hpp"

namespace aicf::decode {

/// A row as the call finds it. None of its loads depends on another.
struct RowState {
  int64_t token;
  uint32_t position, length;  // unsigned, so that the largest wraps

  AICF_HOST_DEVICE RowState(const Advance& view, int64_t row)
      : token(element<int64_t>(view.token, row)),
        position(element<uint32_t>(view.positions, row)),
        length(element<uint32_t>(view.lengths, row)) {
    if (is_given(view.finished) && element<uint8_t>(view.finished, row) != 0) token = view.pad;
  }

  [[nodiscard]] AICF_HOST_DEVICE int64_t table_row(const Advance& view) const {
    return sdk::Range{0, view.table.rows - 1}.clamp(token);
  }

  AICF_HOST_DEVICE void advance(const Advance& view, int64_t row) const {
    element<uint32_t>(view.positions, row) = position + 1;
    element<uint32_t>(view.lengths, row) = length + 1;
    if (static_cast<int32_t>(length) >= 0 && length < view.tokens.columns) {
      element<int64_t>(view.tokens, length, row) = token;
    }
    if (is_given(view.seen) && token >= 0 && token < view.seen.columns) {
      element<uint8_t>(view.seen, token, row) = 1;
    }
    if (!is_given(view.ends) || !is_given(view.finished)) return;
    bool has_ended = false;
    for (int64_t i = 0; i < view.ends.columns; ++i)
      has_ended |= element<int64_t>(view.ends, i) == token;
    if (has_ended) element<uint8_t>(view.finished, row) = 1;
  }
};

}  // namespace aicf::decode
