#include "core/gate/verifier.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>

#include "platform/process.hpp"

namespace aicf::core {
namespace {

/// The child says what it is about to do, so that its death can be put down to that.
bool is_step(const GateVerdict& verdict) {
  return verdict.outcome == GateVerdict::Outcome::kUndecided && !verdict.name.empty();
}

}  // namespace

bool Verifier::is_running() const {
  return child_ != nullptr && generation_ == platform::generation() && !child_->end();
}

void Verifier::stop() {
  if (child_ != nullptr && generation_ != platform::generation())
    platform::abandon(child_.release());
  child_ = nullptr;
}

GateVerdict Verifier::start(const GateRequest& request, std::function<bool()> cancelled) try {
  stop();
  command_ = command_for(request);
  command_.listens = true;
  command_.cancelled = std::move(cancelled);
  generation_ = platform::generation();
  child_ = std::make_unique<platform::Child>(command_);
  GateVerdict verdict = hear(request.timeout);
  // No problem has been tried yet, and the same plugin has started before.
  if (verdict.outcome == GateVerdict::Outcome::kFailed) {
    return {.reason = "the verifier did not start: " + verdict.reason};
  }
  return verdict;
} catch (const base::Error& error) {
  return {.reason = error.what()};
}

GateVerdict Verifier::verify(const ProblemRequest& request, double seconds) {
  child_->write(to_line(request) + "\n");
  return hear(seconds);
}

GateVerdict Verifier::hear(double seconds) {
  command_.patience = platform::ChildCommand::Seconds(seconds);
  GateVerdict verdict;
  const std::optional<platform::ChildEnd> end =
      platform::listen_to(*child_, command_, [&](std::string_view line) {
        const std::optional<GateVerdict> heard = parse_verdict(line);
        if (!heard) return true;
        verdict = *heard;
        return is_step(verdict);
      });
  if (end) {
    const bool hung = end->kind == platform::ChildEnd::Kind::timed_out;
    const bool is_own_doing = is_step(verdict) &&
                              end->kind != platform::ChildEnd::Kind::cancelled &&
                              !end->killed_from_outside();
    verdict.reason =
        fmt::format("{}{} {}{}", is_own_doing ? (hung ? "[hang] " : "[crash] ") : "",
                    is_step(verdict) ? verdict.reason : "the verifier", end->describe(),
                    hung ? fmt::format(" within {:.0f} s", seconds) : "");
    verdict.outcome =
        is_own_doing ? GateVerdict::Outcome::kFailed : GateVerdict::Outcome::kUndecided;
    verdict.hung_for = hung ? seconds : 0;
  }
  if (end || verdict.outcome == GateVerdict::Outcome::kFailed) stop();
  return verdict;
}

}  // namespace aicf::core
