// The op bandwidth.sweep: read every byte of `x`, and write `write_bytes` bytes. The output is x,
// cut short or padded with zeros. Bytes that are cut off must be read all the same.
#pragma once

#include <aicf/sdk.hpp>

namespace aicf::bandwidth {

constexpr const char* kSweep = "bandwidth.sweep";

struct SweepAttr {
  uint32_t struct_size;
  int64_t write_bytes;
};

struct Sweep {
  const uint8_t* input;
  uint8_t* output;
  int64_t read_bytes;
  int64_t write_bytes;

  static Sweep of(const sdk::Call& call) {
    return {static_cast<const uint8_t*>(call.input(0).data),
            static_cast<uint8_t*>(call.output().data), sdk::element_count(call.input(0)),
            sdk::element_count(call.output())};
  }

  [[nodiscard]] int64_t longer() const { return std::max(read_bytes, write_bytes); }
  [[nodiscard]] int64_t shorter() const { return std::min(read_bytes, write_bytes); }
};

inline sdk::Support support_if_contiguous(const sdk::Call& call, AicfPriority priority) {
  if (call.input(0).contiguous != 0 && call.output().contiguous != 0) return priority;
  return sdk::unsupported("needs contiguous tensors");
}

inline sdk::VariantInfo info_of(std::string name, AicfDeviceKind device) {
  return {.name = std::move(name),
          .op = kSweep,
          .device = device,
          .flags = AICF_VARIANT_DETERMINISTIC | sdk::kNoDeviceState,
          .understands = "write_bytes"};
}

void add_cpu_variants(sdk::Plugin& plugin);
void add_gpu_variants(sdk::Plugin& plugin);

}  // namespace aicf::bandwidth
