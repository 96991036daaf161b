#include "core/model/variant.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>

#include "core/model/gpu_plugin.hpp"
#include "ops/elementwise/integers.hpp"

namespace aicf::core {
namespace {

template <class Visit>
void for_each_part(std::string_view text, std::string_view separators, Visit&& visit) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end != 0) visit(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

/// "activation=relu|gelu" is two words.
std::vector<std::string> understood_words(std::string_view text) {
  std::vector<std::string> words;
  for_each_part(text, " \t\n", [&](std::string_view word) {
    const size_t values = word.find('=') + 1;  // 0 if there is none
    for_each_part(word.substr(values), "|", [&](std::string_view value) {
      words.push_back(std::string(word.substr(0, values)).append(value));
    });
  });
  return words;
}

std::string or_else(std::string message, const char* fallback) {
  return message.empty() ? fallback : std::move(message);
}

int cuda_major_of(const loader::Plugin& plugin) {
  const auto get_extension = plugin.library()->descriptor().get_extension;
  if (get_extension == nullptr) return 0;
  const auto* runtime = static_cast<const AicfCudaRuntime*>(
      get_extension(&plugin.original_instance(), AICF_EXTENSION_CUDA_RUNTIME));
  return runtime != nullptr ? runtime->major_version : 0;
}

/// What keeps a plugin from using a GPU that is there.
std::string why_no_gpu_serves(const loader::Plugin& plugin, int cuda_major) {
  std::string reason = platform::cuda::why_too_old_for(cuda_major);
  return reason.empty() ? plugin.withdrawal() : reason;
}

}  // namespace

LoadedVariant::LoadedVariant(std::shared_ptr<const loader::Plugin> plugin,
                             const loader::VariantCopy& loaded,
                             const loader::VariantSettings& settings)
    : plugin_(std::move(plugin)),
      loaded_(&loaded),
      settings_(settings),
      cuda_major_(loaded.descriptor.device_kind == AICF_DEVICE_CUDA ? cuda_major_of(*plugin_) : 0),
      understood_(understood_words(loaded.descriptor.understands)) {}

std::string LoadedVariant::unavailable_reason() const {
  if (descriptor().device_kind != AICF_DEVICE_CUDA) return {};
  std::string reason = platform::cuda::unavailable_reason();
  return reason.empty() ? why_no_gpu_serves(*plugin_, cuda_major_) : reason;
}

bool LoadedVariant::understands(const std::string& word) const {
  return std::ranges::find(understood_, word) != understood_.end();
}

std::string LoadedVariant::first_unknown_word(const Problem& problem) const {
  const Op& op = problem.op();
  for (size_t slot = 0; slot < op.operand_count(); ++slot) {
    const auto& spec = problem.operand(slot);
    if (!spec) continue;
    const AicfOperandDesc& operand = op.operand(slot);
    if ((operand.flags & AICF_OPERAND_OPTIONAL) != 0 && !understands(operand.name)) {
      return operand.name;
    }
    if (ops::needs_integers_word(op.name(), spec->dtype) && !understands(ops::kIntegersWord)) {
      return ops::kIntegersWord;
    }
    if (spec->format == AICF_FORMAT_STRIDED) continue;
    if (std::string word = "format=" + std::to_string(spec->format); !understands(word))
      return word;
  }
  for (const Op::Attribute& field : op.attributes()) {
    if (op.is_default(field, problem.attr())) continue;
    std::string word = field.descriptor->name;
    if (field.descriptor->type == AICF_ATTR_ENUM) {
      word += "=" + formats::attribute_value(*field.descriptor, problem.attr());
    }
    if (!understands(word)) return word;
  }
  return {};
}

std::string LoadedVariant::host_objection(const Problem& problem) const {
  const KernelVariant& variant = descriptor();
  const Op& op = problem.op();
  if (op.name() != variant.op) return std::string("computes ") + variant.op + ", not " + op.name();
  if (variant.op_version != op.version()) {
    return "is for version " + std::to_string(variant.op_version) + " of the op, not " +
           std::to_string(op.version());
  }
  if (variant.device_kind != problem.device().id().kind) {
    return variant.device_kind == AICF_DEVICE_CPU ? "runs on the CPU" : "runs on a GPU";
  }
  if (problem.device().is_gpu() && problem.device().is_present()) {
    if (std::string reason = why_no_gpu_serves(*plugin_, cuda_major_); !reason.empty())
      return reason;
  }
  if (problem.is_empty()) return "has nothing to compute, since the outputs are empty";
  if (const std::string word = first_unknown_word(problem); !word.empty()) {
    return "does not understand " + word;
  }
  if (problem.aliased_inputs() != 0 && !has_flag(AICF_VARIANT_IN_PLACE)) {
    return "does not run in place";
  }
  return {};
}

Fit LoadedVariant::fit(const Problem& problem) const {
  CallFrame frame(problem);
  return fit(problem, frame);
}

Fit LoadedVariant::fit(const Problem& problem, CallFrame& frame) const {
  if (std::string objection = host_objection(problem); !objection.empty()) {
    return {AICF_UNSUPPORTED, std::move(objection)};
  }
  frame.call().tactic = tactic();
  const AicfPriority priority = descriptor().supported(descriptor().user_data, &frame.call());
  std::string message = frame.take_message();
  if (priority > AICF_UNSUPPORTED) return {priority};
  return {AICF_UNSUPPORTED, or_else(std::move(message), "declined without a reason")};
}

Prepared::Prepared(const LoadedVariant& variant, const Problem& problem, uint32_t call_flags)
    : variant_(variant.shared_from_this()), device_(&problem.device()) {
  const KernelVariant& descriptor = variant.descriptor();
  const RelaxedDeviceScope scope(*device_);
  context_id_ = device_->context_id();
  if (device_->is_gpu()) note_use(variant.plugin_, *device_);

  CallFrame frame(problem);
  frame.call().flags = call_flags;
  frame.call().tactic = variant.tactic();
  if (descriptor.prepare != nullptr) {
    const Status status = descriptor.prepare(descriptor.user_data, &frame.call(), &state_);
    if (status != AICF_OK) {
      const bool is_telling = status == AICF_NOT_IMPLEMENTED || status == AICF_INVALID_ARGUMENT;
      throw base::Error(is_telling ? status : AICF_ERROR,
                        or_else(frame.take_message(), "it gave no reason"));
    }
  }
  frame.call().state = state_;
  if (descriptor.query_workspace != nullptr) {
    workspace_size_ = descriptor.query_workspace(descriptor.user_data, &frame.call());
  }
}

Prepared::~Prepared() {
  const KernelVariant& descriptor = variant_->descriptor();
  if (descriptor.prepare == nullptr || descriptor.release == nullptr) return;
  if (device_->is_gpu() && !device_->has_context(context_id_)) {
    // After a reset or a fork, what the state holds on the GPU is gone, and its addresses may be
    // another's. A plugin with a state left over is never shut down.
    if (state_ == nullptr) return;
    if (!is_light() || platform::cuda::is_inherited()) {
      platform::abandon(std::make_unique<decltype(variant_)>(variant_).release());
      platform::abandon(state_);
    } else {
      base::guarded(nullptr, 0, [&] { descriptor.release(descriptor.user_data, state_); });
    }
    return;
  }
  base::guarded(nullptr, 0, [&] {
    const RelaxedDeviceScope scope(*device_);
    descriptor.release(descriptor.user_data, state_);
  });
}

void Prepared::launch(AicfCall& call) const {
  call.state = state_;
  call.tactic = variant_->tactic();
  variant_->launcher()(call);
}

}  // namespace aicf::core
