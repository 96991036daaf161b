// The wgmma kernel's consumers. Each multiplies 64 weight rows by a job's rows of a, with the
// narrowest instruction that covers those.
#pragma once

#include <aicf/tile/accumulator.cuh>

#include "job_queue.cuh"
#include "wgmma_codes.cuh"
#include "wgmma_store.cuh"

namespace aicf::quantized {

template <class T, Form F>
class Consumer {
 public:
  using Contents = Stage<T, F>;

  AICF_DEVICE Consumer(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers)
      : arguments_(arguments), ring_(arguments, stages, barriers), unit_(tile::warpgroup_index()) {}

  AICF_DEVICE void run(const RunStart* table, Turnaround* turnarounds) {
    Store<T> store(arguments_, turnarounds[unit_], unit_);
    for_each_job(arguments_, table, [&](const Job& job) {
      Sums sums = {};
      const int rows = tile::uniform(arguments_.jobs.has_weights(job) ? job.rows : 0);
      if (rows > 0) multiply<16, 32, 64, 96, 128, 160, 192, 224, 256>(rows, sums);
      arguments_.splits > 1 ? store.add_to_others(job, sums, ring_.memory()) : store(job, sums);
    });
  }

 private:
  template <int Width, int... Wider>
  AICF_DEVICE void multiply(int rows, Sums& sums) {
    if constexpr (sizeof...(Wider) > 0) {
      if (rows > Width) return multiply<Wider...>(rows, sums);
    }
    tile::Accumulator<kUnit, Width> c;
    if constexpr (F == Form::kHalf) {
      add_as_loaded(c);
    } else {
      add_widened(c);
    }
#pragma unroll
    for (int i = 0; i < c.kValues; ++i) sums[i] = c.values[i];
  }

  template <class Accumulator>
  AICF_DEVICE void add_as_loaded(Accumulator& c) {
#pragma unroll 1
    for (int step = 0; step < arguments_.steps; ++step) {
      StageBarriers* before = ring_.newest();
      Contents& stage = ring_.take();
      c.add_product(stage.weights[unit_], stage.rows(arguments_).transposed());
      c.wait_for_all_but_newest();
      ring_.release(before, step > 0);
    }
    c.wait();
    ring_.release(ring_.newest());
  }

  /// Each instruction's weights are widened while the tensor cores run the ones before. In most
  /// other forms of this loop, ptxas serialises the instructions.
  template <class Accumulator>
  AICF_DEVICE void add_widened(Accumulator& c) {
    StageBarriers* before = nullptr;
    const auto step = [&](bool is_first) {
      Contents& stage = ring_.take();
      const Codes<T, F> codes(stage, unit_);
      const uint64_t rows = tile::wgmma::descriptor(stage.rows(arguments_), 0, 0);
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        if (!is_first && index % 2 == 0) tile::wgmma::wait<2>();  // frees two factors' registers
        if (!is_first && index == 2) ring_.release(before);
        const tile::mma::Fragment factor = codes.widen(index);
        tile::wgmma::fence();
        tile::wgmma::Instruction<Accumulator::kColumns>::template run<tile::wgmma::Types<T, T>,
                                                                      false>(
            c.values, factor.quarters,
            rows + tile::wgmma::descriptor_step<typename Contents::Rows>(0, 16 * index),
            !is_first || index > 0);
        tile::wgmma::commit();
      }
      before = ring_.newest();
    };
    step(true);
    int left = arguments_.steps - 1;
#pragma unroll 1
    do {
      step(false);
    } while (--left > 0);
    c.wait();
    ring_.release(before);
  }

  const WgmmaArguments& arguments_;
  StageReader<Contents> ring_;
  int unit_;
};

}  // namespace aicf::quantized
