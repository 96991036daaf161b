#include "harness/check/subject.hpp"

#include <aicf/base/dtype.hpp>

#include "harness/check/arrangement.hpp"

namespace aicf::harness {

Subject::Subject(std::shared_ptr<const core::LoadedVariant> variant,
                 std::shared_ptr<const core::Op> op, const core::Device& device, Announce announce)
    : variant_(std::move(variant)),
      op_(std::move(op)),
      device_(&device),
      claims_(claims_of(*variant_, *op_)),
      announce_(std::move(announce)) {}

core::Problem Subject::parse(std::string_view sample) const {
  return problem(formats::parse_sample(op_->name(), sample));
}

core::Problem Subject::problem(const formats::ProblemSpec& spec) const {
  return {op_, formats::bind(spec, op_->descriptor()), *device_};
}

core::Fit Subject::fit(const core::Problem& problem, uint32_t call_flags) {
  if (std::string objection = variant_->host_objection(problem); !objection.empty()) {
    if (refusal_.empty()) refusal_ = objection;
    return {.reason = std::move(objection)};
  }
  announce_({.doing = "supported", .problem = text_of(problem), .cases = step_.cases});
  core::CallFrame frame(problem);
  frame.call().flags = call_flags;
  core::Fit fit = variant_->fit(problem, frame);
  if (!fit) refusal_ = fit.reason;
  return fit;
}

std::optional<core::Problem> Subject::accept(Draft draft, const core::Problem& like) {
  std::optional<core::Problem> problem = settle(std::move(draft), like);
  if (problem && (problem->is_empty() || !fit(*problem))) problem.reset();
  return problem;
}

std::optional<core::Problem> Subject::accept_or_pad(const Draft& draft, const core::Problem& like) {
  const std::optional<core::Problem> problem = settle(draft, like);
  return problem ? accept_or_pad(*problem) : std::nullopt;
}

std::optional<core::Problem> Subject::accept_or_pad(const core::Problem& problem) {
  if (problem.is_empty()) return std::nullopt;
  if (fit(problem)) return problem;
  Draft padded = with_each_operand(problem.bound(), with_aligned_rows);
  return padded.inputs == problem.bound().inputs && padded.outputs == problem.bound().outputs
             ? std::nullopt
             : accept(std::move(padded), problem);
}

void Subject::begin(const Case& trial) {
  step_.problem = text_of(trial.problem);
  step_.data = trial.data;
}

void Subject::announce(std::string_view doing) {
  step_.doing = doing;
  announce_(step_);
}

double cost_of(const core::Problem& problem) {
  constexpr double kPerElement = 10;
  double elements = 0;
  for (const auto& slots : {problem.inputs(), problem.outputs()}) {
    for (const auto& spec : slots) {
      if (!spec) continue;
      elements += 8.0 * static_cast<double>(formats::storage_of(*spec).bytes) /
                  base::dtype_bits(spec->dtype);
    }
  }
  const double per_flop = problem.device().is_gpu() ? 0.005 : 1;
  return elements * kPerElement + problem.flops() * per_flop;
}

}  // namespace aicf::harness
