#include "harness/check/sparse.hpp"

#include <aicf/base/portable.hpp>
#include <algorithm>
#include <cerrno>
#include <ctime>
#include <numeric>

#include "harness/data/elements.hpp"
#include "platform/address_range.hpp"
#include "platform/cuda/driver.hpp"

namespace aicf::harness {
namespace {

constexpr uint64_t kLargestSparseWorkspace = uint64_t{256} << 20;
/// Elements that are no further apart are copied together, with what lies between them.
constexpr size_t kWidestGap = 4096;

/// One buffer of the whole problem, and where the corner's elements lie in it.
class SparseBuffer {
 public:
  SparseBuffer(const Buffer& whole, const Buffer& corner, AicfDevice device)
      : element_(base::dtype_size(whole.tensor.dtype)),
        // An offset that has wrapped around to below zero must fault, and not hit other memory.
        margin_((size_t{1} << 31) * element_),
        memory_(Memory::of(device)),
        range_(platform::AddressRange::of(
            device, margin_ + whole.placement.size + platform::AddressRange::kPage)) {
    locate(whole, corner);
    for (const Run& run : runs_) range_->open(margin_ + run.begin, run.bytes);
    if (base::element_count(whole.tensor) != base::element_count(corner.tensor)) {
      range_->open_as_scratch(margin_, whole.placement.size);
    }
  }

  [[nodiscard]] std::byte* base() const { return range_->data() + margin_; }

  /// From a buffer of the corner.
  void upload(const std::byte* from, Stream stream) const {
    for (const Run& run : runs_) {
      std::vector<std::byte> bytes(run.bytes, kPoison);
      for (const Place& place : run.places) {
        std::copy_n(from + place.in_corner, element_, &bytes[place.in_whole - run.begin]);
      }
      memory_->upload(base() + run.begin, bytes, stream);
    }
  }

  void download(std::byte* to, Stream stream) const {
    for (const Run& run : runs_) {
      std::vector<std::byte> bytes(run.bytes);
      memory_->download(bytes, base() + run.begin, stream);
      for (const Place& place : run.places) {
        std::copy_n(&bytes[place.in_whole - run.begin], element_, to + place.in_corner);
      }
    }
  }

 private:
  struct Place {
    size_t in_whole;
    size_t in_corner;
  };
  struct Run {
    size_t begin;
    size_t bytes = 0;
    std::vector<Place> places{};
  };

  void locate(const Buffer& whole, const Buffer& corner) {
    const std::span<const int64_t> shape = base::shape_of(corner.tensor);
    TensorDesc view = whole.tensor;
    view.shape = shape.data();
    int64_t first = 0;
    for (int dim = 0; dim < view.ndim; ++dim) {
      first += (whole.tensor.shape[dim] - shape[dim]) * view.stride[dim];
    }
    std::vector<Place> places;
    for (int64_t index = 0, count = base::element_count(view); index < count; ++index) {
      places.push_back(
          {whole.placement.origin + (first + base::offset_of(view, shape, index)) * element_,
           corner.placement.origin + base::offset_of(corner.tensor, shape, index) * element_});
    }
    std::ranges::sort(places, {}, &Place::in_whole);
    for (const Place& place : places) {
      if (runs_.empty() || place.in_whole > runs_.back().begin + runs_.back().bytes + kWidestGap) {
        runs_.push_back({place.in_whole});
      }
      runs_.back().bytes = place.in_whole + element_ - runs_.back().begin;
      runs_.back().places.push_back(place);
    }
  }

  size_t element_;
  size_t margin_;
  std::unique_ptr<Memory> memory_;
  std::unique_ptr<platform::AddressRange> range_;
  std::vector<Run> runs_;
};

/// Right after a launch has failed.
bool lacks_memory(const Lab& lab) {
  if (errno == ENOMEM) return true;
  if (!lab.on_gpu()) return false;
  size_t free = 0;
  size_t total = 0;
  return platform::cuda::try_call("cuMemGetInfo_v2", &free, &total) == platform::cuda::kSuccess &&
         free < kLargestSparseWorkspace;
}

TrialResult launch_sparsely(Lab& lab, const core::Problem& whole, const core::Problem& corner,
                            double& seconds) {
  const std::unique_ptr<State> state = State::prepare(lab, whole);
  if (!state || state->workspace_size() > kLargestSparseWorkspace) return {.ran = false};
  const auto exercise = lab.exercise(corner, DataKind::noise, 0);
  const core::CallFrame frame(whole);
  const Buffers layout(whole.op(), frame.call(), 0);
  Rig& rig = lab.rig();
  rig.arrange(exercise->layout(), state->workspace_size());
  rig.load(exercise->data());
  Snapshot snapshot = rig.read();

  std::vector<SparseBuffer> buffers;
  std::vector<std::byte*> bases;
  for (const Buffer& buffer : layout.buffers()) {
    const size_t index = buffers.size();
    buffers.emplace_back(buffer, exercise->layout().buffers()[index], buffer.tensor.device);
    buffers.back().upload(snapshot.buffers[index].data(), rig.stream());
    bases.push_back(buffers.back().base());
  }
  const Binding binding(layout, bases);
  AicfCall call = rig.call();
  call.inputs = binding.call().inputs;
  call.outputs = binding.call().outputs;

  rig.wait();
  lab.subject().announce(step::sparse);
  const std::clock_t begun = std::clock();
  try {
    errno = 0;
    state->launch(call);
  } catch (const LaunchFailure&) {
    if (lacks_memory(lab)) return {.ran = false};
    throw;
  }
  rig.wait();
  seconds = static_cast<double>(std::clock() - begun) / CLOCKS_PER_SEC;
  for (size_t index = 0; index < buffers.size(); ++index) {
    buffers[index].download(snapshot.buffers[index].data(), rig.stream());
  }
  exercise->consult_reference(0.25);
  return {.finding = exercise->judge(snapshot)};
}

}  // namespace

SparseResult run_sparse(Lab& lab, const core::Problem& whole, const core::Problem& corner) {
  SparseResult result;
  try {
    static_cast<TrialResult&>(result) = run_trial(lab, {whole}, [&]() -> TrialResult {
      try {
        return launch_sparsely(lab, whole, corner, result.seconds);
      } catch (const PrepareFailure&) {
        return {.ran = false};  // a host passes over a variant that cannot prepare
      }
    });
  } catch (const base::Error&) {
    return {{.ran = false}};
  }
  if (!result.finding) return result;
  if (std::optional<Mismatch>& mismatch = result.finding->mismatch) {
    for (size_t slot = 0; slot < whole.op().operand_count(); ++slot) {
      if (mismatch->operand != whole.op().operand(slot).name) continue;
      for (size_t dim = 0; dim < mismatch->coordinates.size(); ++dim) {
        mismatch->coordinates[dim] +=
            whole.operand(slot)->shape[dim] - corner.operand(slot)->shape[dim];
      }
    }
  }
  result.finding->map.clear();
  return result;
}

}  // namespace aicf::harness
