#include "core/model/overlap.hpp"

#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <array>
#include <numeric>

namespace aicf::core {
namespace {

constexpr uint64_t kMaxSpanBits = uint64_t{1} << 59;

uint64_t magnitude(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

/// Can the sum of step * x over some terms hit a target, with each x from 0 to that term's `most`?
/// Two elements share an address just when such an equation has a solution.
class Equation {
 public:
  /// Terms stay sorted from the largest step down, and those of one step merge.
  void add(int64_t step, int64_t most) {
    if (step == 0 || most == 0) return;
    size_t at = 0;
    while (at < count_ && terms_[at].step > step) ++at;
    if (at < count_ && terms_[at].step == step) {
      terms_[at].most += most;
      return;
    }
    for (size_t i = count_++; i > at; --i) terms_[i] = terms_[i - 1];
    terms_[at] = {step, most, 0, 0};
  }

  /// Adds a tensor's dimensions, in bits.
  void add(const TensorDesc& tensor) {
    for (int i = 0; i < tensor.ndim; ++i) {
      if (tensor.shape[i] > 1) add(step_of(tensor, i), tensor.shape[i] - 1);
    }
  }

  static int64_t step_of(const TensorDesc& tensor, int dimension) {
    return std::abs(tensor.stride[dimension]) * base::dtype_bits(tensor.dtype);
  }

  bool can_reach(int64_t target) {
    int64_t reach = 0;
    int64_t divisor = 0;
    for (size_t i = count_; i-- > 0;) {
      terms_[i].reach_of_rest = reach;
      terms_[i].common_divisor = divisor = std::gcd(divisor, terms_[i].step);
      reach += terms_[i].step * terms_[i].most;
    }
    return target >= 0 && search(0, target);
  }

 private:
  struct Term {
    int64_t step;
    int64_t most;
    int64_t reach_of_rest;   // the largest sum of the terms after it
    int64_t common_divisor;  // of its step and theirs
  };

  bool search(size_t first, int64_t target) {
    if (first == count_) return target == 0;
    const Term& term = terms_[first];
    if (target % term.common_divisor != 0) return false;
    for (int64_t x = std::min(term.most, target / term.step); x >= 0; --x) {
      const int64_t rest = target - x * term.step;
      if (rest > term.reach_of_rest) break;
      if (--patience_ < 0 || search(first + 1, rest)) return true;
    }
    return false;
  }

  // A tensor of fewer than 2^63 elements has at most 62 dimensions that are longer than 1.
  std::array<Term, 128> terms_;
  size_t count_ = 0;
  int patience_ = 1 << 20;
};

/// From `data` down to the tensor's lowest element.
int64_t bits_below(const TensorDesc& tensor) {
  int64_t bits = 0;
  for (int i = 0; i < tensor.ndim; ++i) {
    if (tensor.shape[i] > 1 && tensor.stride[i] < 0) {
      bits += Equation::step_of(tensor, i) * (tensor.shape[i] - 1);
    }
  }
  return bits;
}

/// From `data` up to the tensor's highest element.
int64_t bits_above(const TensorDesc& tensor) {
  int64_t bits = 0;
  for (int i = 0; i < tensor.ndim; ++i) {
    if (tensor.shape[i] > 1 && tensor.stride[i] > 0) {
      bits += Equation::step_of(tensor, i) * (tensor.shape[i] - 1);
    }
  }
  return bits;
}

bool has_no_elements(const TensorDesc& tensor) {
  return std::ranges::count(base::shape_of(tensor), 0) != 0;
}

}  // namespace

std::optional<Extent> extent_of(const TensorDesc& tensor) {
  int64_t count = 1;  // of an empty tensor too, since kernels multiply its other lengths
  for (const int64_t length : base::shape_of(tensor)) {
    if (length > INT64_MAX / count) return std::nullopt;
    count *= std::max<int64_t>(length, 1);
  }
  if (has_no_elements(tensor)) return Extent{};
  if (tensor.format != AICF_FORMAT_STRIDED) return Extent{0, 1};

  const int bits = base::dtype_bits(tensor.dtype);
  uint64_t room = kMaxSpanBits / static_cast<uint64_t>(bits);
  for (int i = 0; i < tensor.ndim; ++i) {
    const auto steps = static_cast<uint64_t>(tensor.shape[i] - 1);
    if (steps != 0 && magnitude(tensor.stride[i]) > room / steps) return std::nullopt;
    room -= steps * magnitude(tensor.stride[i]);
  }
  return Extent{-((bits_below(tensor) + 7) / 8), (bits_above(tensor) + bits + 7) / 8};
}

// Two positions collide if their differences d, not all zero, give a sum of step * d of zero. Take
// the first that is not zero to be positive, and shift each of the others to start from zero.
bool overlaps_itself(const TensorDesc& tensor) {
  if (has_no_elements(tensor) || tensor.format != AICF_FORMAT_STRIDED) return false;
  for (int first = 0; first < tensor.ndim; ++first) {
    if (tensor.shape[first] == 1) continue;
    Equation equation;
    equation.add(Equation::step_of(tensor, first), tensor.shape[first] - 2);
    int64_t target = -Equation::step_of(tensor, first);
    for (int i = first + 1; i < tensor.ndim; ++i) {
      if (tensor.shape[i] == 1) continue;
      equation.add(Equation::step_of(tensor, i), 2 * (tensor.shape[i] - 1));
      target += Equation::step_of(tensor, i) * (tensor.shape[i] - 1);
    }
    if (equation.can_reach(target)) return true;
  }
  return false;
}

// Walk up from the start of `a` and down from the end of `b`: they share a piece of memory just
// when the two walks can add up to the distance between those ends.
bool overlap(const TensorDesc& a, const TensorDesc& b) {
  if (has_no_elements(a) || has_no_elements(b)) return false;
  const auto apart = static_cast<int64_t>(reinterpret_cast<uintptr_t>(b.data) -
                                          reinterpret_cast<uintptr_t>(a.data));
  if (magnitude(apart) > kMaxSpanBits / 2) return false;
  if (a.format != AICF_FORMAT_STRIDED || b.format != AICF_FORMAT_STRIDED) return apart == 0;

  const int a_bits = base::dtype_bits(a.dtype);
  const int b_bits = base::dtype_bits(b.dtype);
  const int piece = std::gcd(std::gcd(a_bits, b_bits), static_cast<int>(apart % 8 * 8));
  Equation equation;
  equation.add(a);
  equation.add(b);
  equation.add(piece, (a_bits + b_bits) / piece - 2);
  return equation.can_reach(8 * apart + bits_below(a) + bits_above(b) + b_bits - piece);
}

}  // namespace aicf::core
