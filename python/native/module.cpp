// aicf._native: the process's one context, and what the package asks of it. _native.pyi has the
// signatures.
#include <aicf/aicf.h>

#include <aicf/base/error.hpp>
#include <utility>

#include "core/dispatch/dispatcher.hpp"
#include "core/gate/build.hpp"
#include "formats/output.hpp"
#include "formats/workload.hpp"
#include "harness/race/tuner.hpp"
#include "python/native/call.hpp"

namespace aicf::python {
namespace {

Runtime* runtime = nullptr;  // never destroyed, since threads may be inside calls at exit

std::string path_of(nb::handle path) {
  if (path.is_none()) return {};
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &bytes) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(bytes).c_str();
}

formats::ProblemSpec spec_of(nb::handle problem) {
  std::string_view text = text_of(problem, "a problem");
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  const size_t op_end = std::min(text.find(' '), text.size());
  return formats::parse_sample(std::string(text.substr(0, op_end)), text.substr(op_end));
}

nb::object str_or_none(std::string_view text) { return text.empty() ? nb::none() : str_of(text); }

void configure(nb::handle manifest, const nb::list& plugins, nb::handle cache_dir,
               AicfDeterminism determinism, bool live, bool watch) {
  core::ContextOptions options{.manifest = path_of(manifest),
                               .cache_folder = path_of(cache_dir),
                               .determinism = determinism,
                               .live = live,
                               .watch = watch};
  for (const nb::handle file : plugins) options.plugin_files.push_back(path_of(file));
  runtime->configure(std::move(options));
}

void reload() {
  Status status = AICF_OK;
  for (const SharedContext& held : runtime->contexts()) {
    const Status own = without_gil([&] { return aicf_reload(held.get()); });
    if (own != AICF_OK) status = own;
  }
  if (status != AICF_OK) throw base::Error(status, aicf_last_error());
}

void free_unused() {
  for (const SharedContext& held : runtime->contexts()) {
    without_gil([&] { held->dispatcher().free_unused(); });
  }
}

const char* kind_of(const core::LoadedVariant& variant) {
  return variant.descriptor().device_kind == AICF_DEVICE_CUDA ? "cuda" : "cpu";
}

nb::list variants() {
  const std::vector<SharedContext> contexts = runtime->contexts();
  const auto registry = contexts.front()->registry();
  nb::list all;
  for (const auto& variant : registry->variants()) {
    core::CallCounts counts{};
    for (const SharedContext& held : contexts) {
      const core::CallCounts own = held->counts_of(variant->id());
      counts.calls += own.calls;
      counts.failures += own.failures;
    }
    all.append(nb::make_tuple(str_of(variant->id()), str_of(variant->descriptor().op),
                              kind_of(*variant), variant->settings().enabled, counts.calls,
                              counts.failures));
  }
  return all;
}

nb::tuple offers() {
  const SharedContext held = runtime->context();
  const auto registry = held->registry();
  nb::list enabled;
  for (const auto& variant : registry->variants()) {
    if (!variant->settings().enabled) continue;
    enabled.append(nb::make_tuple(str_of(variant->descriptor().op), kind_of(*variant),
                                  str_of(variant->plugin().name()),
                                  core::is_foreign(variant->plugin())));
  }
  return nb::make_tuple(held->policy().determinism, enabled);
}

/// Runs `body` on a problem that was written down, without the GIL.
template <class Body>
auto with_problem(nb::handle text, nb::handle device, Body&& body) {
  const formats::ProblemSpec spec = spec_of(text);
  const std::string_view device_name = text_of(device, "device");
  const SharedContext held = runtime->context();
  const GilRelease release;
  core::Problem problem = held->registry()->problem(spec, core::Device::parse(device_name));
  auto result = body(*held, problem);
  return std::pair(std::move(problem), std::move(result));
}

nb::tuple explain(nb::handle text, nb::handle device, nb::handle variant) {
  const std::string_view forced = text_of(variant, "variant");
  const auto [problem, selection] =
      with_problem(text, device, [&](const core::Context& held, const core::Problem& given) {
        return held.explain(given, forced);
      });
  nb::list candidates;
  for (const core::Candidate& candidate : selection.candidates) {
    candidates.append(nb::make_tuple(str_of(candidate.id), str_of(to_string(candidate.fate)),
                                     str_of(candidate.reason)));
  }
  return nb::make_tuple(str_of(to_string(problem.spec())), str_of(problem.device().name()),
                        str_or_none(selection.chosen() != nullptr ? selection.chosen()->id : ""),
                        str_of(to_string(selection.rule)), candidates);
}

nb::tuple tune(nb::handle text, nb::handle device, double seconds, bool again) {
  const harness::TuneOptions options{.again = again, .timer = {.seconds = seconds}};
  harness::validate(options.timer);
  const auto [problem, result] =
      with_problem(text, device, [&](const core::Context& held, const core::Problem& given) {
        return harness::tune(held, given, options);
      });
  if (!problem.is_empty()) result.require_winner();
  const core::Timing* winner = result.entry.find(result.entry.winner);
  return nb::make_tuple(str_of(to_string(problem.spec())), str_or_none(result.entry.winner),
                        winner != nullptr ? winner->time_us : 0.0);
}

template <size_t (core::TuningCache::*Transfer)(const std::string&)>
size_t transfer_tuning(nb::handle path) {
  const std::string file = path_of(path);
  const SharedContext held = runtime->context();
  return without_gil([&] { return (held->tuning().*Transfer)(file); });
}

nb::list read_workload(nb::handle path) {
  nb::list problems;
  for (const formats::WorkloadCase& entry : formats::read_workload(path_of(path))) {
    problems.append(str_of(to_string(entry.problem)));
  }
  return problems;
}

void write_workload(nb::handle path, const nb::list& problems) {
  std::vector<formats::WorkloadCase> cases;
  for (const nb::handle problem : problems) cases.push_back({spec_of(problem)});
  formats::Output(path_of(path), formats::OutputKind::kWorkload)
      .write(formats::format_workload(cases));
}

/// nanobind would gather variable arguments into a tuple and a dict, which a small call can feel.
template <nb::object (*Function)(Runtime&, RawArguments)>
PyObject* fast_call(PyObject* /*module*/, PyObject* const* values, Py_ssize_t positional,
                    PyObject* keywords) {
  try {
    const RawArguments raw{values, static_cast<size_t>(positional), keywords};
    return Function(*runtime, raw).release().ptr();
  } catch (const std::exception&) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

template <nb::object (*Function)(Runtime&, RawArguments)>
PyMethodDef fast_method(const char* name, const char* doc = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(fast_call<Function>)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

constexpr const char* kRunDoc = R"(run(op, /, *inputs, out=None, variant=None, **named)
--

Runs any op, built in or added by a plugin, and returns its output.

Inputs go by position or name and attributes by name, where None stands for absent. An op with
several outputs returns a tuple, and one with none returns None.)";

}  // namespace

NB_MODULE(_native, module) {
  load_adapters();
  runtime = new Runtime;
  nb::register_exception_translator(
      [](const std::exception_ptr& error, void*) { set_python_error(error); });

  static std::array methods{fast_method<run>("run", kRunDoc), fast_method<run_linear>("run_linear"),
                            fast_method<describe>("describe"), fast_method<infer>("infer"),
                            PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();

  module.attr("version") = aicf_version();
  module.attr("recordings") = runtime->recordings();
  module.def("configure", configure, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
  module.def("reload", reload);
  module.def("free_unused", free_unused);
  module.def("variants", variants);
  module.def("offers", offers);
  module.def("revision", [] { return runtime->revision(); });
  module.def("version_of", version_of);
  module.def("explain", explain);
  module.def("tune", tune);
  module.def("export_tuning", transfer_tuning<&core::TuningCache::export_to>);
  module.def("import_tuning", transfer_tuning<&core::TuningCache::import_from>);
  module.def("read_workload", read_workload);
  module.def("write_workload", write_workload);
}

}  // namespace aicf::python
