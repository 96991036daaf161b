// gemm_quantized and gemm_grouped. A task is a block of one expert's rows, as in gemm.cpp, and its
// panels of b are weights that it dequantises as it goes:
//
//   rows of codes ──transpose by words──► words ──dequantize──► b panel
//
// With few rows a block is one tile wide, so that a panel never leaves the first-level cache.
#include <aicf/sdk/quantized_gemm.hpp>

#include "gemm_block.hpp"
#include "variant.hpp"

namespace aicf::cpu {
namespace {

using sdk::QuantizedGemm;

constexpr int64_t kCodeDepth = kPanelDepth / 2;
static_assert(kCodeDepth % sdk::U4Tiles::kColumns == 0);

uint32_t word_at(const void* data, int64_t byte) {
  uint32_t word = 0;
  std::memcpy(&word, static_cast<const char*>(data) + byte, sizeof word);
  return word;
}

/// Gives a row's 64 weights of one tile as eight words. They lie in the 16 words of four lanes,
/// from the nibble `offset` on. The loops over a lane's words become vector instructions.
void read_tile_row(const void* tiles, int64_t offset, uint32_t* words, int64_t step) {
  uint32_t lanes[4][4];
  std::memcpy(lanes, static_cast<const char*>(tiles) + offset / 8 * 4, sizeof lanes);
  const auto shift = static_cast<int>(offset % 8 * 4);
  uint32_t halves[2][4] = {};  // of each 16 columns
  for (int lane = 0; lane < 4; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const uint32_t own = lanes[lane][i] >> shift & 0x0F0F0F0F;
      const uint32_t pairs = own | own >> 12;
      halves[0][i] |= (pairs & 0xFF) << lane * 8;
      halves[1][i] |= (pairs >> 8 & 0xFF) << lane * 8;
    }
  }
  for (int i = 0; i < 8; ++i) words[i * step] = halves[i % 2][i / 2];
}

/// Copies `depth` weights of a row, from a column that is a multiple of 64, into every `step`th
/// word.
template <int Bits>
void read_words(const QuantizedGemm& gemm, Position at, int64_t depth, uint32_t* words,
                int64_t step) {
  constexpr int64_t kPerWord = 32 / Bits;
  const void* data = gemm.weight.data;
  int64_t k = 0;
  if (gemm.is_tiled) {
    const sdk::U4Tiles tiles(gemm.n, gemm.k);
    for (; k < depth; k += sdk::U4Tiles::kColumns, words += 8 * step) {
      read_tile_row(data, tiles.offset(at.batch, at.row, at.column + k), words, step);
    }
  } else if (const int64_t offset = gemm.weight_offset(at.batch, at.row, at.column);
             gemm.weight.column_stride == 1 && offset % (8 / Bits) == 0) {
    for (int64_t byte = offset / (8 / Bits); k + kPerWord <= depth; k += kPerWord, byte += 4) {
      *words = word_at(data, byte);
      words += step;
    }
  }
  for (; k < depth; k += kPerWord, words += step) {
    *words = 0;
    for (int64_t i = 0; i < std::min(kPerWord, depth - k); ++i) {
      *words |= gemm.code(at.batch, at.row, at.column + k + i) << i * Bits;
    }
  }
}

/// Fills a panel with `depth` weights of each of `rows` rows, and with zeros beside them.
template <class T>
void dequantize_panel(const QuantizedGemm& gemm, const Strips<T>& strips, Position at, int64_t rows,
                      int64_t depth, T* panel) {
  const int64_t width = strips.tile_columns;
  alignas(64) uint32_t words[kCodeDepth / 4 * kMostTileColumns];
  if (rows < width) std::ranges::fill(words, 0);
  const auto read = gemm.weight.dtype == AICF_U4 ? read_words<4> : read_words<8>;
  for (int64_t i = 0; i < rows; ++i) {
    read(gemm, {at.batch, at.row + i, at.column}, depth, words + i, width);
  }

  const int64_t first_row = at.row / gemm.group_rows;
  const int64_t last_row = (at.row + rows - 1) / gemm.group_rows;
  T stored[kMostTileColumns], zeros[kMostTileColumns] = {}, scales[kMostTileColumns] = {};
  for_each_group(at.column, depth, gemm.group, [&](int64_t group, int64_t first, int64_t end) {
    const sdk::Matrix column = part_of(gemm.scales, {at.batch, first_row, group}).transposed();
    strips.copy(row_of(column, 0), last_row - first_row + 1, stored);
    for_each_group(at.row, rows, gemm.group_rows, [&](int64_t row, int64_t i, int64_t row_end) {
      for (; i < row_end; ++i) {
        zeros[i] = static_cast<T>(gemm.zero(at.batch, row, group));
        scales[i] = stored[row - first_row];
      }
    });
    strips.dequantize({gemm.weight.dtype, words, zeros, scales, first, end, panel});
  });
}

template <class T>
void add_and_activate(const QuantizedGemm& gemm, const Strips<T>& strips, Position at, T* values,
                      int64_t count) {
  StripBuffer<T> buffer;
  for (const sdk::Matrix* addend : {&gemm.c, &gemm.bias}) {
    if (!addend->present()) continue;
    const T* terms = strips.read(row_of(part_of(*addend, at), 0), count, buffer.values);
    strips.combine(Combine::kAdd, values, terms, values, count);
  }
  if (gemm.activation != AICF_ACTIVATION_NONE) {
    strips.activate(gemm.activation, values, values, count);
  }
}

template <class T>
void compute_block(const QuantizedGemm& gemm, const Strips<T>& strips, const Blocking<T>& blocking,
                   int64_t index, T* workspace) {
  const auto [expert, rows] = gemm.runs.block(index / blocking.across, blocking.rows);
  if (rows.size() == 0) return;
  const int64_t column = index % blocking.across * blocking.columns;
  const int64_t columns = std::min(blocking.columns, gemm.n - column);
  const bool has_expert = expert < gemm.experts;
  Block<T> block(strips, blocking, rows.size(), columns, workspace);
  if (gemm.k == 0 || !has_expert) block.clear();

  const int64_t step = gemm.scales.present() ? kCodeDepth : kPanelDepth;
  for (int64_t k = 0; has_expert && k < gemm.k; k += step) {
    const int64_t depth = std::min(step, gemm.k - k);
    if (gemm.scales.present()) {
      for (int64_t i = 0; i < columns; i += strips.tile_columns) {
        dequantize_panel(gemm, strips, {expert, column + i, k},
                         std::min(strips.tile_columns, columns - i), depth,
                         block.b_panel(i, depth));
      }
    } else {
      block.pack_b(part_of(gemm.weight, {expert, column, k}).transposed(), depth);
    }
    block.multiply(part_of(gemm.a, {0, rows.first, k}), depth, k != 0,
                   {part_of(gemm.a_scales, {0, rows.first, 0}), gemm.group, k});
  }

  for (int64_t row = rows.first; row < rows.end; ++row) {
    T* values = block.sums(row - rows.first);
    if (has_expert) add_and_activate(gemm, strips, {expert, row, column}, values, columns);
    strips.write(values, columns, row_of(part_of(gemm.out, {0, row, column}), 0));
  }
}

class Quantized : public CpuVariant {
 public:
  using Reader = QuantizedGemm (*)(const sdk::Call& call);

  Quantized(SharedMachine machine, Reader read) : CpuVariant(std::move(machine)), read_(read) {}

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return with_strips(
        call, [&](const auto& strips) { return blocking_of(read_(call), strips).bytes(); });
  }

  void launch(const sdk::Call& call) const override {
    const QuantizedGemm gemm = read_(call);
    gemm.runs.check("ends");
    with_strips(call, [&]<class T>(const Strips<T>& strips) {
      const Blocking<T> blocking = blocking_of(gemm, strips);
      const int64_t blocks = gemm.runs.blocks(blocking.rows) * blocking.across;
      pool().run(blocks, blocking.workers, [&](int64_t block, int worker) {
        T* own = static_cast<T*>(call.workspace()) + worker * blocking.worker_size();
        compute_block(gemm, strips, blocking, block, own);
      });
    });
  }

 private:
  template <class T>
  [[nodiscard]] Blocking<T> blocking_of(const QuantizedGemm& gemm, const Strips<T>& strips) const {
    const bool has_few_rows = gemm.m / (2 * strips.tile_rows) < gemm.experts;
    return {{1, gemm.m, gemm.n, gemm.k},
            strips,
            pool().size(),
            has_few_rows ? strips.tile_columns : Blocking<T>::kMostColumns};
  }

  Reader read_;
};

}  // namespace

void add_quantized_gemm(sdk::Plugin& plugin, const SharedMachine& machine) {
  plugin.add<Quantized>(variant_info(*machine, "gemm_quantized", sdk::kGemmQuantizedFeatures),
                        machine, QuantizedGemm::of_quantized);
  plugin.add<Quantized>(variant_info(*machine, "gemm_grouped", sdk::kGemmGroupedFeatures), machine,
                        QuantizedGemm::of_grouped);
}

}  // namespace aicf::cpu
