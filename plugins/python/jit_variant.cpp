// A script's .cu kernel is served by an instance of the jit plugin, of which this plugin is the
// host.
#include "variant.hpp"

namespace aicf::script {
namespace {

class JitInstance {
 public:
  JitInstance(const AicfHost& outer, const base::SourceFile& script, const Json& declared)
      : outer_(outer), host_(outer), source_(script) {
    source_.path = declared.at("source").get_ref<const std::string&>().c_str();
    source_.description = declared.at("description").get_ref<const std::string&>().c_str();
    host_.options_json = "{}";
    host_.self = this;
    host_.log = [](void* self, AicfLogLevel level, const char* text) {
      const AicfHost& host = static_cast<JitInstance*>(self)->outer_;
      host.log(host.self, level, text);
    };
    host_.watch_file = [](void* self, const char* path) {
      const AicfHost& host = static_cast<JitInstance*>(self)->outer_;
      host.watch_file(host.self, path);
    };
    host_.get_extension = [](void* self, const char* name) -> const void* {
      const auto& instance = *static_cast<JitInstance*>(self);
      if (Bytes(name) == base::kSourceFileExtension) return &instance.source_;
      return instance.outer_.get_extension(instance.outer_.self, name);
    };
    void* library = open_library(cat(script.reader_folder, "/jit.so"));
    plugin_ = reinterpret_cast<decltype(&aicf_plugin_entry)>(dlsym(library, "aicf_plugin_entry"))();
    std::array<char, 1024> message{};
    const Status status = plugin_->init(&host_, &instance_, message.data(), message.size());
    if (status != AICF_OK) throw base::Error(status, message.data());
  }
  JitInstance(const JitInstance&) = delete;
  JitInstance& operator=(const JitInstance&) = delete;
  ~JitInstance() { plugin_->shutdown(instance_); }

  [[nodiscard]] std::span<const KernelVariant* const> variants() const {
    return {instance_->variants, instance_->num_variants};
  }

 private:
  const AicfHost& outer_;
  AicfHost host_;
  base::SourceFile source_;
  const AicfPlugin* plugin_ = nullptr;
  const AicfInstance* instance_ = nullptr;
};

class JitVariant : public sdk::Variant {
 public:
  JitVariant(std::shared_ptr<JitInstance> instance, const KernelVariant& inner)
      : instance_(std::move(instance)), inner_(inner) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const AicfPriority priority = inner_.supported(inner_.user_data, &call.raw());
    return priority > AICF_UNSUPPORTED ? priority : sdk::unsupported(call.raw().message);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    void* state = nullptr;
    check(inner_.prepare(inner_.user_data, &call.raw(), &state), call);
    auto prepared = std::make_unique<State>();
    prepared->inner.reset(state, [this](void* own) { inner_.release(inner_.user_data, own); });
    return prepared;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    const AicfCall own = with_inner_state(call);
    return inner_.query_workspace(inner_.user_data, &own);
  }

  void launch(const sdk::Call& call) const override {
    const AicfCall own = with_inner_state(call);
    check(inner_.launch(inner_.user_data, &own), call);
  }

 private:
  struct State : sdk::Prepared {
    std::shared_ptr<void> inner;
  };

  static AicfCall with_inner_state(const sdk::Call& call) {
    AicfCall own = call.raw();
    own.state = call.prepared<State>().inner.get();
    return own;
  }

  static void check(Status status, const sdk::Call& call) {
    if (status != AICF_OK) throw base::Error(status, call.raw().message);
  }

  std::shared_ptr<JitInstance> instance_;
  const KernelVariant& inner_;
};

}  // namespace

void add_jit_variants(sdk::Plugin& plugin, const Script& script, const Json& declared) {
  const auto instance = std::make_shared<JitInstance>(plugin.host(), script.source(), declared);
  for (const KernelVariant* inner : instance->variants()) {
    plugin.add<JitVariant>(
        {.name = inner->name,
         .op = inner->op,
         .device = inner->device_kind,
         .flags = inner->flags,
         .understands = inner->understands,
         .precision = inner->precision,
         .samples = {inner->samples, inner->samples + inner->num_samples},
         .fingerprint = inner->fingerprint + script.contents().at("fingerprint").get<std::string>(),
         .op_version = inner->op_version},
        instance, *inner);
  }
}

}  // namespace aicf::script
