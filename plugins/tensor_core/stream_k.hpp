// Shares out the jobs of a persistent kernel. When the last wave would leave clusters idle, those
// *helpers* do the first steps of its jobs ahead of time, and hand their accumulators on:
//
//   helper   │ job 0 ........ │ 6a │ 7a │ job 3 ........ │
//   owner    │ job 1 ........ │ job 4 ........ │ 6b .... │
//   owner    │ job 2 ........ │ job 5 ........ │ 7b .... │
//
// Each sum is still taken in the order of K, so the result has the same bits as without stream-K.
// A part is handed on about a wave before it is needed. The grid is no larger than the stream's
// context holds at once, so every block starts, in whatever order, once other kernels make room.
// Parts go to clusters with higher indices, which GPUs start later, so they need not even wait for
// that room.
#pragma once

#include <aicf/sdk/portable.hpp>
#include <algorithm>

namespace aicf::tensor_core {

/// Stages [first, last) along K.
struct Steps {
  int first;
  int last;

  AICF_HOST_DEVICE constexpr int count() const { return last - first; }
};

/// What one cluster does of one job.
struct Leg {
  int job;
  Steps steps;
};

/// What changing hands costs, as numbers of steps.
struct StreamKCosts {
  int hand_on;
  int take_over;
  int shortest_part;  // however few its steps, since its sums must be written
};

class StreamK {
 public:
  /// Every cluster does whole jobs.
  constexpr StreamK(int jobs, int steps, int resident_clusters)
      : steps_(steps),
        clusters_(std::min(jobs, resident_clusters)),
        full_waves_(jobs / clusters_),
        helpers_(clusters_ - jobs % clusters_),
        last_wave_(jobs % clusters_ == 0 ? 0 : steps) {}

  /// Cuts the jobs of the last wave in the way that ends soonest, if any way helps.
  constexpr void balance(const StreamKCosts& costs) {
    constexpr int kMostParts = 7;
    for (int parts = 1; owners() > 0 && parts <= std::min(full_waves_, kMostParts); ++parts) {
      if (parts > 1 && parts * owners() > helpers_) break;  // a helper that waits has one part
      const int each = sdk::ceil_div(parts * owners(), helpers_);
      const int overhead = costs.hand_on + (parts > 1 ? costs.take_over : 0);
      const int length = (steps_ + costs.take_over - each * overhead) / (each + parts);
      const int time = std::max(each * std::max(length + overhead, costs.shortest_part),
                                steps_ - parts * length + costs.take_over);
      if (length <= 0 || time >= last_wave_) continue;
      early_parts_ = parts;
      early_steps_ = length;
      last_wave_ = time;
    }
  }

  AICF_HOST_DEVICE constexpr int clusters() const { return clusters_; }
  /// The jobs that change hands are the last ones, from `first_split_job`.
  AICF_HOST_DEVICE constexpr int split_jobs() const { return early_parts_ > 0 ? owners() : 0; }
  AICF_HOST_DEVICE constexpr int first_split_job() const { return full_waves_ * clusters_; }
  /// How long the busiest cluster takes, as a number of whole jobs.
  constexpr double waves() const { return full_waves_ + static_cast<double>(last_wave_) / steps_; }

  /// The legs of one cluster: a job of each full wave, with `extra_` others before wave `at_`.
  class Route {
   public:
    AICF_HOST_DEVICE constexpr Route(const StreamK& stream_k, int cluster)
        : stream_k_(stream_k), cluster_(cluster), at_(stream_k.full_waves_) {
      const int parts = stream_k.early_parts_ * stream_k.owners();
      if (cluster >= stream_k.helpers_) {
        extra_ = 1;
      } else if (cluster < parts) {
        extra_ = sdk::ceil_div(parts - cluster, stream_k.helpers_);
        at_ -= stream_k.early_parts_ - cluster / stream_k.owners();
      }
    }

    AICF_HOST_DEVICE constexpr int size() const { return stream_k_.full_waves_ + extra_; }

    AICF_HOST_DEVICE constexpr Leg operator[](int index) const {
      if (index < at_ || index >= at_ + extra_) {
        const int wave = index < at_ ? index : index - extra_;
        return {wave * stream_k_.clusters_ + cluster_, {0, stream_k_.steps_}};
      }
      const int part = stream_k_.early_parts_ - (stream_k_.full_waves_ - at_);
      const int first = part * stream_k_.early_steps_;
      if (cluster_ >= stream_k_.helpers_) {
        return {stream_k_.first_split_job() + cluster_ - stream_k_.helpers_,
                {first, stream_k_.steps_}};
      }
      const int owner = cluster_ + (index - at_) * stream_k_.helpers_ - part * stream_k_.owners();
      return {stream_k_.first_split_job() + owner, {first, first + stream_k_.early_steps_}};
    }

   private:
    const StreamK& stream_k_;
    int cluster_;
    int at_;
    int extra_ = 0;
  };

 private:
  AICF_HOST_DEVICE constexpr int owners() const { return clusters_ - helpers_; }

  int steps_;
  int clusters_;
  int full_waves_;
  int helpers_;
  int last_wave_;        // what it adds to the busiest cluster's time, in steps
  int early_parts_ = 0;  // of each job of the last wave, before its owner's
  int early_steps_ = 0;  // in each of them
};

}  // namespace aicf::tensor_core
