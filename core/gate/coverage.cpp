#include "core/gate/coverage.hpp"

#include <fmt/core.h>

#include <bit>

#include "formats/text.hpp"
#include "loader/file_state.hpp"

namespace aicf::core {
namespace {

constexpr int64_t kLargestExactLength = 32;
constexpr uint64_t kAllowedMicroseconds = 1'000'000;
/// However quick they are, a family has no more than 2,000 problems of its own to remember.
constexpr uint64_t kLeastMicroseconds = 500;

/// Kernels branch on whether a length fills whole vectors, and whole tiles.
std::string bucket_of(int64_t length) {
  if (length <= kLargestExactLength) return std::to_string(length);
  const int multiple = length % 128 == 0 ? 128 : length % 8 == 0 ? 8 : 1;
  return fmt::format("{}/{}", std::bit_floor(static_cast<uint64_t>(length)), multiple);
}

}  // namespace

// The class leaves out alignment past 16 bytes, which an allocator gives only by luck.
Verification verification_of(const Problem& problem, uint32_t call_flags, uint64_t build) {
  std::string family = fmt::format("{:x} {} {}", build, call_flags, problem.class_key());
  for (size_t i = 0; i < problem.sizes().size(); ++i) {
    const bool varies = (problem.op().sizes()[i]->flags & AICF_SIZE_BATCH) != 0;
    if (!varies) family += " " + std::to_string(problem.sizes()[i]);
  }
  std::string exact;
  std::string bucket;
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    const auto& spec = problem.operand(slot);
    if (!spec) continue;
    const formats::TensorSpec layout = formats::spec_of(formats::describe(*spec, nullptr, {}));
    exact += base::join(layout.shape, "x") + "@" + base::join(layout.strides, ",") + " ";
    for (const int64_t length : layout.shape) bucket += bucket_of(length) + " ";
    bucket += layout.strides == formats::dense_strides(layout.shape) ? "dense " : "strided ";
  }
  return {loader::hash_bytes(family), loader::hash_bytes(bucket), loader::hash_bytes(exact)};
}

void VerifiedFamily::add(const Verification& verification) {
  if (!problems_.insert(verification.problem).second) return;
  buckets_.insert(verification.bucket);
  microseconds_ += std::max(verification.microseconds, kLeastMicroseconds);
}

bool VerifiedFamily::covers(const Verification& verification) const {
  return problems_.contains(verification.problem) ||
         (microseconds_ >= kAllowedMicroseconds && buckets_.contains(verification.bucket));
}

}  // namespace aicf::core
