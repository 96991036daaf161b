#include "harness/check/limits.hpp"

#include <aicf/base/portable.hpp>
#include <algorithm>
#include <cmath>
#include <csignal>
#include <ctime>
#include <set>
#include <thread>

#include "harness/check/arrangement.hpp"
#include "harness/check/sparse.hpp"
#include "platform/address_range.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;

constexpr int64_t kPast32Bits = int64_t{1} << 32;
constexpr size_t kMostFarCases = 12;
constexpr int64_t kMostFarRows = 128;
constexpr double kDearestCorner = 3e7;  // in the units of cost_of
/// A longer batch is left out if the last one shows that it would take more.
constexpr double kMostSecondsForBatch = 2;
/// Of a vast case's tensors and workspace.
constexpr size_t kOpenBytes = size_t{4} << 20;

int64_t elements_in(const TensorSpec& spec) {
  int64_t count = 1;
  for (const int64_t length : spec.shape) count *= length;
  return count;
}

int64_t most_elements(const core::Problem& problem) {
  int64_t most = 0;
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    if (problem.operand(slot)) most = std::max(most, elements_in(*problem.operand(slot)));
  }
  return most;
}

/// The dimension with the largest stride, among those that are stepped along.
std::optional<size_t> outermost(const TensorSpec& spec) {
  std::optional<size_t> found;
  for (size_t dim = 0; dim < spec.shape.size(); ++dim) {
    if (spec.shape[dim] > 1 && (!found || spec.strides[dim] > spec.strides[*found])) found = dim;
  }
  return found;
}

bool is_plainly_strided(const core::Problem& problem) {
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    const std::optional<TensorSpec>& spec = problem.operand(slot);
    if (spec && (spec->format != AICF_FORMAT_STRIDED || base::dtype_size(spec->dtype) == 0 ||
                 std::ranges::any_of(spec->strides, [](int64_t stride) { return stride < 0; }))) {
      return false;
    }
  }
  return true;
}

std::vector<int64_t> lengths_near(const Base& base, int64_t length) {
  std::vector<int64_t> lengths;
  lengths.reserve(base.stretches.size());
  for (const Stretch& stretch : base.stretches) lengths.push_back(stretch.nearest(length));
  return lengths;
}

/// Those with a matrix's two axes first, then by their number of axes, and the plainest before
/// others.
std::vector<const Base*> simplest_first(std::span<const Base> bases) {
  std::vector<const Base*> sorted;
  for (const Base& base : bases) {
    if (is_plainly_strided(base.problem)) sorted.push_back(&base);
  }
  std::ranges::stable_sort(sorted, {}, [](const Base* base) {
    const core::Problem& problem = base->problem;
    const size_t axes = base->stretches.size();
    const bool has_fixed_size =
        std::ranges::count(problem.sizes().last(std::min<size_t>(problem.sizes().size(), 3)), 1) !=
        0;
    return std::tuple(axes < 2 || has_fixed_size, axes, problem.spec().attributes.size());
  });
  return sorted;
}

class LimitCheck {
 public:
  LimitCheck(Lab& lab, std::span<const Base> bases)
      : lab_(&lab), subject_(&lab.subject()), bases_(simplest_first(bases)) {}

  std::optional<Finding> run() {
    for (const Base* base : bases_) try_far_rows(*base);
    // Elsewhere, nothing says that the last rows of a batch can be judged by themselves.
    const bool has_separate_rows = subject_->op().plugin() == nullptr ||
                                   lab_->variant().has_flag(AICF_VARIANT_BATCH_INVARIANT);
    if (!has_separate_rows) return finding_;
    for (const Base* base : bases_) {
      if (has_filled_inputs(base->problem)) continue;
      for (size_t axis = 0; axis < base->stretches.size(); ++axis) {
        if (finding_ || try_long_batches(*base, axis)) return finding_;
      }
    }
    return finding_;
  }

 private:
  SparseResult attempt(const core::Problem& whole, const core::Problem& corner) {
    SparseResult result = run_sparse(*lab_, whole, corner);
    if (result.ran) subject_->count_case();
    if (result.finding) finding_ = as_past_limits(*result.finding);
    return result;
  }

  /// Each stride fits in 32 bits, but the last row's offset does not.
  void try_far_rows(const Base& base) {
    const std::optional<core::Problem> corner = base.at(lengths_near(base, 8));
    if (!corner || cost_of(*corner) > kDearestCorner) return;
    for (size_t slot = 0; slot < corner->op().operand_count(); ++slot) {
      Draft draft = corner->bound();
      TensorSpec* spec = own_operands(draft)[slot];
      const std::optional<size_t> dim = spec != nullptr ? outermost(*spec) : std::nullopt;
      if (!dim || spec->shape[*dim] < 4 || spec->shape[*dim] > kMostFarRows) continue;
      const std::pair kind(slot, spec->shape.size() - *dim);
      if (finding_ || far_kinds_.size() == kMostFarCases || far_kinds_.contains(kind)) continue;
      spec->strides[*dim] += base::round_up(kPast32Bits / (spec->shape[*dim] - 1), 256);
      const std::optional<core::Problem> whole = subject_->accept(std::move(draft), *corner);
      if (!whole) continue;
      far_kinds_.insert(kind);
      attempt(*whole, *corner);
    }
  }

  /// Whether `whole` is `corner` with more rows in front of it, in memory too.
  static bool ends_with(const core::Problem& whole, const core::Problem& corner) {
    if (!differs_only_in_batch_sizes(whole, corner)) return false;
    for (size_t slot = 0; slot < whole.op().operand_count(); ++slot) {
      const std::optional<TensorSpec>& spec = whole.operand(slot);
      for (size_t dim = 0; spec && dim < spec->shape.size(); ++dim) {
        const bool differs = spec->shape[dim] != corner.operand(slot)->shape[dim];
        if (differs && dim != outermost(*spec)) return false;
      }
    }
    return true;
  }

  /// Powers of two that the largest operand's count of elements just passes. 65,535 blocks hold
  /// less than 2^26 elements, or 2^24 rows.
  [[nodiscard]] std::vector<int> rungs() const {
    if (lab_->on_gpu()) return {24, 28, 32};
    return subject_->op().sizes().size() == 1 ? std::vector{20, 26} : std::vector{19, 24};
  }

  /// False if this axis is no batch that the variant lets grow.
  bool try_long_batches(const Base& base, size_t axis) {
    const bool is_product = base.stretches.size() > 2;
    std::vector<int64_t> lengths = lengths_near(base, !lab_->on_gpu() ? 1 : is_product ? 64 : 256);
    const int64_t rows = lengths[axis] = base.stretches[axis].nearest(lab_->on_gpu() ? 40 : 1001);
    const std::optional<core::Problem> corner = base.at(lengths);
    if (!corner || cost_of(*corner) > kDearestCorner) return false;
    const auto reaching = [&](int rung) {
      const int64_t per_row = std::max<int64_t>(1, elements_per_row(base, lengths, axis));
      lengths[axis] = base::round_up((int64_t{1} << rung) / per_row + 1, 256) + rows;
      const std::optional<core::Problem> whole = base.at(lengths);
      return whole && ends_with(*whole, *corner) && subject_->fit(*whole) ? whole : std::nullopt;
    };
    std::optional<std::pair<int, double>> last;  // a rung and its seconds
    for (const int rung : rungs()) {
      if (last && std::ldexp(last->second, rung - last->first) > kMostSecondsForBatch) break;
      const std::optional<core::Problem> whole = reaching(rung);
      if (!whole) break;
      const SparseResult result = attempt(*whole, *corner);
      last.emplace(rung, result.seconds);
      if (!result.ran || result.finding) break;
    }
    return last.has_value();
  }

  /// In the operand that grows fastest with the axis.
  static int64_t elements_per_row(const Base& base, std::vector<int64_t> lengths, size_t axis) {
    constexpr int64_t kRows = int64_t{1} << 20;
    lengths[axis] = kRows;
    const std::optional<core::Problem> problem = base.at(lengths);
    return problem ? most_elements(*problem) / kRows : 1;
  }

  Lab* lab_;
  Subject* subject_;
  std::vector<const Base*> bases_;
  std::set<std::pair<size_t, size_t>> far_kinds_;  // operands and their dimensions from the end
  std::optional<Finding> finding_;
};

/// Whether no right kernel can be done with it before it has gone through billions of elements.
bool needs_billions_of_steps(const core::Problem& problem) {
  return problem.flops() >= kPast32Bits ||
         std::ranges::any_of(problem.outputs(), [](const auto& output) {
           return elements_in(*output) >= kPast32Bits;
         });
}

/// On a fault, or once a kernel is evidently at work, as on clearing a buffer of its own.
void end_process_when_kernel_goes_on() {
  std::signal(SIGSEGV, [](int) { std::_Exit(EXIT_SUCCESS); });
  std::thread([end = std::clock() + CLOCKS_PER_SEC / 20] {
    while (std::clock() < end) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::_Exit(EXIT_SUCCESS);
  }).detach();
}

}  // namespace

Finding as_past_limits(Finding finding) {
  if (finding.rule != Rule::hang && finding.rule != Rule::crash) finding.rule = Rule::overflow;
  finding.notes.emplace_back(
      "it passes all smaller cases: look for a count or an offset in 32 bits, or a capped grid, or "
      "else decline such problems in supported");
  finding.needs_whole_check = true;
  return finding;
}

std::optional<Finding> check_past_limits(Lab& lab, std::span<const Base> bases) {
  return LimitCheck(lab, bases).run();
}

std::vector<std::string> vast_cases(Subject& subject, std::span<const Base> bases) {
  std::vector<std::string> cases;
  for (const Base* base : simplest_first(bases)) {
    if (has_filled_inputs(base->problem)) continue;
    for (size_t axis = 0; axis < base->stretches.size(); ++axis) {
      std::vector<int64_t> lengths = lengths_near(*base, 2);
      lengths[axis] += kPast32Bits;
      std::optional<core::Problem> problem = base->at(lengths);
      if (!problem) continue;
      // A factor of zero would excuse a kernel from the work.
      Draft draft = problem->bound();
      for (const Claim& claim : subject.claims()) {
        if (claim.kind == Claim::Kind::attribute &&
            subject.op().attributes()[claim.index].read_at_launch) {
          draft = claim.removed_from(std::move(draft), subject.op());
        }
      }
      problem = subject.accept(with_each_operand(std::move(draft), densified), *problem);
      if (problem && needs_billions_of_steps(*problem)) cases.push_back(text_of(*problem));
    }
    if (!cases.empty()) break;
  }
  return cases;
}

std::optional<Finding> check_vast_case(Subject& subject, const core::Problem& problem) {
  std::vector<std::unique_ptr<platform::AddressRange>> ranges;
  const auto map_start = [&](size_t bytes) {
    ranges.push_back(
        platform::AddressRange::of(subject.device().id(), std::max(bytes, kOpenBytes)));
    ranges.back()->open(0, kOpenBytes);
    return ranges.back()->data();
  };
  core::CallFrame frame(problem);
  const Buffers layout(problem.op(), frame.call(), 0);
  std::vector<std::byte*> bases;
  for (const Buffer& buffer : layout.buffers()) bases.push_back(map_start(buffer.placement.size));
  const Binding binding(layout, bases);

  end_process_when_kernel_goes_on();
  const core::Prepared prepared(subject.variant(), problem);
  AicfCall call = binding.call();
  call.workspace_size = prepared.workspace_size();
  call.workspace = map_start(call.workspace_size);
  prepared.launch(call);
  return as_past_limits(
      {.message = "launch returns after a small part of a problem with over 2^32 elements",
       .problem = text_of(problem)});
}

}  // namespace aicf::harness
