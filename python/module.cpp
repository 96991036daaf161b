// aicf._native: the process's one context, and what the package asks of it. _native.pyi has the
// signatures.
#include <utility>

#include "python/native/call.hpp"
#include "python/native/class_version.hpp"
#include "python/native/fast_method.hpp"
#include "python/native/packing.hpp"
#include "python/native/shape_formulas.hpp"
#include "python/tools/tools.hpp"

namespace aicf::python {
namespace {

void configure(nb::handle manifest, const nb::list& plugins, nb::handle cache_dir,
               AicfDeterminism determinism, bool live, bool watch) {
  ContextOptions options{.manifest = path_of(manifest),
                         .cache_dir = path_of(cache_dir),
                         .determinism = determinism,
                         .live = live,
                         .watch = watch};
  for (const nb::handle file : plugins) options.plugin_files.push_back(path_of(file));
  process_runtime().configure(std::move(options));
}

void reload() {
  Status status = AICF_OK;
  for (const SharedContext& held : process_runtime().contexts()) {
    const Status own = without_gil([&] { return aicf_reload(held->handle()); });
    if (own != AICF_OK) status = own;
  }
  check(status);
}

void free_unused() {
  for (const SharedContext& held : process_runtime().contexts()) {
    without_gil([&] { held->free_unused(); });
  }
}

nb::list variants() {
  std::vector<KernelRegistry> registries;
  for (const SharedContext& held : process_runtime().contexts())
    registries.push_back(held->registry());
  nb::list all;
  for (const VariantInfo& variant : registries.front()) {
    uint64_t calls = 0;
    uint64_t failures = 0;
    for (const KernelRegistry& registry : registries) {
      const VariantInfo* counted = registry.find(variant.id);
      if (counted == nullptr) continue;
      calls += counted->calls;
      failures += counted->failures;
    }
    all.append(nb::make_tuple(str_of(variant.id), str_of(variant.op),
                              kind_name(variant.device_kind), variant.enabled, calls, failures));
  }
  return all;
}

nb::list op_names() {
  nb::list names;
  for (const OpDescription& op : process_runtime().context()->ops()) names.append(str_of(op.name));
  return names;
}

constexpr const char* kRunDoc =
    R"(run(op, /, *inputs, out=None, variant=None, constant=None, **named)
--

Runs any op, built in or added by a plugin, and returns its output.

Inputs go by position or name and attributes by name, where None stands for absent. An op with
several outputs returns a tuple, and one with none returns None.)";

}  // namespace

NB_MODULE(_native, module) {
  load_adapters();
  nb::register_exception_translator(
      [](const std::exception_ptr& error, void*) { set_python_error(error); });

  static std::array methods{fast_method<run>("run", kRunDoc), fast_method<run_linear>("run_linear"),
                            fast_method<infer>("infer"),
                            fast_method<shape_formulas>("shape_formulas"), PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();

  module.attr("version") = aicf_version();
  module.def("configure", configure, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
  module.def("reload", reload);
  module.def("free_unused", free_unused);
  module.def("variants", variants);
  module.def("ops", op_names);
  module.def("describe", [](nb::handle op) {
    return process_runtime().op(text_of(op, "the op's name"))->fields();
  });
  module.def("pack", pack);
  module.def("unpack", unpack);
  module.def("revision", [] { return process_runtime().revision(); });
  module.def("version_of", version_of);
  add_tools(module);
}

}  // namespace aicf::python
