// Stream-K: shares out the jobs of a persistent kernel. When the last wave would leave clusters
// idle, those peers do the first steps of its jobs ahead of time, and pass the partial sums to the
// cluster that finishes the tile:
//
//   peer       │ job 0 ........ │ 6a │ 7a │ job 3 ........ │
//   finisher   │ job 1 ........ │ job 4 ........ │ 6b .... │
//   finisher   │ job 2 ........ │ job 5 ........ │ 7b .... │
//
// Each sum is still taken in the order of K, so the result has the same bits as without stream-K.
// A part is stored about a wave before it is needed. The grid is no larger than the stream's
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

/// What one cluster does of one job: all of K, or a part.
struct WorkUnit {
  int job;
  Steps steps;
};

/// What passing partial sums on costs, as numbers of steps.
struct StreamKCosts {
  int store_partial;
  int load_partial;
  int shortest_part;  // however few its steps, since its sums must be written
};

class StreamK {
 public:
  /// Every cluster does whole jobs.
  constexpr StreamK(int jobs, int steps, int resident_clusters)
      : steps_(steps),
        clusters_(std::min(jobs, resident_clusters)),
        full_waves_(jobs / clusters_),
        peers_(clusters_ - jobs % clusters_),
        last_wave_(jobs % clusters_ == 0 ? 0 : steps) {}

  /// Cuts the jobs of the last wave in the way that ends soonest, if any way helps.
  constexpr void balance(const StreamKCosts& costs) {
    constexpr int kMostParts = 7;
    for (int parts = 1; finishers() > 0 && parts <= std::min(full_waves_, kMostParts); ++parts) {
      if (parts > 1 && parts * finishers() > peers_) break;  // a peer that waits has one part
      const int each = sdk::ceil_div(parts * finishers(), peers_);
      const int overhead = costs.store_partial + (parts > 1 ? costs.load_partial : 0);
      const int length = (steps_ + costs.load_partial - each * overhead) / (each + parts);
      const int time = std::max(each * std::max(length + overhead, costs.shortest_part),
                                steps_ - parts * length + costs.load_partial);
      if (length <= 0 || time >= last_wave_) continue;
      early_parts_ = parts;
      early_steps_ = length;
      last_wave_ = time;
    }
  }

  AICF_HOST_DEVICE constexpr int clusters() const { return clusters_; }
  /// The jobs that are split are the last ones, from `first_split_job`.
  AICF_HOST_DEVICE constexpr int split_jobs() const { return early_parts_ > 0 ? finishers() : 0; }
  AICF_HOST_DEVICE constexpr int first_split_job() const { return full_waves_ * clusters_; }
  /// How long the busiest cluster takes, as a number of whole jobs.
  constexpr double waves() const { return full_waves_ + static_cast<double>(last_wave_) / steps_; }

  /// The work units of one cluster: a job of each full wave, with `extra_` others before wave
  /// `at_`.
  class Share {
   public:
    AICF_HOST_DEVICE constexpr Share(const StreamK& stream_k, int cluster)
        : stream_k_(stream_k), cluster_(cluster), at_(stream_k.full_waves_) {
      const int parts = stream_k.early_parts_ * stream_k.finishers();
      if (cluster >= stream_k.peers_) {
        extra_ = 1;
      } else if (cluster < parts) {
        extra_ = sdk::ceil_div(parts - cluster, stream_k.peers_);
        at_ -= stream_k.early_parts_ - cluster / stream_k.finishers();
      }
    }

    AICF_HOST_DEVICE constexpr int size() const { return stream_k_.full_waves_ + extra_; }

    AICF_HOST_DEVICE constexpr WorkUnit operator[](int index) const {
      if (index < at_ || index >= at_ + extra_) {
        const int wave = index < at_ ? index : index - extra_;
        return {wave * stream_k_.clusters_ + cluster_, {0, stream_k_.steps_}};
      }
      const int part = stream_k_.early_parts_ - (stream_k_.full_waves_ - at_);
      const int first = part * stream_k_.early_steps_;
      if (cluster_ >= stream_k_.peers_) {
        return {stream_k_.first_split_job() + cluster_ - stream_k_.peers_,
                {first, stream_k_.steps_}};
      }
      const int finisher =
          cluster_ + (index - at_) * stream_k_.peers_ - part * stream_k_.finishers();
      return {stream_k_.first_split_job() + finisher, {first, first + stream_k_.early_steps_}};
    }

   private:
    const StreamK& stream_k_;
    int cluster_;
    int at_;
    int extra_ = 0;
  };

 private:
  AICF_HOST_DEVICE constexpr int finishers() const { return clusters_ - peers_; }

  int steps_;
  int clusters_;
  int full_waves_;
  int peers_;
  int last_wave_;        // what it adds to the busiest cluster's time, in steps
  int early_parts_ = 0;  // of each job of the last wave, before its finisher's
  int early_steps_ = 0;  // in each of them
};

}  // namespace aicf::tensor_core
