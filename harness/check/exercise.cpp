#include "harness/check/exercise.hpp"

#include <cstring>

#include "harness/check/error_map.hpp"
#include "harness/data/elements.hpp"
#include "harness/data/sampling.hpp"
#include "harness/data/validator.hpp"

namespace aicf::harness {
namespace {

constexpr double kReferenceWork = 0x1p19;  // multiply-adds for each result
constexpr size_t kMostSuspects = 64;
constexpr double kSmallError = 1.0 / 16;

/// However long each takes, there is a sample for every 4096 elements: the smallest common tile.
int64_t sample_count(const Buffer& buffer, double flops, double share) {
  const int64_t for_tiles = 32 + base::element_count(buffer.tensor) / 4096;
  return std::max(affordable_elements(buffer, flops, share * kReferenceWork), 2 * for_tiles);
}

std::string where_outside(const Placement& placement, size_t offset) {
  if (offset < placement.begin) return std::to_string(placement.begin - offset) + " bytes before ";
  if (offset == placement.end) return "just past the end of ";
  if (offset > placement.end) return std::to_string(offset - placement.end) + " bytes after ";
  return "in a gap between the elements of ";
}

}  // namespace

Exercise::Exercise(core::Problem problem, size_t guard, const DataOptions& data,
                   AicfPrecision precision)
    : problem_(std::move(problem)),
      frame_(problem_),
      layout_(problem_.op(), frame_.call(), guard),
      data_(layout_, {.seed = data.seed,
                      .kind = data.kind,
                      .poison_gaps = true,
                      .spoilt_input = data.spoilt_input,
                      .given = data.given}),
      seed_(data.seed),
      precision_(precision) {}

void Exercise::consult_reference(double share) const {
  if (!expected_.empty()) return;
  for (size_t index = 0; index < layout_.buffers().size(); ++index) {
    const Buffer& buffer = layout_.buffers()[index];
    if (!buffer.result) continue;
    // A reference in Python has computed every element anyway.
    const double flops = script_of(problem_.op()) != nullptr ? 0 : problem_.flops();
    const int64_t count = sample_count(buffer, flops, share);
    expected_.emplace_back(
        data_, index, sample_positions(base::shape_of(buffer.tensor), count, seed_), precision_);
  }
}

std::optional<Finding> Exercise::judge_memory(const Snapshot& snapshot) const {
  if (!snapshot.workspace_guards_intact) {
    return Finding{Rule::workspace, "launch wrote outside the workspace that it asked for"};
  }
  for (size_t buffer = 0; buffer < layout_.buffers().size(); ++buffer) {
    if (auto finding = judge_memory(buffer, snapshot)) return finding;
  }
  return std::nullopt;
}

std::optional<Finding> Exercise::judge(const Snapshot& snapshot) const {
  if (auto finding = judge_memory(snapshot)) return finding;
  consult_reference();
  for (const Expected& expected : expected_) {
    if (auto finding = judge_values(expected, snapshot)) return finding;

    // What the samples missed still shows if it was left unwritten, or made from poison.
    const Buffer& buffer = layout_.buffers()[expected.buffer()];
    if (std::ssize(expected.positions()) == base::element_count(buffer.tensor)) continue;
    const Expected suspects(data_, expected.buffer(),
                            suspect_positions(buffer, snapshot.buffers[expected.buffer()].data(),
                                              data_.image(expected.buffer()).bytes.data(),
                                              snapshot.output_fill, kMostSuspects),
                            precision_);
    if (auto finding = judge_values(suspects, snapshot)) return finding;
  }
  return ask_validator(snapshot);
}

std::optional<Finding> Exercise::ask_validator(const Snapshot& snapshot) const {
  const std::optional<Validator> validator = Validator::of(problem_.op());
  if (!validator) return std::nullopt;
  const std::span<const Buffer> buffers = layout_.buffers();
  std::vector<TensorDesc> results;
  for (uint32_t operand = 0; operand < layout_.op().num_operands; ++operand) {
    const auto buffer = std::ranges::find(buffers, std::optional(operand), &Buffer::result);
    if (buffer == buffers.end()) continue;
    results.push_back(tensor_at(*buffer, snapshot.buffers[buffer - buffers.begin()].data()));
  }
  const std::optional<std::string> objection = validator->objection(data_, results);
  return objection ? std::optional(Finding{Rule::values, *objection}) : std::nullopt;
}

std::optional<Finding> Exercise::judge_memory(size_t index, const Snapshot& snapshot) const {
  const Buffer& buffer = layout_.buffers()[index];
  const std::span<const std::byte> found = snapshot.buffers[index].span();
  const std::string name =
      buffer.result ? layout_.op().operands[*buffer.result]->name : buffer.operand->name;
  const std::optional<size_t> offset =
      buffer.result
          ? first_stray_write(buffer, found, buffer.input ? kPoison : snapshot.output_fill)
          : first_difference(found, data_.image(index).bytes.span());
  if (!offset) return std::nullopt;
  if (!buffer.result && *offset >= buffer.placement.begin && *offset < buffer.placement.end) {
    return Finding{Rule::inputs, "launch changed its input " + name};
  }
  return Finding{Rule::bounds, "launch wrote " + where_outside(buffer.placement, *offset) + name};
}

std::optional<Finding> Exercise::judge_values(const Expected& expected,
                                              const Snapshot& snapshot) const {
  const std::vector<std::byte> elements =
      expected.gather(snapshot.buffers[expected.buffer()].data());
  const std::optional<Mismatch> mismatch = expected.compare(elements, snapshot.output_fill);
  if (!mismatch) return std::nullopt;
  std::vector<int64_t> wrong;
  for (const size_t index : expected.wrong_in(elements)) {
    wrong.push_back(expected.positions()[index]);
  }
  return Finding{.rule = mismatch->unwritten ? Rule::unwritten : Rule::values,
                 .message = mismatch->unwritten
                                ? "launch left elements of " + mismatch->operand + " unwritten"
                                : mismatch->operand + " differs from the reference",
                 .mismatch = mismatch,
                 .map = error_map(mismatch->operand,
                                  base::shape_of(layout_.buffers()[expected.buffer()].tensor),
                                  expected.positions(), wrong)};
}

// A long sum in bf16 may be wrong by any amount, so its bound alone would excuse anything.
bool Exercise::is_merely_imprecise(const Snapshot& snapshot) const {
  return std::ranges::all_of(expected_, [&](const Expected& strict) {
    const Expected lax(data_, strict.buffer(),
                       {strict.positions().begin(), strict.positions().end()}, AICF_PRECISION_BF16);
    const std::vector<std::byte> elements = lax.gather(snapshot.buffers[lax.buffer()].data());
    return lax.wrong_in(elements).empty() && strict.relative_error(elements) <= kSmallError;
  });
}

bool Exercise::same_results(const Snapshot& one, const Snapshot& other) const {
  for (size_t index = 0; index < layout_.buffers().size(); ++index) {
    const Buffer& buffer = layout_.buffers()[index];
    if (buffer.result && !same_elements(tensor_at(buffer, one.buffers[index].data()),
                                        tensor_at(buffer, other.buffers[index].data()))) {
      return false;
    }
  }
  return true;
}

bool Exercise::is_untouched(const Snapshot& snapshot) const {
  for (size_t index = 0; index < layout_.buffers().size(); ++index) {
    const std::span<const std::byte> found = snapshot.buffers[index].span();
    if (layout_.buffers()[index].input ? first_difference(found, data_.image(index).bytes.span())
                                       : first_other_than(found, snapshot.output_fill)) {
      return false;
    }
  }
  return true;
}

}  // namespace aicf::harness
