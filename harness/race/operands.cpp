#include "harness/race/operands.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <string_view>

#include "core/model/inference.hpp"
#include "core/model/overlap.hpp"
#include "formats/tensor_file.hpp"

namespace aicf::harness {
namespace {

// Each copy is a launch to capture, for every competitor.
constexpr double kCheapCopies = 64;
constexpr double kMostCopies = 512;
constexpr size_t kGuardBytes = 4096;

/// An operand of a file, in host memory.
struct LoadedFile {
  explicit LoadedFile(const formats::TensorSpec& spec) : bytes(formats::storage_of(spec).bytes) {
    formats::read_file_data(spec, bytes.span());
    tensor = formats::describe(spec, bytes.data() + formats::storage_of(spec).origin,
                               {AICF_DEVICE_CPU, 0});
  }

  HostBytes bytes;
  TensorDesc tensor{};
};

double stored_bytes(std::span<const std::optional<formats::TensorSpec>> specs) {
  double bytes = 0;
  for (const auto& spec : specs) {
    if (spec && spec->same_as.empty())
      bytes += static_cast<double>(formats::storage_of(*spec).bytes);
  }
  return bytes;
}

}  // namespace

Operands::Operands(const core::Problem& problem, uint64_t seed, size_t copies)
    : problem_(&problem), frame_(problem) {
  std::deque<LoadedFile> files;
  std::vector<const TensorDesc*> given;
  for (const auto& spec : problem.inputs()) {
    const bool from_file = spec && !spec->path.empty();
    const auto stated = problem.stated_inputs();
    given.push_back(from_file        ? &files.emplace_back(*spec).tensor
                    : stated.empty() ? nullptr
                                     : stated[given.size()]);
  }
  data_ = std::make_unique<TestData>(problem.op(), frame_.call(), problem.flops(),
                                     TestData::Options{.seed = seed,
                                                       .copies = copies,
                                                       .given = given,
                                                       .typical_indices = true,
                                                       .guard = kGuardBytes});
}

size_t Operands::copies_past_cache(const core::Problem& problem) {
  const auto cache = static_cast<double>(problem.device().info().l2_size);
  const double inputs = std::max(1.0, stored_bytes(problem.inputs()));
  // Twice the cache defeats its usual policy. Loads marked evict-first leave older lines in it,
  // though, so where that is cheap the rotation goes on to eight times the cache.
  const double copies = std::min(std::max(2 * cache / inputs, kCheapCopies),
                                 8 * cache / (inputs + stored_bytes(problem.outputs())));
  return static_cast<size_t>(std::clamp(std::ceil(copies), 1.0, kMostCopies));
}

AicfCall Operands::call(size_t copy) const {
  AicfCall call = frame_.call();
  call.inputs = data_->operands(copy).inputs().data();
  call.outputs = data_->operands(copy).outputs().data();
  return call;
}

AicfRequest Operands::request() const {
  AicfRequest request = frame_.request();
  request.inputs = data_->operands().inputs().data();
  request.outputs = data_->operands().outputs().data();
  return request;
}

bool Operands::is_written(size_t input) const {
  return problem_->op().inputs()[input]->role == AICF_ROLE_IN_OUT ||
         (problem_->aliased_inputs() >> input & 1) != 0;
}

bool Operands::updates_in_place() const {
  for (size_t input = 0; input < problem_->inputs().size(); ++input) {
    if (problem_->inputs()[input] && is_written(input)) return true;
  }
  return false;
}

std::vector<size_t> Operands::input_hashes(size_t copy, Stream stream) const {
  std::vector<size_t> hashes;
  for (size_t input = 0; input < problem_->inputs().size(); ++input) {
    const TensorDesc* tensor = data_->operands(copy).inputs()[input];
    if (tensor == nullptr || tensor->data == nullptr || is_written(input)) continue;
    const Placement placement = Placement::of(
        core::ByteView(*tensor, core::packed_size(problem_->op(), input, *tensor)).get(), 0);
    const HostBytes bytes(placement.end - placement.begin);
    const auto* lowest =
        static_cast<std::byte*>(tensor->data) - (placement.origin - placement.begin);
    Memory::of(tensor->device)->download(bytes.span(), lowest, stream);
    hashes.push_back(
        std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
  return hashes;
}

bool Operands::repair(size_t copy, Stream stream) {
  const std::vector<size_t> before = input_hashes(copy, stream);
  data_->restore(stream);
  return input_hashes(copy, stream) != before;
}

}  // namespace aicf::harness
