#include "python/tools/tools.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <utility>

#include "core/gate/build.hpp"
#include "core/model/stated_values.hpp"
#include "core/model/workloads.hpp"
#include "formats/op_names.hpp"
#include "formats/output.hpp"
#include "formats/workload.hpp"
#include "harness/race/tuner.hpp"
#include "python/native/call.hpp"
#include "python/native/fast_method.hpp"
#include "python/tools/recording.hpp"

namespace aicf::python {
namespace {

formats::ProblemSpec spec_of(nb::handle problem) {
  return formats::parse_line(text_of(problem, "a problem"));
}

nb::object str_or_none(std::string_view text) { return text.empty() ? nb::none() : str_of(text); }

/// The call's problem as text, and the name of its device. It runs nothing.
nb::object problem_of(Runtime& runtime, RawArguments raw) {
  Request request(runtime, raw);
  view_without_running(request);
  const core::Problem problem = without_gil([&] {
    return core::with_values_of(problem_of_request(request.context(), request.get()),
                                request.get());
  });
  return nb::make_tuple(str_of(to_string(problem.spec())), str_of(problem.device().name()));
}

nb::tuple offers() {
  const SharedContext held = process_runtime().context();
  const auto registry = core_of(*held).registry();
  nb::list enabled;
  for (const auto& variant : registry->variants()) {
    if (!variant->settings().enabled || !variant->plugin().withdrawal().empty()) continue;
    enabled.append(nb::make_tuple(
        str_of(variant->descriptor().op), kind_name(variant->descriptor().device_kind),
        str_of(variant->plugin().name()), core::is_foreign(variant->plugin())));
  }
  return nb::make_tuple(held->determinism(), enabled);
}

/// Runs `body` on a problem that was written down, without the GIL.
template <class Body>
auto with_problem(nb::handle text, nb::handle device, Body&& body) {
  const formats::ProblemSpec spec = spec_of(text);
  const std::string_view device_name = text_of(device, "device");
  const SharedContext held = process_runtime().context();
  const GilRelease release;
  core::Problem problem =
      core_of(*held).registry()->problem(spec, core::Device::parse(device_name));
  auto result = body(core_of(*held), problem);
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
  const SharedContext held = process_runtime().context();
  return without_gil([&] { return (core_of(*held).tuning().*Transfer)(file); });
}

nb::list read_workload(nb::handle path, nb::handle device) {
  const std::string file = path_of(path);
  const auto of_model = [&] {  // for which alone the plugins are loaded
    const SharedContext held = process_runtime().context();
    return core::read_cases(file, *core_of(*held).registry(),
                            core::Device::parse(text_of(device, "device")));
  };
  nb::list problems;
  for (const auto& entry : formats::names_model(file) ? of_model() : formats::read_workload(file)) {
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

}  // namespace

void add_tools(nb::module_& module) {
  static std::array methods{fast_method<problem_of>("problem_of"), PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();
  module.def("offers", offers);
  module.def("start_recording", start_recording);
  module.def("stop_recording", stop_recording);
  module.def("explain", explain);
  module.def("tune", tune);
  module.def("export_tuning", transfer_tuning<&core::TuningCache::export_to>);
  module.def("import_tuning", transfer_tuning<&core::TuningCache::import_from>);
  module.def("read_workload", read_workload);
  module.def("write_workload", write_workload);
  module.def("dtype_name", [](nb::handle text) {
    return str_of(base::dtype_name(base::parse_dtype(text_of(text, "a dtype"))));
  });
  module.def("with_own_dtype_names", [](nb::handle signature) {
    return str_of(base::with_own_dtype_names(text_of(signature, "the signature")));
  });
  module.def("op_known_as",
             [](nb::handle name) { return str_of(formats::op_known_as(text_of(name, "a name"))); });
}

}  // namespace aicf::python
