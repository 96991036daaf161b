#include "python/tools/recording.hpp"

#include <map>

#include "core/model/stated_values.hpp"
#include "core/store/record_key.hpp"
#include "core/store/recorder.hpp"

namespace aicf::python {
namespace {

struct Recorded {
  core::RecordKey key;
  std::string text;
};

using Recordings = std::map<uint64_t, std::vector<Recorded>>;

Recordings& open_recordings() {
  static auto* const recordings = new Recordings;  // threads may be inside calls at exit
  return *recordings;
}

/// A GPU kernel takes a wrong index, which no problem can state.
std::string text_with_values(core::Problem problem, const AicfRequest& request) {
  try {
    problem = core::with_values_of(problem, request);
  } catch (const base::Error& error) {
    if (error.status() != AICF_INVALID_ARGUMENT) throw;
  }
  return to_string(core::Recorder::spec_to_record(problem));
}

void record(const Context& context, const AicfRequest& request) {
  const core::Problem problem = problem_of_request(context, request);
  if (problem.is_empty()) return;
  const core::RecordKey key = core::RecordKey::of(problem);
  const auto lacks_it = [&](const Recordings::value_type& recording) {
    return key.stand_in_among(std::span(recording.second), std::mem_fn(&Recorded::key)) == nullptr;
  };
  if (std::ranges::none_of(open_recordings(), lacks_it)) return;
  const std::string text = without_gil([&] { return text_with_values(problem, request); });
  for (auto& recording : open_recordings()) {
    if (lacks_it(recording)) recording.second.push_back({key, text});
  }
}

}  // namespace

uint64_t start_recording() {
  Recordings& recordings = open_recordings();
  const uint64_t number = recordings.empty() ? 0 : recordings.rbegin()->first + 1;
  recordings[number] = {};
  process_runtime().observer = record;
  return number;
}

nb::list stop_recording(uint64_t number) {
  const std::vector<Recorded> recorded = std::move(open_recordings()[number]);
  open_recordings().erase(number);
  if (open_recordings().empty()) process_runtime().observer = nullptr;
  nb::list problems;
  for (const Recorded& one : recorded) problems.append(str_of(one.text));
  return problems;
}

}  // namespace aicf::python
