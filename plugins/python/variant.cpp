#include "variant.hpp"

#include <unordered_map>

namespace aicf::script {
namespace {

constexpr size_t kMostRememberedAnswers = 1 << 14;
constexpr size_t kMostRuntimeValues = 64;

struct Recording {
  std::vector<Step> steps;
  uint64_t workspace = 0;
};

/// The launcher may do anything with a run-time attribute, so each value has a recording.
struct Recordings : sdk::Prepared {
  std::string attributes;
  Recording first;
  mutable std::mutex mutex;
  mutable std::map<std::string, std::shared_ptr<const Recording>> others;
};

Bytes attributes_of(const sdk::Call& call) {
  if (call.raw().attr == nullptr) return {};
  return bytes_of(static_cast<const char*>(call.raw().attr),
                  *static_cast<const uint32_t*>(call.raw().attr));
}

class Launcher : public sdk::Variant {
 public:
  Launcher(std::shared_ptr<Script> script, std::shared_ptr<Modules> modules, const Json& declared)
      : uses_triton(declared.at("uses_triton")),
        script_(std::move(script)),
        modules_(std::move(modules)),
        name_(declared.at("name")),
        priority_(AICF_PRIORITY_GENERIC + declared.at("rank").get<int>()) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    Json request = request_for("supported", call);
    const uint64_t key = hash_of(request.dump());
    const std::scoped_lock lock(mutex_);
    if (objections_.size() == kMostRememberedAnswers) objections_.clear();
    if (!objections_.contains(key)) {
      const std::string objection = script_->ask(std::move(request)).fields.at("objection");
      objections_[key] = objection;
    }
    return objections_[key].empty() ? priority_ : sdk::unsupported(objections_[key]);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    auto recordings = std::make_unique<Recordings>();
    recordings->attributes = attributes_of(call);
    recordings->first = record(call);
    return recordings;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return call.prepared<Recordings>().first.workspace;
  }

  void launch(const sdk::Call& call) const override {
    const auto& recordings = call.prepared<Recordings>();
    const auto other = attributes_of(call) == recordings.attributes ? nullptr : revalued(call);
    for (const Step& step : other ? other->steps : recordings.first.steps) step(call);
  }

  [[nodiscard]] std::string write_to(const char* folder, const sdk::Call& call) const {
    Json request = request_for("export", call);
    request.update(
        {{"folder", folder}, {"signature", call.op()->signature ? call.op()->signature : ""}});
    return script_->ask_apart(std::move(request)).fields.at("description");
  }

  const bool uses_triton;

 private:
  [[nodiscard]] Json request_for(const char* task, const sdk::Call& call) const {
    return {{"do", task}, {"kernel", name_}, {"call", script_->describe(*call.op(), call.raw())}};
  }

  [[nodiscard]] Recording record(const sdk::Call& call) const {
    const Reply reply = script_->ask_patiently(request_for("prepare", call));
    Recording recording{.steps = {}, .workspace = reply.fields.at("workspace")};
    auto cubin = reply.blobs.begin();
    for (const Json& step : reply.fields.at("steps")) {
      recording.steps.push_back(
          step.contains("zero") ? zeroing_step(step, call.device())
          : step.contains("library")
              ? ffi_step(step, call.device())
              : kernel_step(step, modules_->function(*cubin++, step.at("kernel"), call.device())));
    }
    return recording;
  }

  [[nodiscard]] std::shared_ptr<const Recording> revalued(const sdk::Call& call) const {
    const auto& recordings = call.prepared<Recordings>();
    const std::scoped_lock lock(recordings.mutex);
    if (recordings.others.size() == kMostRuntimeValues) recordings.others.clear();
    auto& recording = recordings.others[std::string(attributes_of(call))];
    if (!recording) recording = std::make_shared<Recording>(record(call));
    if (recording->workspace > recordings.first.workspace) {
      base::reject("the launcher's memory may not depend on a run-time attribute");
    }
    return recording;
  }

  std::shared_ptr<Script> script_;
  std::shared_ptr<Modules> modules_;
  std::string name_;
  AicfPriority priority_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<uint64_t, std::string> objections_;
};

const Launcher* launcher_of(const KernelVariant& variant) {
  return dynamic_cast<const Launcher*>(static_cast<const sdk::Variant*>(variant.user_data));
}

/// A launcher understands what its parameters name.
std::string words_for(std::vector<std::string> parameters, const AicfOpDesc* op) {
  for (uint32_t index = 0; op != nullptr && index < op->num_attrs; ++index) {
    const AicfAttrDesc& field = *op->attrs[index];
    const auto word = std::ranges::find(parameters, field.name);
    if (word == parameters.end() || field.type != AICF_ATTR_ENUM) continue;
    *word += "=" + base::join(std::span(field.enum_names, field.num_enum_names), "|");
  }
  return base::join(parameters, " ");
}

}  // namespace

void add_launcher(sdk::Plugin& plugin, const std::shared_ptr<Script>& script,
                  const std::shared_ptr<Modules>& modules, const Json& declared,
                  const AicfOpDesc* op) {
  plugin.add<Launcher>(
      {.name = declared.at("name"),
       .op = declared.at("op"),
       .device = declared.at("device") == "cpu" ? AICF_DEVICE_CPU : AICF_DEVICE_CUDA,
       .flags = declared.at("flags").get<uint32_t>() | AICF_VARIANT_HOST_STATE,
       .understands = words_for(declared.at("parameters"), op),
       .precision = declared.at("precision"),
       .samples = declared.at("samples"),
       .fingerprint = script->contents().at("fingerprint"),
       .op_version = op != nullptr ? op->version : 1},
      script, modules, declared);
}

bool can_export(const KernelVariant* variant) {
  const Launcher* launcher = launcher_of(*variant);
  return launcher != nullptr && launcher->uses_triton;
}

Status export_variant(const KernelVariant* variant, const AicfCall* call, const char* folder) {
  return sdk::guarded(call->message, call->message_size, [&] {
    sdk::write_message(call->message, call->message_size,
                       launcher_of(*variant)->write_to(folder, sdk::Call(*call)));
  });
}

}  // namespace aicf::script
