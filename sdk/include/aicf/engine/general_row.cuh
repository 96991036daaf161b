// A row of any length and strides. Its group copies it into shared memory, where each thread owns
// the vectors that it copied and so needs no barrier. What does not fit is read again in each pass.
//
//   global ──cp.async──► shared ──reduce──► group ──reduce──► group ──write──► global
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/engine/row_operands.cuh>

namespace aicf::engine {

/// One thread's part of such a row, with the interface of HeldRow.
template <class T>
class GeneralRow {
 public:
  AICF_DEVICE GeneralRow(const RowOperands<T>& operands, const RowLayout& layout, uint4* shared)
      : operands_(operands),
        group_(shared, layout.blocks_per_row),
        slots_(reinterpret_cast<Vector*>(shared) + kLaneScratchBytes / kVectorBytes +
               threadIdx.y * blockDim.x + threadIdx.x) {
    const auto start = layout.rows.offsets(group_.index());
    input_ = {operands.input + start.of[0], layout.length, layout.stride.of[0]};
    output_ = {operands.output + start.of[1], layout.length, layout.stride.of[1]};
    frame_ = Frame::of(group_.index() < layout.rows.count ? layout.length : 0,
                       layout.frames_by_address ? tile::misalignment<kWidth>(input_.data) : 0);
    kept_end_ = min(frame_.vectors, layout.kept * group_.size());
  }

  AICF_DEVICE int length() const { return static_cast<int>(input_.length); }

  AICF_DEVICE void start() const {}

  AICF_DEVICE void fetch() {
    if (has_aligned_vectors(input_)) {
      for_each_kept([&](Vector& slot, int at) { tile::start_copy(slot, input_.data + at); });
    } else {
      for_each_kept([&](Vector& slot, int at) { slot = tile::load<kWidth>(input_, at); });
    }
    if (group_.lane() < frame_.loose) first_loose_ = read_loose(group_.lane());
    group_.wait_for_peers();
    tile::finish_copies();
  }

  AICF_DEVICE bool advance() const { return false; }

  template <class Combine, class Term>
  AICF_DEVICE float reduce(Combine combine, const Term& term) {
    float total = Combine::identity();
    const auto add = [&](const Vector vector, int /*at*/) {
      total = combine(total, tile::fold(combine, tile::map(term, vector)));
    };
    for_each_kept(add);
#pragma unroll 1
    for (int vector = kept_end_ + group_.lane(); vector < frame_.vectors; vector += group_.size()) {
      const int at = frame_.start_of_vector(vector);
      add(tile::load<kWidth>(input_, at), at);
    }
    for_each_loose([&](float x, int /*at*/) { total = combine(total, term(x)); });
    return group_.combine(combine, total);
  }

  template <class Result, int... Inputs>
  AICF_DEVICE void write(const Result& result, RowParameter<Inputs>... parameters) {
    if (sizeof...(Inputs) == 0 && kept_end_ == frame_.vectors && has_aligned_vectors(output_)) {
      for_each_kept([&](const Vector x, int at) {
        const auto values =
            tile::map([&](float value) { return result(value, parameters.if_absent...); }, x);
        tile::store_aligned(output_.data + at, tile::rounded_to<T>(values));
      });
    } else {
      write_vectors(result,
                    ParameterLoad(operands_.parameters[Inputs - 1], parameters.if_absent)...);
    }
    for_each_loose([&](float x, int at) {
      tile::store_element(output_.data + at * output_.stride,
                          result(x, operands_.read(parameters, at)...));
    });
  }

 private:
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  using Vector = tile::Vector<T, kWidth>;
  using Frame = RowFrame<int, kWidth>;

  /// One vector of a parameter on its way to registers.
  struct ParameterLoad : tile::PendingLoad<T, kWidth> {
    AICF_DEVICE ParameterLoad(const tile::Span<const T>& of, float if_absent)
        : tile::PendingLoad<T, kWidth>(Vector::of([&](int) { return if_absent; })), span(of) {}

    const tile::Span<const T>& span;
  };

  template <class Result, class... Loads>
  AICF_DEVICE void write_vectors(const Result& result, Loads... loads) {
    const Vector* slot = slots_;
#pragma unroll 1
    for (int vector = group_.lane(); vector < frame_.vectors; vector += group_.size()) {
      const int at = frame_.start_of_vector(vector);
      ((loads.span.data != nullptr ? loads.start(loads.span, at) : void()), ...);
      const Vector x = vector < kept_end_ ? *slot : tile::load<kWidth>(input_, at);
      tile::store(output_, at, tile::map(result, x, loads.finish()...));
      slot += blockDim.x * blockDim.y;
    }
  }

  template <class Element>
  AICF_DEVICE bool has_aligned_vectors(const tile::Span<Element>& span) const {
    return span.stride == 1 && tile::misalignment<kWidth>(span.data + frame_.head) == 0;
  }

  AICF_DEVICE float read_loose(int element) const {
    return tile::load_element(input_.data + frame_.position_of_loose(element) * input_.stride);
  }

  template <class Visitor>
  AICF_DEVICE void for_each_kept(const Visitor& visit) const {
    Vector* slot = slots_;
#pragma unroll 1
    for (int vector = group_.lane(); vector < kept_end_; vector += group_.size()) {
      visit(*slot, frame_.start_of_vector(vector));
      slot += blockDim.x * blockDim.y;
    }
  }

  template <class Visitor>
  AICF_DEVICE void for_each_loose(const Visitor& visit) const {
    int element = group_.lane();
    if (element >= frame_.loose) return;
    visit(first_loose_, frame_.position_of_loose(element));
#pragma unroll 1
    for (element += group_.size(); element < frame_.loose; element += group_.size()) {
      visit(read_loose(element), frame_.position_of_loose(element));
    }
  }

  const RowOperands<T>& operands_;
  LaneGroup group_;
  Vector* slots_;
  tile::Span<const T> input_;
  tile::Span<T> output_;
  Frame frame_;
  int kept_end_;       // the vectors before this one are in shared memory
  float first_loose_;  // kept too, since a thread seldom has more than one
};

}  // namespace aicf::engine
