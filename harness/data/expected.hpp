// What the op's reference says of a result, and the rule by which an element matches it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/data/host_data.hpp"

namespace aicf::harness {

/// Whether `got`, an element of `dtype`, is what some number within `bound` of `exact` rounds to.
/// NaN matches only NaN. An infinite bound says that the op leaves the value open.
bool matches(AicfDtype dtype, double got, double exact, double bound);

/// For an op that gives no bound: 16 roundings, on terms about as large as the result or the noise.
double default_bound(AicfDtype dtype, double exact, AicfPrecision precision);

/// The bytes that are gathered for an element. One of 4 bits comes with its neighbour.
constexpr size_t gathered_size(AicfDtype dtype) { return std::max(base::dtype_size(dtype), 1); }

/// The first wrong element of a result.
struct Mismatch {
  std::string operand;
  std::vector<int64_t> coordinates;
  double got = 0;
  double expected = 0;
  double bound = 0;
  bool unwritten = false;  ///< it still holds the poison
  size_t wrong = 0;        ///< of the `compared` elements
  size_t compared = 0;
  std::string objection{};  ///< of the op's validator, in place of all that

  /// "out[3, 5] is 0, expected 1.25 (within 3e-07); 12 of 64 compared elements are wrong"
  [[nodiscard]] std::string describe() const;
};

/// The reference's answers at some positions of one buffer.
class Expected {
 public:
  /// `positions` are row-major and ascending. Throws if the op has no reference, or that fails.
  Expected(const HostData& data, size_t buffer, std::vector<int64_t> positions,
           AicfPrecision precision, size_t threads = 1);

  [[nodiscard]] size_t buffer() const { return buffer_; }
  [[nodiscard]] std::span<const int64_t> positions() const { return positions_; }
  /// For each position, the byte offset of its element in the buffer.
  [[nodiscard]] std::vector<uint64_t> offsets() const;

  /// `elements` holds what was found at the positions, one after another. These are the indices of
  /// those that are wrong.
  [[nodiscard]] std::vector<size_t> wrong_in(std::span<const std::byte> elements) const;
  [[nodiscard]] std::optional<Mismatch> compare(std::span<const std::byte> elements,
                                                std::byte poison = kPoison) const;

  /// The size of the wrong elements' errors, as a share of that of their exact values.
  [[nodiscard]] double relative_error(std::span<const std::byte> elements) const;

  /// Those elements, from a copy of the whole buffer in host memory.
  [[nodiscard]] std::vector<std::byte> gather(const std::byte* base) const;

 private:
  [[nodiscard]] double value_in(std::span<const std::byte> elements, size_t index) const;
  void ask_reference(const HostData& data, size_t first, size_t count, AicfPrecision precision,
                     size_t threads);

  const Buffers* layout_;
  size_t buffer_;
  std::vector<int64_t> positions_;
  std::vector<double> values_;
  std::vector<double> bounds_;
};

/// How many elements of a result the reference can give for about `work` multiply-adds, if the
/// whole problem takes `flops`.
int64_t affordable_elements(const Buffer& result, double flops, double work);

}  // namespace aicf::harness
