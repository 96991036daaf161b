#include "core/select/decomposed.hpp"

#include <aicf/base/portable.hpp>
#include <aicf/base/text.hpp>
#include <deque>
#include <set>

#include "core/model/expansion.hpp"

namespace aicf::core {
namespace {

/// The steps of one problem. Its workspace holds the intermediates, and then a step's own.
struct Chain {
  Expansion expansion;
  std::vector<std::unique_ptr<Prepared>> steps{};  // null where a step is empty
  std::vector<uint64_t> offsets{};                 // of each intermediate, and then of their end
  uint64_t workspace_size = 0;
  uint32_t call_flags = 0;
};

uint64_t constants_among(const formats::Decomposition::Step& step, const AicfCall& fused) {
  uint64_t constant = 0;
  for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
    if (!step.inputs[slot] || step.inputs[slot]->value >= fused.num_inputs) continue;
    constant |= (fused.constant_inputs >> step.inputs[slot]->value & 1) << slot;
  }
  return constant;
}

class FusedOps {
 public:
  FusedOps(const loader::LoadResult& loaded, const SelectionPolicy& policy) : policy_(&policy) {
    for (const auto& plugin : loaded.plugins) {
      for (const loader::OpCopy& op : plugin->ops()) {
        if (op.descriptor().decomposition != nullptr) add(op.descriptor(), plugin->content_hash());
      }
    }
    instance = {AICF_INSTANCE_SIZE,
                static_cast<uint32_t>(pointers_.size()),
                pointers_.data(),
                nullptr,
                nullptr,
                0};
  }

  AicfInstance instance{};
  std::weak_ptr<const Registry> registry;

 private:
  /// The steps are chosen at the level of determinism in force, so it has whichever is asked for.
  void add(const AicfOpDesc& op, uint64_t hash_of_its_plugin) {
    if (!names_.emplace(op.name).second) return;
    std::string& understands = texts_.emplace_back();
    for (const AicfOperandDesc* operand : std::span(op.operands, op.num_operands)) {
      understands += base::cat(operand->name, " ");
    }
    for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
      const std::span choices(field->enum_names,
                              field->type == AICF_ATTR_ENUM ? field->num_enum_names : 0);
      understands +=
          base::cat(field->name, choices.empty() ? "" : "=", base::join(choices, "|"), " ");
    }
    for (const AicfFormatDesc* format : std::span(op.formats, op.num_formats)) {
      understands += base::cat("format=", format->id, " ");
    }
    for (const AicfDeviceKind kind : {AICF_DEVICE_CPU, AICF_DEVICE_CUDA}) {
      KernelVariant& variant = variants_.emplace_back();
      variant.struct_size = AICF_KERNEL_VARIANT_SIZE;
      variant.flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT |
                      AICF_VARIANT_IN_PLACE | AICF_VARIANT_HOST_INSTANCE;
      const std::string_view end_of_name =
          std::string_view(op.name).substr(std::max<size_t>(std::strlen(op.name), 59) - 59);
      variant.name =
          texts_.emplace_back(base::cat(end_of_name, kind == AICF_DEVICE_CPU ? ".cpu" : ".cuda"))
              .c_str();
      variant.op = texts_.emplace_back(op.name).c_str();
      variant.op_version = op.version;
      variant.device_kind = kind;
      variant.understands = understands.c_str();
      variant.fingerprint = texts_.emplace_back(base::cat(hash_of_its_plugin)).c_str();
      variant.user_data = this;
      variant.supported = supported;
      variant.prepare = prepare;
      variant.release = [](void*, void* chain) { delete static_cast<Chain*>(chain); };
      variant.query_workspace = [](void*, const AicfCall* call) {
        return static_cast<const Chain*>(call->state)->workspace_size;
      };
      variant.launch = launch;
      pointers_.push_back(&variant);
    }
  }

  [[nodiscard]] std::shared_ptr<const Registry> current_registry() const {
    if (auto current = registry.lock()) return current;
    throw base::Error(AICF_NOT_IMPLEMENTED, "the plugins of its steps have been replaced");
  }

  static AicfPriority AICF_CALL supported(void* self, const AicfCall* call) {
    const Status status = base::guarded(call->message, call->message_size, [&] {
      const auto current = static_cast<const FusedOps*>(self)->current_registry();
      const Expansion valid(*current->op(call->op->name), *call, Device::cpu());
    });
    return status == AICF_OK ? AICF_PRIORITY_GENERIC - 1 : AICF_UNSUPPORTED;
  }

  static Status AICF_CALL prepare(void* self, const AicfCall* call, void** state) {
    return base::guarded(call->message, call->message_size, [&] {
      *state = static_cast<const FusedOps*>(self)->chain_for(*call).release();
    });
  }

  [[nodiscard]] std::unique_ptr<Chain> chain_for(const AicfCall& call) const {
    const auto current = current_registry();
    const Device& device = Device::of(call.device->device);
    if (&device.info() != call.device) {
      throw base::Error(AICF_NOT_IMPLEMENTED, "does not run on a green context");
    }
    auto chain = std::make_unique<Chain>(Chain{{*current->op(call.op->name), call, device}});
    uint64_t offset = 0;
    for (const auto& value :
         std::span(chain->expansion.values).subspan(call.num_inputs + call.num_outputs)) {
      chain->offsets.push_back(offset);
      offset += base::round_up(formats::storage_of(*value).bytes, AICF_MAX_ALIGNMENT);
    }
    chain->offsets.push_back(chain->workspace_size = offset);
    for (const Problem& problem : chain->expansion.problems) {
      Selection selection = select(*current, problem, *policy_);
      if (selection.prepared != nullptr) {
        chain->workspace_size =
            std::max(chain->workspace_size, offset + selection.prepared->workspace_size());
        chain->call_flags = selection.call_flags;
      } else if (!problem.is_empty()) {
        throw base::Error(AICF_NOT_IMPLEMENTED, selection.refusal(problem));
      }
      chain->steps.push_back(std::move(selection.prepared));
    }
    return chain;
  }

  static Status AICF_CALL launch(void* /*self*/, const AicfCall* call) {
    return base::guarded(call->message, call->message_size, [&] {
      const Chain& chain = *static_cast<const Chain*>(call->state);
      std::vector<void*> data;
      for (const TensorDesc* input : std::span(call->inputs, call->num_inputs)) {
        data.push_back(input != nullptr ? input->data : nullptr);
      }
      for (const TensorDesc* output : std::span(call->outputs, call->num_outputs))
        data.push_back(output->data);
      for (const uint64_t offset : chain.offsets)
        data.push_back(static_cast<std::byte*>(call->workspace) + offset);
      formats::Attributes attributes;
      for (size_t step = 0; step < chain.steps.size(); ++step) {
        if (chain.steps[step] == nullptr) continue;
        CallFrame frame(chain.expansion.problems[step]);
        chain.expansion.bind(step, data, call->attr, frame, attributes);
        frame.call().flags = chain.call_flags;
        frame.call().constant_inputs =
            constants_among(chain.expansion.decomposition.steps[step], *call);
        frame.call().stream = call->stream;
        frame.call().workspace = data.back();
        frame.call().workspace_size = chain.steps[step]->workspace_size();
        chain.steps[step]->launch(frame.call());
      }
    });
  }

  const SelectionPolicy* policy_;
  std::set<std::string> names_;
  std::deque<std::string> texts_;
  std::deque<KernelVariant> variants_;
  std::vector<const KernelVariant*> pointers_;
};

Status AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* /*message*/,
                      uint64_t /*size*/) {
  *instance = &static_cast<const FusedOps*>(host->get_extension(host->self, loader::kOwnExtension))
                   ->instance;
  return AICF_OK;
}

constexpr AicfPlugin kDescriptor{AICF_PLUGIN_SIZE,
                                 AICF_ABI_MAJOR,
                                 AICF_ABI_MINOR,
                                 kDecomposedPlugin,
                                 "Fused ops as the ops that they stand for",
                                 init,
                                 nullptr,
                                 nullptr};

}  // namespace

std::shared_ptr<const Registry> make_registry(loader::Manifest manifest, loader::LoadResult loaded,
                                              const SelectionPolicy& policy, const Log& log,
                                              const Registry* last) {
  const auto fused = std::make_shared<FusedOps>(loaded, policy);
  std::shared_ptr<const loader::Plugin> own;
  if (fused->instance.num_variants != 0) {
    own = std::make_shared<loader::Plugin>(loader::Library::linked_in(&kDescriptor),
                                           loader::HostSettings{.own_extension = fused});
  }
  auto registry =
      std::make_shared<const Registry>(std::move(manifest), std::move(loaded), log, last, own);
  fused->registry = registry;
  return registry;
}

}  // namespace aicf::core
