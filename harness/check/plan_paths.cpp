// Kernels take paths of their own at some shapes, and each path may forget a claim, a layout or a
// kind of value. These cases cross such shapes with those.
#include "harness/check/arrangement.hpp"
#include "harness/check/planner.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;

/// As a multiple of `large_cost`: what fills no cache, and so may be streamed.
constexpr double kUncachedCost = 3.2;

class PathPlanner {
 public:
  explicit PathPlanner(Planner& planner) : planner_(&planner), axes_(planner.usual_axes()) {}

  void run() {
    for (size_t axis = 0; axis < axes_; ++axis) {
      for (const int64_t few : {1, 4}) {
        Lengths lengths(axes_, 64);
        lengths[axis] = few;
        const MaybeProblem problem = at(lengths, kOrdinaryCost);
        cross_with_features(problem);
        if (few == 1) cross_with_data(problem);
      }
    }
    cross_with_features(planner_->plain(planner_->aligned(planner_->next_usual())));
    Lengths ragged;
    while (ragged.size() < axes_) ragged.push_back(planner_->random().between(260, 320) | 1);
    cross_with_features(at(ragged, planner_->large_cost() / 4));
    add_layers();
    if (!planner_->on_gpu()) add_uncached();
    add_ragged_batches();
  }

 private:
  MaybeProblem at(const Lengths& lengths, double limit) {
    return planner_->plain(planner_->usual_at(lengths, limit));
  }

  MaybeProblem with_all_claims(const MaybeProblem& problem) {
    return planner_->with_some_claims(problem, 1);
  }

  MaybeProblem misaligned(const MaybeProblem& problem) {
    return planner_->edited(problem, [](Draft draft) {
      return with_each_operand(std::move(draft), [](TensorSpec spec) {
        return twisted(std::move(spec), Twist::shifted);
      });
    });
  }

  void cross_with_features(const MaybeProblem& problem) {
    const MaybeProblem whole = with_all_claims(problem);
    planner_->add(whole);
    planner_->add_brief(misaligned(problem));
    for (size_t slot = 0; problem && slot < planner_->op().operand_count(); ++slot) {
      if (!problem->operand(slot)) continue;
      planner_->add_brief(planner_->edited(problem, twisting(slot, Twist::transposed)));
    }
    for (const AicfAttrDesc* factor : planner_->factors()) {
      const auto zero = [&](Draft draft) { return with_attribute(std::move(draft), *factor, "0"); };
      for (const Claim& claim : planner_->claims()) {
        if (claim.kind != Claim::Kind::operand) continue;
        planner_->add_brief(planner_->edited(planner_->with(problem, claim), zero),
                            DataKind::unread);
      }
    }
  }

  void cross_with_data(const MaybeProblem& problem) {
    for (const DataKind kind : planner_->data_kinds()) planner_->add_brief(problem, kind);
  }

  /// Tokens through a layer: the first axis counts them, and all others are wide.
  void add_layers() {
    if (axes_ < 2) return;
    const bool products = axes_ > 2;
    const double limit = 2 * planner_->large_cost();
    const auto layer = [&](int64_t tokens, int64_t width) {
      Lengths lengths(axes_, width);
      lengths[0] = tokens;
      return at(lengths, limit);
    };
    for (const int64_t width : {768, 1024, 2048, 4096}) {
      const bool is_dear = products && width > 1024 && !planner_->on_gpu();
      if (is_dear && width > 2048) continue;
      planner_->add_brief(with_all_claims(layer(1, width)));
      if (!is_dear) planner_->add_brief(layer(products ? 4 : 128, width));
    }
    // A kernel may keep what it has made of a large weight.
    planner_->add(products ? layer(2, 768) : with_all_claims(layer(512, 1024)));
  }

  /// Many rows, a few past a whole tile, of widths that are whole tiles.
  void add_ragged_batches() {
    if (axes_ < 2) return;
    for (const auto& [rows, width] : {std::pair(1027, 128), {131, 256}}) {
      Lengths lengths(axes_, width);
      lengths[0] = rows;
      planner_->add_brief(at(lengths, planner_->large_cost()));
    }
  }

  void add_uncached() {
    if (axes_ == 0 || axes_ > 2) return;
    const Base& base = planner_->next_usual();
    const double limit = kUncachedCost * planner_->large_cost();
    Lengths lengths(axes_, 1);
    lengths.back() = 9000011;
    for (auto dear = base.at(lengths); dear && cost_of(*dear) > limit && lengths.back() > 1;
         dear = base.at(lengths)) {
      lengths.back() = lengths.back() * 3 / 4;
    }
    const MaybeProblem problem = planner_->plain(planner_->sized(base, lengths, limit, axes_ - 1));
    if (!planner_->add_brief(misaligned(problem))) planner_->add_brief(problem);
  }

  Planner* planner_;
  size_t axes_;
};

}  // namespace

void add_path_cases(Planner& planner) { PathPlanner(planner).run(); }

}  // namespace aicf::harness
