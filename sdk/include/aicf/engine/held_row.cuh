// A contiguous row in the registers of its group, as floats. At the speed of a Hopper's memory a
// thread has some 20 instructions for a 16-bit element, so each is widened once, and what two
// passes have in common (an exponential, or the distance from the mean) is computed once.
//
//   direct   global ─────────────────────► registers ──reduce──► group ──write──► global
//   staged   global ──cp.async──► shared ──► registers ...
//
// A staged group takes row after row. It copies the next while it works on this one, and keeps the
// parameters in shared memory, shifted to match, where a direct group reads them for each row.
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/engine/row_operands.cuh>
#include <aicf/tile/overlap.cuh>

namespace aicf::engine {

/// One thread's part of a row. Every thread of the block makes the same calls.
template <class T, int Parameters, bool Staged>
class HeldRow {
 public:
  AICF_DEVICE HeldRow(const RowOperands<T>& operands, const RowLayout& layout, uint4* shared)
      : operands_(operands), layout_(layout), group_(shared, layout.blocks_per_row) {
    const auto start = layout.rows.offsets(group_.index());
    const T* input = operands.input + start.of[0];
    const auto frame =
        Staged ? Frame::of(layout.length, tile::misalignment<kWidth>(input))
               : Frame{0, static_cast<int>(static_cast<unsigned>(layout.length) / kWidth), 0};
    const bool exists = group_.index() < layout.rows.count;
    first_ = frame.start_of_vector(group_.lane());
    step_ = group_.size() * kWidth;
    elements_left_ = exists ? frame.start_of_vector(frame.vectors) - first_ : 0;
    input_offset_ = start.of[0] + first_;
    output_offset_ = start.of[1] + first_;
    if constexpr (Staged) {
      const bool has_loose = exists && group_.lane() < frame.loose;
      to_loose_ = has_loose ? frame.position_of_loose(group_.lane()) - first_ : kNoLoose;
      rows_left_ = static_cast<int>(layout.rows.count - group_.index());
      const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
      slots_ = reinterpret_cast<Vector*>(shared) + kLaneScratchBytes / kVectorBytes +
               thread / 32 * (kSlots * 32) + thread % 32;
    }
    // A model reads its weights once in each step, so they come from memory, and can meanwhile.
    if (group_.index() == 0)
      for_each_parameter([&](int input) { prefetch(parameter(input) + first_); });
    if (layout.prefetches_rows) prefetch(operands.input + input_offset_);
  }

  AICF_DEVICE int length() const { return layout_.length; }

  AICF_DEVICE void start() {
    if constexpr (Staged) {
      start_row(0, true);
      stage_parameters();
      group_.wait_for_peers();
    }
  }

  /// Brings the row in.
  AICF_DEVICE void fetch() {
    if constexpr (Staged) {
      finish_row();
    } else {
      const T* input = settled(operands_.input + input_offset_);
      Vector vectors[kVectors] = {};
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        if (holds(v)) vectors[v] = load(input, v);
      }
      group_.wait_for_peers();
#pragma unroll
      for (int v = 0; v < kVectors; ++v) widen(v, vectors[v]);
    }
  }

  /// Moves on to the next, unless the block has no more.
  AICF_DEVICE bool advance() {
    if constexpr (Staged) {
      rows_left_ -= layout_.groups;
      if (rows_left_ + static_cast<int>(threadIdx.y) <= 0) return false;
      if (rows_left_ <= 0) {
        elements_left_ = 0;
        to_loose_ = kNoLoose;
      }
      output_offset_ += layout_.group_step;
      // Else its multiples would be kept from row to row, in registers that the row needs.
      asm volatile("" : "+r"(step_));
    }
    return Staged;
  }

  /// Combines `term(x)` over the row's elements x.
  template <class Combine, class Term>
  AICF_DEVICE float reduce(Combine combine, const Term& term) {
    float total = has_loose() ? term(loose()) : Combine::identity();
    // With no branch around the terms, the compiler can keep them for a later pass.
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const float more = combine(total, tile::fold(combine, tile::map(term, x_[v])));
      total = holds(v) ? more : total;
    }
    return group_.combine(combine, total);
  }

  /// Writes `result(x, p...)` for each element x, and the parameters' elements p at its position.
  template <class Result, int... Inputs>
  AICF_DEVICE void write(const Result& result, RowParameter<Inputs>... parameters) {
    static_assert(((Inputs <= Parameters) && ...), "the functor's kParameters must count them all");
    T* output = settled(operands_.output + output_offset_);
    if constexpr (Staged) {
      write_staged(output, result, parameters...);
    } else {
      write_direct(output, result,
                   DirectParameter(parameter(Inputs), first_, parameters.if_absent)...);
    }
  }

 private:
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kVectors = kHeldVectors;
  static constexpr int kSlots = staged_slots(Parameters);
  static constexpr int kNoLoose = 1 << 30;
  using Vector = tile::Vector<T, kWidth>;
  using Frame = RowFrame<int, kWidth>;

  /// Two vectors of a parameter: one in use, and the next on its way.
  struct DirectParameter {
    AICF_DEVICE DirectParameter(const T* data, int position, float if_absent)
        : present(data != nullptr), first(settled(data + position)) {
      for (Vector& vector : vectors) vector = Vector::of([&](int) { return if_absent; });
    }

    bool present;
    const T* first;
    Vector vectors[2];
  };

  /// Keeps the compiler from taking an address apart, to add it up again for each vector.
  template <class Element>
  static AICF_DEVICE Element* settled(Element* address) {
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
  }

  /// Whether this thread's vector `v` lies in the row.
  AICF_DEVICE bool holds(int v) const { return static_cast<int>(v * step_) < elements_left_; }
  AICF_DEVICE bool has_loose() const { return Staged && to_loose_ != kNoLoose; }
  AICF_DEVICE const T* parameter(int input) const { return operands_.parameters[input - 1].data; }
  AICF_DEVICE Vector& slot(int input, int v) const { return slots_[(input * kVectors + v) * 32]; }

  /// The aligned word around the next row's loose element, and then as floats each parameter's and
  /// the present row's.
  AICF_DEVICE uint32_t& loose_word(int input) const { return slot(1 + Parameters, 0).words[input]; }

  AICF_DEVICE float& loose() const {
    return reinterpret_cast<float&>(loose_word(1 + kMaxRowParameters));
  }

  /// Calls `visit(input)` for each parameter that is present.
  template <class Visitor>
  AICF_DEVICE void for_each_parameter(const Visitor& visit) const {
#pragma unroll
    for (int input = 1; input <= Parameters; ++input) {
      if (parameter(input) != nullptr) visit(input);
    }
  }

  AICF_DEVICE void prefetch(const T* first) const {
#pragma unroll 1
    for (int v = 0; holds(v); ++v) tile::prefetch(first + v * step_);
  }

  AICF_DEVICE Vector load(const T* first, int v) const {
    return tile::load_aligned<kWidth>(first + v * step_);
  }

  AICF_DEVICE void widen(int v, const Vector& vector) {
    x_[v] = tile::map([](float x) { return x; }, vector);
  }

  /// In PTX, since the compiler would split the first store into four.
  AICF_DEVICE void store(T* first, int v, const tile::Vector<float, kWidth>& values) const {
    const auto [words] = tile::rounded_to<T>(values);
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(first + v * step_), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3]));
  }

  template <class Result, class... Parameter>
  AICF_DEVICE void write_direct(T* output, const Result& result, Parameter... parameters) const {
    [[maybe_unused]] const auto start_load = [&](DirectParameter& parameter, int v) {
      if (parameter.present && holds(v)) parameter.vectors[v % 2] = load(parameter.first, v);
    };
    (start_load(parameters, 0), ...);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (!holds(v)) break;
      if (v + 1 < kVectors) (start_load(parameters, v + 1), ...);
      store(output, v, tile::map(result, x_[v], parameters.vectors[v % 2]...));
    }
  }

  template <class Result, int... Inputs>
  AICF_DEVICE void write_staged(T* output, const Result& result,
                                RowParameter<Inputs>... parameters) const {
    [[maybe_unused]] const auto stand_in = [&](int input, float if_absent) {
      if (parameter(input) != nullptr) return;
#pragma unroll 1
      for (int v = 0; v < kVectors; ++v)
        slot(input, v) = Vector::of([&](int) { return if_absent; });
      loose_word(input) = __float_as_uint(if_absent);
    };
    (stand_in(Inputs, parameters.if_absent), ...);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (!holds(v)) break;
      store(output, v, tile::map(result, x_[v], Vector(slot(Inputs, v))...));
    }
    if (has_loose()) {
      tile::store_element(output + to_loose_,
                          result(loose(), __uint_as_float(loose_word(Inputs))...));
    }
  }

  AICF_DEVICE void stage_parameters() {
    bool aligned = true;
    for_each_parameter([&](int input) {
      const T* first = parameter(input) + first_;
      aligned = aligned && tile::misalignment<kWidth>(first) == 0;
      if (has_loose()) loose_word(input) = __float_as_uint(tile::load_element(first + to_loose_));
    });
#pragma unroll 1
    for (int v = 0; holds(v); ++v) {
      const int at = first_ + v * step_;
      if (aligned) {
        for_each_parameter(
            [&](int input) { tile::start_copy(slot(input, v), parameter(input) + at); });
        continue;
      }
      tile::PendingLoad<T, kWidth> loads[kMaxRowParameters];
      for_each_parameter(
          [&](int input) { loads[input - 1].start({parameter(input), length()}, at); });
      for_each_parameter([&](int input) { slot(input, v) = loads[input - 1].finish(); });
    }
  }

  /// Where the loose element lies in its word. The first vector is aligned.
  AICF_DEVICE int loose_in_word() const { return to_loose_ & (4 / sizeof(T) - 1); }

  /// Starts to copy the row that lies so many elements past the present one. If it `may_end` the
  /// tensor, its last word may reach outside, so the loose element is loaded alone.
  AICF_DEVICE void start_row(int64_t ahead, bool may_end) const {
    const T* input = settled(operands_.input + (output_offset_ + ahead));
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (holds(v)) tile::start_copy(slot(0, v), input + v * step_);
    }
    if (!has_loose()) return;
    if (sizeof(T) < 4 && may_end) {
      reinterpret_cast<T*>(&loose_word(0))[loose_in_word()] = input[to_loose_];
      return;
    }
    asm volatile(
        "cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(tile::shared_address(&loose_word(0))),
        "l"(input + (to_loose_ - loose_in_word())), "r"((loose_in_word() + 1) * int{sizeof(T)})
        : "memory");
  }

  /// Takes the row that was started into registers, and starts the next in its place.
  AICF_DEVICE void finish_row() {
    tile::finish_copies();
    Vector vectors[kVectors];
#pragma unroll
    for (int v = 0; v < kVectors; ++v) vectors[v] = slot(0, v);
    if (has_loose())
      loose() = tile::load_element(reinterpret_cast<const T*>(&loose_word(0)) + loose_in_word());
    if (rows_left_ > layout_.groups)
      start_row(layout_.group_step, rows_left_ == layout_.groups + 1);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) widen(v, vectors[v]);
  }

  const RowOperands<T>& operands_;
  const RowLayout& layout_;
  LaneGroup group_;
  int64_t input_offset_;   // of this thread's first vector
  int64_t output_offset_;  // when staged, in the input too
  int first_;              // its position in the row
  unsigned step_;          // to the next
  int elements_left_;      // from there to the end of the row's vectors
  tile::Vector<float, kWidth> x_[kVectors];

  // When staged. A thread has at most one loose element.
  Vector* slots_;
  int rows_left_;  // from the present one to the last of all
  int to_loose_;   // from the first vector
};

}  // namespace aicf::engine
