// What a problem's buffers hold before a launch, in host memory.
#pragma once

#include <aicf/base/error.hpp>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "harness/data/buffers.hpp"
#include "harness/data/noise.hpp"

namespace aicf::harness {

/// Repeated, this byte is NaN in every float dtype, with a payload that no arithmetic makes.
constexpr std::byte kPoison{0xFF};

/// Uninitialised host memory, aligned to AICF_MAX_ALIGNMENT.
class HostBytes {
 public:
  HostBytes() = default;
  /// Throws INVALID_ARGUMENT if it would not fit in this machine's memory.
  explicit HostBytes(size_t size);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::span<std::byte> span() const { return {data(), size_}; }

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };
  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

/// Throws INVALID_ARGUMENT if that many bytes exceed the memory that this machine has free.
void require_host_memory(double bytes);

/// Thrown when an op's `fill` has no valid inputs for a problem, or its reference declines that.
struct NoTestData : base::Error {
  using base::Error::Error;
};

struct DataOptions {
  uint64_t seed = 0;
  DataKind kind = DataKind::noise;
  /// Also poisons the gaps that strides skip, and the elements that indices leave out, so that a
  /// kernel which reads them is caught.
  bool poison_gaps = false;
  bool typical_indices = false;  ///< for timing, and not for finding bugs
  /// This input's indices are made wrong, after which the reference cannot be asked.
  std::optional<uint32_t> spoilt_input{};
  /// By input slot: tensors in host memory whose values replace the noise. Null or left out: none.
  std::span<const TensorDesc* const> given{};
};

/// An image of each buffer that holds an input. Its guards are poison.
class HostData {
 public:
  struct Image {
    HostBytes bytes;    ///< empty for a buffer that is only written
    size_t period = 0;  ///< from placement.begin to placement.end, the bytes repeat this often
  };

  HostData(const Buffers& layout, const DataOptions& options);

  [[nodiscard]] const Buffers& layout() const { return *layout_; }
  [[nodiscard]] const Image& image(size_t buffer) const { return images_[buffer]; }
  /// The call for the op's `reference`.
  [[nodiscard]] Binding binding() const;

 private:
  /// What a pre-packed input is made from, and what the op's functions see in its place.
  struct Unpacked {
    std::vector<int64_t> strides;
    Buffer buffer;
    HostBytes bytes{};
  };

  void make_image(size_t buffer, const DataOptions& options);
  void fill_by_op(size_t buffer, const DataOptions& options);
  void poison_unread();

  const Buffers* layout_;
  std::vector<Image> images_;
  std::map<size_t, Unpacked> unpacked_;  // by buffer
};

}  // namespace aicf::harness
