// A consumer warpgroup of the Hopper prefill kernel. It has one band of each job.
//
//   its turn n:  S = q × K[n]ᵀ and O += P × V[n - 1] start ─► the next consumer's turn
//                S ─► softmax ─► P, while the tensor cores do the others' work
//
// The turns run on across the end of a job: its last values go with the next job's first keys, and
// its result is stored in the shadow of the others' products.
#pragma once

#include "wgmma_shared.cuh"

namespace aicf::attention {

template <class Config>
class Consumer {
 public:
  AICF_DEVICE Consumer(const WgmmaArguments& arguments, Rings<Config>& rings, int band)
      : arguments_(arguments),
        rings_(rings),
        band_(band),
        turns_(band, Config::kConsumers),
        scoring_(arguments.jobs, arguments.rule, band, 0) {}

  AICF_DEVICE void run() {
    tile::wait_for_earlier_kernels();
    rings_.q.skip(band_);
    if (!start_job()) return;
    if (band_ == Config::kConsumers - 1) turns_.pass();
    Scores scores;
    start_scores(scores);
    turns_.pass();
    scores.wait();
    weigh(scores);
    auto weights = tile::to_factor<T>(scores);

    Sums sums;
#if __CUDACC_VER_MAJOR__ < 13
    sums.clear();  // its ptxas serialises the products if the loop is entered with undefined sums
#endif
    Rows inverse_totals{};
    const Job* ended = nullptr;
    while (true) {
      key_ += Scores::kColumns;
      const bool ends = key_ == end_key_;
      if (ends) {
        ended = job_;
        inverse_totals = scoring_.softmax.inverse_totals();
        if (!start_job()) break;
      }
      start_scores(scores);
      sums.add_product(weights, rings_.v.wait_until_full());
      turns_.pass();
      scores.template wait<1>();
      const Rows kept = weigh(scores);
      sums.wait();
      rings_.v.release();
      weights = tile::to_factor<T>(scores);
      if (!ends) {
        tile::rescale_rows(sums, kept);
      } else {
        tile::scale_rows(sums, inverse_totals);
        store(sums, *ended);
        rings_.jobs.release(/*age=*/1);
        sums.restart();
      }
    }
    tile::let_next_kernel_start();
    sums.add_product(weights, rings_.v.wait_until_full());
    sums.wait();
    tile::scale_rows(sums, inverse_totals);
    store(sums, *ended);
  }

 private:
  using T = typename Config::Element;
  using Scores = typename Config::Scores;
  using Sums = typename Config::Sums;
  using Rows = tile::PerRow<Scores>;

  AICF_DEVICE bool start_job() {
    job_ = &rings_.jobs.wait_until_full();
    if (tile::uniform(job_->queries) == 0) return false;
    key_ = tile::uniform(arguments_.jobs.first_key(*job_, job_->first_tile));
    end_key_ = tile::uniform(arguments_.jobs.first_key(*job_, job_->end_tile));
    scoring_.start(*job_);
    q_shared_ = &rings_.q.wait_until_full();
    return true;
  }

  AICF_DEVICE void start_scores(Scores& scores) {
    const auto& keys = rings_.k.wait_until_full().transposed();
    turns_.wait();
    scores.restart();
    scores.add_product(*q_shared_, keys);
  }

  AICF_DEVICE Rows weigh(Scores& scores) {
    rings_.k.release();
    if (key_ + Scores::kColumns == end_key_) {
      rings_.q.release();
      rings_.q.skip(Config::kConsumers - 1);
    }
    return scoring_.weigh(scores, *job_, key_);
  }

  AICF_DEVICE void store(const Sums& sums, const Job& job) const {
    const Jobs& jobs = arguments_.jobs;
    tile::store_rows<T>(sums, static_cast<int>(jobs.call.dv), [&](int row) {
      return address_of<T>(jobs.call.out, job, jobs.row(job, band_, row));
    });
  }

  const WgmmaArguments& arguments_;
  Rings<Config>& rings_;
  int band_;
  tile::Turns turns_;
  Scoring<T, Scores, Config::kMasks> scoring_;
  const Job* job_ = nullptr;  // in its ring
  int key_ = 0;               // the first of the tile in hand
  int end_key_ = 0;
  const typename Config::QTile* q_shared_ = nullptr;
};

}  // namespace aicf::attention
