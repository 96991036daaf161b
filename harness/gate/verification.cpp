// Verifies a variant on the very problems that a host is about to give it.
#include <aicf/base/error.hpp>
#include <algorithm>

#include "harness/check/op_finder.hpp"
#include "harness/check/streams.hpp"
#include "harness/check/trial.hpp"
#include "harness/data/test_data.hpp"
#include "harness/gate/child.hpp"
#include "harness/gate/verdicts.hpp"
#include "platform/system.hpp"

namespace aicf::harness {
namespace {

using core::GateVerdict;

/// Up to this `cost_of`, a problem gets all the checks of a case. A caller waits for them.
constexpr double kCostOfSmallProblem = 1e7;
constexpr double kReferenceWorkForLarge = 0x1p21;
constexpr size_t kGuardForLarge = 64 << 10;

/// Whether an input is in a format that the op does not describe, so that nothing can pack it.
bool has_packed_operand(const core::Problem& problem) {
  for (size_t input = 0; input < problem.inputs().size(); ++input) {
    const auto& spec = problem.inputs()[input];
    if (!spec || spec->format == AICF_FORMAT_STRIDED) continue;
    if (formats::find_format(problem.op().descriptor(), input, spec->format) == nullptr)
      return true;
  }
  return false;
}

/// One launch, whose operands are made and examined on the device.
std::optional<Finding> try_large(Lab& lab, const core::Problem& problem, uint32_t call_flags) try {
  const std::unique_ptr<State> state = State::prepare(lab, problem, call_flags);
  if (state == nullptr) return std::nullopt;
  const core::CallFrame frame(problem);
  TestData data(problem.op(), frame.call(), problem.flops(),
                {.reference_work = kReferenceWorkForLarge, .guard = kGuardForLarge});
  const std::unique_ptr<Memory> memory = Memory::of(problem.device().id());
  const Allocation workspace = memory->allocate(state->workspace_size() + kGuardForLarge);
  memory->fill(workspace.get(), kPoison, state->workspace_size() + kGuardForLarge, nullptr);
  AicfCall call = data.operands().call();
  call.workspace = workspace.get();
  call.workspace_size = state->workspace_size();

  lab.subject().announce("launch");
  state->launch(call);
  if (const auto operand = data.find_stray_write(0, nullptr)) {
    return Finding{Rule::bounds, "launch wrote outside " + *operand};
  }
  if (memory->count_poison(workspace.get() + call.workspace_size, kGuardForLarge, 1, nullptr) !=
      kGuardForLarge) {
    return Finding{Rule::workspace, "launch wrote outside the workspace that it asked for"};
  }
  const auto mismatch = data.verify(0, lab.variant().descriptor().precision, nullptr);
  if (!mismatch) return std::nullopt;
  return Finding{mismatch->unwritten ? Rule::unwritten : Rule::values, mismatch->describe()};
} catch (const PrepareFailure& failure) {
  return failure.finding();
} catch (const LaunchFailure& failure) {
  return error_finding(Rule::launch, std::string("launch failed: ") + failure.what());
}

class VerificationServer {
 public:
  VerificationServer(const core::GateRequest& request, core::WorkerChannel& parent)
      : parent_(&parent),
        ops_(options_of(request), [&parent] { parent.announce("loading the other plugins"); }),
        device_(&core::Device::parse(request.device.empty() ? "cpu" : request.device)),
        scope_(*device_) {
    loader::HostSettings settings = settings_of(request, "*");
    settings.log = [&parent](AicfLogLevel, std::string_view) { parent.show_life(); };
    parent.announce("its `init`");
    plugin_ = std::make_shared<loader::Plugin>(loader::Library::open(request.file), settings);
  }

  GateVerdict verify(const core::GateRequest& request) {
    if (request.variants.empty()) return {.outcome = GateVerdict::Outcome::kPassed};
    const auto loaded =
        std::ranges::find(plugin_->variants(), request.variants[0], &loader::VariantCopy::id);
    if (loaded == plugin_->variants().end() ||
        loaded->descriptor.fingerprint != request.fingerprint) {
      return {.outcome = GateVerdict::Outcome::kRefused};
    }
    report_ = {.id = loaded->id, .fingerprint = loaded->descriptor.fingerprint};
    try {
      run(*loaded, request);
    } catch (const std::exception& error) {
      report_.unchecked_reason = error.what();
      if (const std::string fault = device_->is_gpu() ? gpu_fault() : ""; !fault.empty()) {
        report_.findings = {{Rule::crash, "the GPU faulted: " + fault}};
      }
    }
    return gate_verdict_on(report_, {}, 0);
  }

 private:
  void run(const loader::VariantCopy& loaded, const core::GateRequest& request) {
    const std::shared_ptr<const core::Op> op = ops_.find(plugin_, loaded.descriptor.op);
    if (op == nullptr) throw base::Error(AICF_ERROR, "no plugin defines its op any more");
    Subject subject(std::make_shared<core::LoadedVariant>(plugin_, loaded), op, *device_,
                    [this](const Step& step) { announce(*parent_, step); });
    const core::Problem problem = subject.parse(request.problem);
    Lab lab(subject, 0, false);
    std::optional<Finding> finding;
    try {
      if (has_packed_operand(problem)) throw NoTestData(AICF_ERROR, "an input is pre-packed");
      finding = cost_of(problem) <= kCostOfSmallProblem
                    ? run_trial(lab, {problem}).finding
                    : try_large(lab, problem, request.call_flags);
    } catch (const base::Error& error) {
      const bool lacks_data = dynamic_cast<const NoTestData*>(&error) != nullptr;
      if (!lacks_data && error.status() != AICF_NOT_IMPLEMENTED) throw;
      report_.obstacle = Obstacle::no_reference;
      return;
    }
    // That harms no call, and only passes the problem to the next variant.
    if (finding && finding->rule == Rule::prepare) throw base::Error(AICF_ERROR, finding->message);
    report_.cases = 1;
    if (!finding) return;
    finding->problem.clear();  // the host says which it was
    report_.findings = {*finding};
  }

  core::WorkerChannel* parent_;
  VariantReport report_;
  OpFinder ops_;
  const core::Device* device_;
  core::DeviceScope scope_;
  std::shared_ptr<const loader::Plugin> plugin_;
};

}  // namespace

Verify make_verifier(const core::GateRequest& request, core::WorkerChannel& parent) {
  platform::keep_freed_memory();
  return std::bind_front(&VerificationServer::verify,
                         std::make_shared<VerificationServer>(request, parent));
}

}  // namespace aicf::harness
