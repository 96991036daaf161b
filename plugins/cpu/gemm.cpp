// GEMM. Each block of the output is one task, so threads never wait for each other. Panels always
// start at the same k, so the bits depend on neither the blocks nor the threads.
#include "gemm_block.hpp"
#include "variant.hpp"

namespace aicf::cpu {
namespace {

using sdk::Matrix;

template <class T>
void compute_block(const sdk::Gemm& gemm, const Strips<T>& strips, const Blocking<T>& blocking,
                   int64_t index, T* workspace) {
  const int64_t batch = index / blocking.across / blocking.down;
  const int64_t row = index / blocking.across % blocking.down * blocking.rows;
  const int64_t column = index % blocking.across * blocking.columns;
  const int64_t rows = std::min(blocking.rows, gemm.m - row);
  const int64_t columns = std::min(blocking.columns, gemm.n - column);
  Block<T> block(strips, blocking, rows, columns, workspace);
  if (gemm.k == 0) block.clear();
  for (int64_t k = 0; k < gemm.k; k += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, gemm.k - k);
    block.pack_b(part_of(gemm.b, {batch, k, column}), depth);
    block.multiply(part_of(gemm.a, {batch, row, k}), depth, k != 0);
  }
  for (int64_t i = 0; i < rows; ++i) {
    finish_strip(gemm, strips, {batch, row + i, column}, block.sums(i), columns);
  }
}

/// Tiles are wide, so a narrow output is computed as its transpose. That gives the same bits, but
/// for the order in which two scales are applied.
sdk::Gemm arranged(const sdk::Call& call, int64_t group) {
  constexpr int64_t kNarrow = 8;
  sdk::Gemm gemm(call, group);
  gemm.fold_batches_into_rows();
  const bool has_both_scales = gemm.a_scale.present() && gemm.b_scale.present();
  if (gemm.n < kNarrow && gemm.m > gemm.n && !has_both_scales) gemm.transpose();
  return gemm;
}

class Gemm : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    const sdk::Gemm gemm = arranged(call, 0);
    return with_strips(call, [&]<class T>(const Strips<T>& strips) {
      return Blocking<T>({gemm.batches, gemm.m, gemm.n, gemm.k}, strips, pool().size()).bytes();
    });
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm = arranged(call, group);
      groups = gemm.groups;
      with_strips(call, [&](const auto& strips) { run(gemm, strips, call.workspace()); });
    }
  }

 private:
  template <class T>
  void run(const sdk::Gemm& gemm, const Strips<T>& strips, void* workspace) const {
    const Blocking<T> blocking({gemm.batches, gemm.m, gemm.n, gemm.k}, strips, pool().size());
    pool().run(blocking.blocks(), blocking.workers, [&](int64_t block, int worker) {
      T* own = static_cast<T*>(workspace) + worker * blocking.worker_size();
      compute_block(gemm, strips, blocking, block, own);
    });
  }
};

/// Needs no workspace: each strip of the output adds up multiples of the rows of b where they lie.
class DirectGemm : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Support support = CpuVariant::supported(call);
    return support.priority == AICF_UNSUPPORTED ? support : AICF_PRIORITY_FALLBACK;
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm(call, group);
      groups = gemm.groups;
      with_strips(call, [&](const auto& strips) {
        for_each(gemm.batches * gemm.m, gemm.n * std::min(gemm.k, kStrip), [&](int64_t row) {
          for_each_strip(gemm.n, [&](int64_t first, int64_t count) {
            compute(gemm, strips, {row / gemm.m, row % gemm.m, first}, count);
          });
        });
      });
    }
  }

 private:
  template <class T>
  static void compute(const sdk::Gemm& gemm, const Strips<T>& strips, Position at, int64_t count) {
    const Line a = row_of(part_of(gemm.a, {at.batch, at.row, 0}), 0);
    const Matrix b = part_of(gemm.b, {at.batch, 0, at.column});
    StripBuffer<T> sums, factors, terms;
    std::fill_n(sums.values, count, T{0});
    for_each_strip(gemm.k, [&](int64_t first, int64_t depth) {
      const T* a_values = strips.read(a.from(first), depth, factors.values);
      for (int64_t k = 0; k < depth; ++k) {
        const T* b_values = strips.read(row_of(b, first + k), count, terms.values);
        strips.rescale(b_values, 0, a_values[k], terms.values, count);
        strips.combine(Combine::kAdd, sums.values, terms.values, sums.values, count);
      }
    });
    finish_strip(gemm, strips, at, sums.values, count);
  }
};

}  // namespace

void add_gemm(sdk::Plugin& plugin, const SharedMachine& machine) {
  const std::string understands = std::string(sdk::kGemmFeatures) + " a_scale b_scale";
  sdk::VariantInfo info = variant_info(*machine, "gemm", understands);
  plugin.add<Gemm>(info, machine);
  info.name = "gemm_direct";
  plugin.add<DirectGemm>(info, machine);
}

}  // namespace aicf::cpu
