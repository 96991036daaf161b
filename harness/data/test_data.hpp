// Seeded operands for a problem on its device, and the verdict on what a variant made of them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "harness/data/expected.hpp"
#include "harness/data/memory.hpp"
#include "harness/data/validator.hpp"

namespace aicf::harness {

/// The operands have the problem's exact strides, alignment and aliasing. Large ones are made and
/// examined on the device, so that little more than samples cross the bus. A GPU must be current
/// for every function, the destructor included.
class TestData {
 public:
  struct Options {
    uint64_t seed = 0;
    /// Sets of operands with equal values, for rotating through more memory than a cache holds.
    size_t copies = 1;
    /// By input slot: tensors in host memory whose values replace the noise. Null or left out:
    /// none.
    std::span<const TensorDesc* const> given{};
    bool typical_indices = false;    ///< for timing, and not for finding bugs
    double reference_work = 0x1p25;  ///< multiply-adds for each result
    size_t guard = 0;                ///< bytes of poison on each side of every operand
  };

  /// The op and all that `problem` points at must outlive this. Its tensors need no data. `flops`
  /// decides how many elements are sampled. Everything is ready when this returns, with the outputs
  /// poisoned. Throws INVALID_ARGUMENT at once if the operands are too large for memory.
  TestData(const core::Op& op, const AicfCall& problem, double flops, const Options& options);
  TestData(const TestData&) = delete;
  TestData& operator=(const TestData&) = delete;

  [[nodiscard]] size_t copies() const { return bindings_.size(); }
  /// One copy's tensors, with data: call(), inputs() and outputs().
  [[nodiscard]] const Binding& operands(size_t copy = 0) const { return bindings_[copy]; }

  /// Enqueues what must come before a launch that is to be verified: poison for the outputs, and
  /// the first values of whatever a launch both reads and writes.
  void reset(size_t copy, Stream stream);
  /// Enqueues the first contents of every buffer of every copy, as after a variant that was wrong.
  void restore(Stream stream);

  /// Waits for the stream and judges one launch since `reset`. Every element must have been
  /// written, and those sampled (all, in a small problem) must match the reference, which is asked
  /// only once for each precision. Throws NOT_IMPLEMENTED if the op has no reference.
  std::optional<Mismatch> verify(size_t copy, AicfPrecision precision, Stream stream);

  /// Waits for the stream, and names an operand whose guards have been written since `restore`.
  std::optional<std::string> find_stray_write(size_t copy, Stream stream);

  /// An output or in-out operand in host memory, with its own strides.
  struct HostTensor {
    const char* name;
    TensorDesc tensor;
    HostBytes bytes;
  };
  /// Waits for the stream, and returns all that a launch writes, in the op's order.
  std::vector<HostTensor> download(size_t copy, Stream stream);

 private:
  [[nodiscard]] std::byte* base(size_t copy, size_t buffer) const;
  [[nodiscard]] Memory& memory_of(size_t buffer) const;
  void initialise(size_t copy, size_t buffer, Stream stream);
  const std::vector<Expected>& expected(AicfPrecision precision);
  std::optional<Mismatch> find_unwritten(size_t copy, size_t buffer, AicfPrecision precision,
                                         Stream stream);

  Buffers layout_;
  double flops_;
  double reference_work_;
  uint64_t seed_;
  std::optional<Validator> validator_;
  std::unique_ptr<Memory> device_memory_;
  std::unique_ptr<Memory> host_memory_;
  std::vector<Allocation> allocations_;  // by buffer; each holds all its copies
  HostData host_data_;
  std::vector<Binding> bindings_;
  std::map<AicfPrecision, std::vector<Expected>> expected_;
};

}  // namespace aicf::harness
