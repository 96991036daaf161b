// example.kv_cache_update: writes the keys or values of new tokens into their sequences' cache.
//
//   cache[slots[i], position, :] = values[i, :]
//
// The slots all differ. A token whose slot is out of range is skipped, and when the position is out
// of range, nothing is written.
#pragma once

#include <aicf/sdk.hpp>

namespace kv_cache {

constexpr const char* kOp = "example.kv_cache_update";

enum Input : uint32_t { kCache, kValues, kSlots };

struct Attr {
  uint32_t struct_size = sizeof(Attr);
  int64_t position = 0;
};

void add_cuda_variant(aicf::sdk::Plugin& plugin);

}  // namespace kv_cache
