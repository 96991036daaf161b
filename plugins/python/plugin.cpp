// Stands in for a .py file that the user has named: see docs/reference/python-kernels.md. Without
// one it has nothing to offer, and starts no Python.
//
//   init       a Python process runs the file, and lists its ops and kernels
//   reference  it runs the op's function on copies of the inputs, and calibrates the bounds
//   supported  it runs a kernel's launcher on tensors without data, and records the launches
//   prepare    it compiles those, and this process loads them
//   launch     this process replays them, with no Python
#include "op.hpp"
#include "variant.hpp"

namespace aicf::script {
namespace {

const AicfOpDesc* op_named(const std::string& name, std::span<const AicfOpDesc* const> ops,
                           const std::string& place) {
  std::vector<std::string> names;
  for (const AicfOpDesc* op : ops) {
    if (op->name == name) return op;
    names.emplace_back(op->name);
  }
  if (name.find('.') != std::string::npos) return nullptr;
  base::reject(place, ": there is no op ", base::quote(name), base::suggestion(name, names));
}

void define(sdk::Plugin& plugin) {
  const AicfHost& host = plugin.host();
  const auto* source = static_cast<const base::SourceFile*>(
      host.get_extension(host.self, base::kSourceFileExtension));
  if (source == nullptr) return;
  const auto script = std::make_shared<Script>(host, *source);
  std::vector<const AicfOpDesc*> ops(plugin.builtin_ops().begin(), plugin.builtin_ops().end());
  for (const Json& declared : script->contents().at("ops")) {
    const std::shared_ptr<const AicfOpDesc> op = op_of(script, declared);
    ops.push_back(op.get());
    plugin.add_op(op);
  }
  const auto modules = std::make_shared<Modules>();
  for (const Json& declared : script->contents().at("kernels")) {
    const AicfOpDesc* op = op_named(declared.at("op"), ops, declared.at("place"));
    if (declared.contains("source")) {
      add_jit_variants(plugin, *script, declared);
    } else {
      add_launcher(plugin, script, modules, declared, op);
    }
  }
}

const void* AICF_CALL get_extension(const AicfInstance* /*instance*/, const char* name) {
  static constexpr base::ScriptServices kServices{has_validator, validate, time_reference,
                                                  can_export, export_variant};
  return Bytes(name) == base::kScriptExtension ? &kServices : nullptr;
}

}  // namespace
}  // namespace aicf::script

const AicfPlugin* AICF_CALL aicf_plugin_entry() {
  static constexpr AicfPlugin kDescriptor = [] {
    AicfPlugin descriptor = aicf::sdk::Plugin::describe<aicf::script::define>(
        "python", "Stands in for the .py files that are named as plugins");
    descriptor.get_extension = aicf::script::get_extension;
    return descriptor;
  }();
  return &kDescriptor;
}
