// Cases that vary the lengths: short, on the edges of tiles, aligned, as in models, and large.
#include <algorithm>
#include <bit>

#include "harness/check/arrangement.hpp"
#include "harness/check/planner.hpp"

namespace aicf::harness {
namespace {

/// A grid's y and z end at 65,535 blocks. These need more with 1, 16 and 64 rows to a block.
constexpr std::array<int64_t, 3> kPastGrids{65537, 1048583, 4194319};
constexpr std::array<int64_t, 24> kEdgeLengths{23,   24,   31,   32,   33,   48,   63,    64,
                                               65,   100,  127,  129,  255,  257,  511,   513,
                                               1000, 1023, 1025, 2049, 4099, 8193, 16385, 32769};
constexpr int64_t kLargestSmallBatch = 17;

class SizePlanner {
 public:
  explicit SizePlanner(Planner& planner)
      : planner_(&planner), random_(&planner.random()), axes_(planner.usual_axes()) {}

  void run() {
    add_aligned();
    for (size_t axis = 0; axis < axes_; ++axis) add_lengths_of(axis);
    add_every_axis_of_other_bases();
  }

 private:
  /// Fast paths come both with the optional features and without, so the cases take turns.
  MaybeProblem in_next_style(const MaybeProblem& problem) {
    return turn_++ % 2 == 0 ? planner_->plain(problem) : planner_->with_some_claims(problem, 2);
  }

  /// The other axes are from `shortest` to `longest`.
  MaybeProblem with_axis(size_t axis, int64_t length, int64_t shortest, int64_t longest) {
    Lengths lengths;
    while (lengths.size() < axes_) lengths.push_back(random_->between(shortest, longest));
    lengths[axis] = length;
    return planner_->usual_at(lengths, kOrdinaryCost, axis);
  }

  /// Only then does reading one element too many reach a guard page.
  MaybeProblem ending_on_pages(const MaybeProblem& problem) {
    if (planner_->on_gpu()) return problem;
    const MaybeProblem moved = planner_->edited(
        problem, [](Draft draft) { return with_each_operand(std::move(draft), ending_on_page); });
    return moved ? moved : problem;
  }

  void add_lengths_of(size_t axis) {
    for (int64_t length = 0; length <= kLargestSmallBatch; ++length) {
      planner_->add_brief(ending_on_pages(in_next_style(with_axis(axis, length, 2, 11))));
      const int64_t other = axes_ > 2 ? 128 : 1024;
      planner_->add_brief(in_next_style(with_axis(axis, length, other, other)));
      ++turn_;
    }
    for (const int64_t length : {0, 1, 3}) planner_->add(with_axis(axis, length, 20, 70));
    for (const int64_t length : kEdgeLengths) {
      const MaybeProblem problem = in_next_style(with_axis(axis, length, 2, length > 300 ? 5 : 11));
      planner_->add_brief(random_->one_in(2) ? ending_on_pages(problem) : problem);
    }
    for (const int64_t width : kModelWidths) {
      const MaybeProblem problem = with_axis(axis, width, 2, 4);
      const bool is_usual = width % 768 == 0 || std::has_single_bit(static_cast<uint64_t>(width));
      planner_->add_brief(in_next_style(problem));
      if (is_usual && width <= 4096)
        planner_->add_brief(in_next_style(with_axis(axis, width, 8, 8)));
    }
    for (const int64_t length : std::span(kPastGrids).first(planner_->on_gpu() ? 3 : 2)) {
      planner_->add_brief(planner_->plain(with_axis(axis, length, 2, 2)));
    }
    const int64_t longest = planner_->next_usual().stretches[axis].longest;
    if (longest < kLongestSearched) planner_->add(with_axis(axis, longest, 2, 11));
  }

  void add_aligned() {
    for (int64_t tile = 4; tile <= 256; tile *= 2) {
      const double limit = planner_->large_cost();
      const bool dear = axes_ > 2 && tile > 64 && !planner_->on_gpu();
      planner_->add_brief(planner_->plain(planner_->usual_at(Lengths(axes_, tile), limit)));
      planner_->add_brief(
          planner_->with_some_claims(planner_->usual_at(Lengths(axes_, tile), limit), 1));
      // Oblong, so that taking one length for another shows.
      for (size_t axis = 0; axis < axes_ && !(dear && tile > 128); ++axis) {
        Lengths lengths(axes_, tile);
        lengths[axis] *= 2;
        if (!dear) lengths[(axis + 1) % axes_] *= 3;
        const MaybeProblem problem = planner_->usual_at(lengths, limit);
        tile == 32 ? planner_->add(problem) : planner_->add_brief(in_next_style(problem));
      }
    }
    // One axis is ragged or short, and the others are whole tiles.
    for (size_t axis = 0; axis < axes_; ++axis) {
      for (const auto& [tile, odd] : {std::pair(128, 37), {256, 32}, {256, 5}, {512, 8}}) {
        Lengths lengths(axes_, tile);
        lengths[axis] = odd;
        planner_->add_brief(in_next_style(planner_->usual_at(lengths, planner_->large_cost())));
      }
    }
  }

  /// Such as a GEMM's batch, or the one axis of a vector.
  void add_every_axis_of_other_bases() {
    std::set<size_t> known{axes_};
    for (const Base& base : planner_->bases()) {
      const size_t axes = base.stretches.size();
      if (!known.insert(axes).second) continue;
      for (size_t axis = 0; axis < axes; ++axis) {
        const auto add = [&](int64_t length) {
          Lengths lengths(axes, 2);
          lengths[axis] = length;
          planner_->add_brief(planner_->sized(base, lengths, kOrdinaryCost, axis));
        };
        for (const int64_t length : {0, 1, 17, 64, 257, 65537}) add(length);
        if (axes != 1) continue;
        for (const int64_t length : {2, 3, 4, 7, 8, 15, 16, 768, 4096, 65536, 1 << 20}) add(length);
      }
    }
  }

  Planner* planner_;
  base::Random* random_;
  size_t axes_;
  size_t turn_ = 0;
};

MaybeProblem large_problem(Planner& planner, const Base& base, unsigned long_axes) {
  // Just over a tile, so that the long axes can be long.
  const int64_t brief = planner.on_gpu() ? 130 : 18;
  Lengths lengths;
  for (const Stretch& stretch : base.stretches) {
    const bool is_long = (long_axes >> lengths.size() % 32 & 1) != 0;
    const int64_t least = is_long ? stretch.longest / 2 : brief;
    lengths.push_back(stretch.nearest(planner.random().between(least, least + least / 2)));
  }
  // A lone axis is the whole tensor, so it must go beyond the range that was searched.
  if (lengths.size() == 1 && base.stretches[0].longest >= kLongestSearched) {
    lengths[0] *= planner.on_gpu() ? 24 : 6;
  }
  const bool one_of_many = lengths.size() > 1 && std::has_single_bit(long_axes);
  for (size_t axis = 0; axis < lengths.size() && lengths.size() > 3; ++axis) {
    const Stretch& stretch = base.stretches[axis];
    if (stretch.axis.is_outer && one_of_many && 1U << axis % 32 == long_axes) {
      lengths[axis] = stretch.nearest(planner.random().between(130, 300));
      return planner.sized(base, lengths, planner.large_cost() / 2, axis);
    }
  }
  return planner.sized(base, lengths, planner.large_cost() / (one_of_many ? 2 : 1));
}

}  // namespace

void add_size_cases(Planner& planner) { SizePlanner(planner).run(); }

// Under a calibrated tolerance, a sum that is kept in 16 bits shows only if it is long and its
// terms have one sign. These come first, since a reference that proves slow declines later ones.
void add_long_sum_cases(Planner& planner) {
  for (size_t axis = 0; axis < planner.usual_axes(); ++axis) {
    planner.on_bases(1, [&](const Base& base) {
      if (base.stretches.size() != planner.usual_axes()) return false;
      if (base::dtype_bits(first_dtype(base.problem)) > 16) return false;
      Lengths lengths;
      for (const Stretch& stretch : base.stretches) {
        lengths.push_back(
            stretch.nearest(stretch.axis.is_outer && planner.usual_axes() > 3 ? 1 : 32));
      }
      for (const int64_t length : {4096, 2048, 1024}) {
        lengths[axis] = base.stretches[axis].nearest(length);
        const MaybeProblem problem = planner.sized(base, lengths, 4 * planner.large_cost(), axis);
        if (problem) return planner.add_first(problem, DataKind::unit);
      }
      return false;
    });
  }
}

// Bases with the usual number of axes get every choice of long ones, and others all of them long.
void add_large_cases(Planner& planner) {
  constexpr size_t kMostAxes = 3;
  for (size_t axes = 1; axes <= kMostAxes; ++axes) {
    const unsigned all = (1U << axes) - 1;
    const bool usual = axes == planner.usual_axes();
    for (unsigned choice = usual ? 1 : all; choice <= all; ++choice) {
      planner.on_bases(1, [&](const Base& base) {
        if (base.stretches.size() != axes) return false;
        const MaybeProblem problem = large_problem(planner, base, choice);
        // On a GPU, a long axis beside short ones is where work is split and gathered again.
        const bool repeats =
            usual && (planner.on_gpu() ? std::has_single_bit(choice) : choice == all);
        return repeats ? planner.add(problem) : planner.add_brief(problem);
      });
    }
  }
  // More axes are each long alone, and then the inner ones together.
  for (size_t axis = 0;
       planner.usual_axes() > kMostAxes && axis <= std::min<size_t>(planner.usual_axes(), 16);
       ++axis) {
    const Base& base = planner.next_usual();
    planner.add_brief(large_problem(planner, base, axis < planner.usual_axes() ? 1U << axis : ~0U));
  }
}

}  // namespace aicf::harness
