#include "harness/check/protocol.hpp"

namespace aicf::harness {

std::string to_fields(const Job& job) {
  using core::number_text;
  const CheckOptions& options = job.options;
  std::string fields = core::fields_of(
      {number_text(job.task), job.path, options.manifest, options.device, number_text(options.seed),
       number_text(options.quick), options.problem, number_text(options.data)});
  for (const auto* list : {&job.variants, &options.extra_files, &options.workloads}) {
    core::append_list(fields, *list);
  }
  if (const auto& settings = options.for_gate) {
    core::append_fields(fields, {settings->options_json, settings->manifest_folder,
                                 settings->cache_folder, settings->plugin_folder});
  }
  return fields;
}

Job read_job(core::Fields fields) {
  Job job{.task = fields.choice<Task>(),
          .path = fields.text(),
          .options = {.manifest = fields.text(),
                      .device = fields.text(),
                      .seed = fields.number<uint64_t>(),
                      .quick = fields.choice<bool>(),
                      .problem = fields.text(),
                      .data = fields.choice<DataKind>()}};
  for (auto* list : {&job.variants, &job.options.extra_files, &job.options.workloads}) {
    *list = fields.list();
  }
  if (!fields.rest().empty()) {
    job.options.for_gate = loader::HostSettings{.options_json = fields.text(),
                                                .manifest_folder = fields.text(),
                                                .cache_folder = fields.text(),
                                                .plugin_folder = fields.text()};
  }
  return job;
}

void announce(core::WorkerChannel& parent, const Step& step) {
  using core::number_text;
  if (step.doing.empty()) return parent.show_life();
  parent.announce(step.doing,
                  core::fields_of({step.problem, number_text(step.data), number_text(step.cases),
                                   number_text(step.is_of_plugin)}));
}

Step last_step_of(const core::WorkerDeath& death) {
  core::Fields fields(death.details);
  return {death.step, fields.text(), fields.choice<DataKind>(), fields.number<size_t>(),
          fields.choice<bool>()};
}

}  // namespace aicf::harness
