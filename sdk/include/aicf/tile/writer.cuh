// Takes accumulators through an epilogue to the output, in f16, bf16 or f32, clipped at its edges.
#pragma once

#include <aicf/tile/accumulator.cuh>
#include <aicf/tile/staging.cuh>

namespace aicf::tile {

/// Each consumer thread has one for the whole kernel, and calls `finish` last. In every call,
/// `origin` is where the corner of the product lies in the output.
template <class Accumulator, int Buffers = 2>
class TileWriter {
 public:
  static_assert(Accumulator::kColumns % Patch::kColumns == 0,
                "a TileWriter needs an accumulator with a multiple of 32 columns");

  /// The shared memory that one warpgroup needs.
  struct Staging {
    StripBuffer buffers[4][Buffers];
  };

  AICF_DEVICE TileWriter(const TileStore& store, Staging& staging)
      : store_(store), warp_(warp_index() % 4), strips_(store, staging.buffers[warp_]) {}

  /// Stores `epilogue(value, coordinate)` for each value. Every coordinate is inside the output.
  template <class Epilogue>
  AICF_DEVICE void store(Accumulator& c, Coordinate origin, Epilogue&& epilogue) {
    c.for_each([&](float& value, int row, int column) {
      value = epilogue(
          value, store_.matrix.clamp({origin.row + row, origin.column + column, origin.batch}));
    });
    store(c, origin);
  }

  AICF_DEVICE void store(const Accumulator& c, Coordinate origin) {
    if (!can_start_store()) return store_by_patches(c, origin, [](Patch&) {});
    store_by_tma(c, origin);
  }

  /// `store` for a kernel that has asked `can_start_store` itself.
  AICF_DEVICE void store_by_tma(const Accumulator& c, Coordinate origin) {
    corner_ = corner_of(c, origin);
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      uint32_t words[kStripWords];
      pack(c.values + strip * 2 * kStripWords, words);
      strips_.begin_strip();
      put_strip(words);
      send_strip(strip);
    }
    keep_nothing();
  }

  /// For a long epilogue: `epilogue(patch)` changes each Patch before it is stored.
  template <class Epilogue>
  AICF_DEVICE void store_by_patches(const Accumulator& c, Coordinate origin, Epilogue&& epilogue) {
    const Coordinate corner = corner_of(c, origin);
#pragma unroll 1
    for (int index = 0; index < kPatches; ++index) {
      Patch patch{.origin = patch_origin(corner, index), .out = store_.matrix};
      patch.take(c.values, index);
      epilogue(patch);
      if (store_.matrix.type == FloatType::kF32) {
        strips_.begin_strip();
        strips_.put(patch);
        strips_.template send<uint32_t>(patch.origin);
        continue;
      }
      uint32_t words[kPatchWords];
      pack(patch.values, words);
      const int place = index % kPatchesPerStrip;
      if (place == 0) strips_.begin_strip();
      strips_.put_packed(words, place * Patch::kColumns);
      if (place == kPatchesPerStrip - 1) {
        strips_.template send<uint16_t>(patch_origin(corner, index - place));
      }
    }
    keep_nothing();
  }

  /// Whether the output is 16-bit and suits TMA, as `start_store` needs.
  AICF_DEVICE bool can_start_store() const {
    return store_.by_tma && store_.matrix.type != FloatType::kF32;
  }

  /// A store that hides behind the next products. This only rounds the values and keeps them in
  /// registers, so the accumulator is free again at once.
  AICF_DEVICE void start_store(const Accumulator& c, Coordinate origin) {
    pack(c.values, kept_);
    corner_ = corner_of(c, origin);
    sent_ = 0;
  }

  /// Sends the next strip of what `start_store` kept, if any is left. Call it between products.
  AICF_DEVICE void continue_store() {
    if (sent_ == kStrips) return;
    strips_.begin_strip();
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {  // registers have no run-time index
      if (strip == sent_) put_strip(kept_ + strip * kStripWords);
    }
    send_strip(sent_++);
  }

  /// Sends all that is left. It must come before the next store.
  AICF_DEVICE void complete_store() {
#pragma unroll 1
    while (sent_ != kStrips) continue_store();
  }

  AICF_DEVICE void finish() {
    complete_store();
    strips_.finish();
  }

 private:
  static constexpr int kPatchWords = Patch::kValues / 2;
  static constexpr int kPatches = Accumulator::kValues / Patch::kValues;
  static constexpr int kPatchesPerRow = Accumulator::kColumns / Patch::kColumns;
  static constexpr int kPatchesPerStrip =
      strip_layout(Accumulator::kColumns, 2).columns / Patch::kColumns;
  static constexpr int kStripWords = kPatchesPerStrip * kPatchWords;
  static constexpr int kStrips = kPatches / kPatchesPerStrip;

  /// Where this warp's first value goes.
  AICF_DEVICE Coordinate corner_of(const Accumulator& c, Coordinate origin) const {
    return {origin.row + c.first_row() + warp_ * Patch::kRows, origin.column + c.first_column(),
            origin.batch};
  }

  static AICF_DEVICE Coordinate patch_origin(Coordinate corner, int index) {
    return {corner.row + index / kPatchesPerRow * 64,
            corner.column + index % kPatchesPerRow * Patch::kColumns, corner.batch};
  }

  template <int Words>
  AICF_DEVICE void pack(const float* values, uint32_t (&words)[Words]) const {
    const auto pack_as = [&]<class T>(T*) {
#pragma unroll
      for (int i = 0; i < Words; ++i)
        words[i] = Format<T>::pack({values[2 * i], values[2 * i + 1]});
    };
    if (store_.matrix.type == FloatType::kBf16) {
      pack_as(static_cast<__nv_bfloat16*>(nullptr));
    } else {
      pack_as(static_cast<__half*>(nullptr));
    }
  }

  /// Tells the compiler that the registers of `kept_` were free during a store of another kind.
  AICF_DEVICE void keep_nothing() {
#pragma unroll
    for (uint32_t& word : kept_) word = 0;
  }

  AICF_DEVICE void put_strip(const uint32_t* words) {
#pragma unroll
    for (int place = 0; place < kPatchesPerStrip; ++place) {
      strips_.put_packed(words + place * kPatchWords, place * Patch::kColumns);
    }
  }

  AICF_DEVICE void send_strip(int strip) {
    strips_.send_by_tma(patch_origin(corner_, strip * kPatchesPerStrip));
  }

  const TileStore& store_;
  int warp_;
  StripRing<Accumulator::kColumns, Buffers> strips_;
  uint32_t kept_[kStrips * kStripWords];
  Coordinate corner_;
  int sent_ = kStrips;  // of the strips in `kept_`
};

}  // namespace aicf::tile
