#include <aicf/tune.h>

#include <algorithm>
#include <cstring>

#include "core/api/barrier.hpp"
#include "formats/error.hpp"
#include "harness/race/tuner.hpp"
#include "platform/cuda/driver.hpp"

namespace aicf::harness {
namespace {

TuneOptions read_options(const AicfTuneOptions* given) {
  if (given == nullptr) return {};
  core::check_size(given, sizeof given->struct_size, AICF_TUNE_OPTIONS_SIZE, "AicfTuneOptions");
  AicfTuneOptions known{};
  std::memcpy(&known, given, std::min(given->struct_size, AICF_TUNE_OPTIONS_SIZE));
  TuneOptions options{.again = (known.flags & AICF_TUNE_AGAIN) != 0};
  if (known.seconds != 0) options.timer.seconds = known.seconds;
  validate(options.timer);
  return options;
}

bool is_capturing(const core::Device& device, Stream stream) {
  if (!device.is_gpu()) return false;
  const core::DeviceScope scope(device);
  int status = 0;
  platform::cuda::check(platform::cuda::driver().stream_is_capturing(stream, &status),
                        "asking whether the stream is capturing");
  return status != 0;
}

void tune_request(const core::Context& context, const AicfRequest& request,
                  const TuneOptions& options) {
  const core::Problem problem = core::Problem::of(context.registry()->op(request.op), request);
  if (is_capturing(problem.device(), request.stream)) {
    formats::reject("{} cannot be tuned while its stream is capturing", problem.describe());
  }
  tune(context, problem, options).require_winner();
}

}  // namespace
}  // namespace aicf::harness

AicfStatus AICF_CALL aicf_tune(AicfContext* context, const AicfRequest* request,
                               const AicfTuneOptions* options) {
  using namespace aicf;
  return core::status_of([&] {
    harness::tune_request(core::context_of(context), core::checked(request),
                          harness::read_options(options));
  });
}
