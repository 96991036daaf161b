// Index operands as kernels read them. A GPU kernel clamps each index, and a CPU kernel first
// refuses the wrong ones.
#pragma once

#include <aicf/base/text.hpp>
#include <aicf/sdk/portable.hpp>
#include <aicf/sdk/tensor.hpp>

namespace aicf::sdk {

/// From `first` up to but not including `end`.
struct Range {
  int64_t first = 0;
  int64_t end = 0;

  [[nodiscard]] AICF_HOST_DEVICE int64_t size() const { return end - first; }
  /// The nearest value from `first` to `end`, both included.
  [[nodiscard]] AICF_HOST_DEVICE int64_t clamp(int64_t value) const {
    return value < first ? first : value > end ? end : value;
  }
};

/// An i32 vector or matrix, which may be absent. An element is named by its row-major position.
class Indices {
 public:
  Indices() = default;
  explicit Indices(const TensorDesc* tensor) {
    if (tensor == nullptr) return;
    is_present_ = true;
    data_ = static_cast<const int32_t*>(tensor->data);
    columns_ = broadcast_length(*tensor, 1);
    row_stride_ = broadcast_stride(*tensor, 2);
    column_stride_ = broadcast_stride(*tensor, 1);
  }

  [[nodiscard]] AICF_HOST_DEVICE bool present() const { return is_present_; }
  [[nodiscard]] AICF_HOST_DEVICE int64_t columns() const { return columns_; }
  [[nodiscard]] AICF_HOST_DEVICE const int32_t* address(int64_t column, int64_t row = 0) const {
    return data_ + row * row_stride_ + column * column_stride_;
  }
  [[nodiscard]] AICF_HOST_DEVICE int64_t at(int64_t column, int64_t row = 0) const {
    return *address(column, row);
  }

  /// For indices in host memory. Throws INVALID_ARGUMENT unless `least <= at(column, row) <= most`.
  void check(const char* name, int64_t least, int64_t most, int64_t column, int64_t row = 0) const {
    const int64_t value = at(column, row);
    if (value >= least && value <= most) return;
    base::reject("element ", row * columns_ + column, " of ", name, " is ", value,
                 ", but must be from ", least, " to ", most);
  }

 private:
  bool is_present_ = false;
  const int32_t* data_ = nullptr;
  int64_t columns_ = 0;
  int64_t row_stride_ = 0;
  int64_t column_stride_ = 0;
};

/// Rows that a vector of ascending ends divides into runs. One more run, the last, has the rest.
class Runs {
 public:
  struct Block {
    int64_t run;
    Range rows;  // may be empty
  };

  Runs(const TensorDesc* ends, int64_t rows) : ends_(ends), all_{0, rows} {}

  [[nodiscard]] AICF_HOST_DEVICE Range rows_of(int64_t run) const {
    const Range rest{first_of(run), all_.end};
    return {rest.first, run < ends_.columns() ? rest.clamp(ends_.at(run)) : rest.end};
  }

  /// How many blocks of at most `size` rows cover all the runs, whatever the ends are.
  [[nodiscard]] AICF_HOST_DEVICE int64_t blocks(int64_t size) const {
    return ends_.columns() == 0 ? ceil_div(all_.end, size) : all_.end / size + ends_.columns() + 1;
  }

  [[nodiscard]] AICF_HOST_DEVICE Block block(int64_t index, int64_t size) const {
    if (ends_.columns() == 0) return {0, {index * size, all_.clamp(index * size + size)}};
    int64_t run = 0;
    for (int64_t last = ends_.columns(); run < last;) {
      const int64_t middle = last - (last - run) / 2;
      if (first_block(middle, size) <= index) {
        run = middle;
      } else {
        last = middle - 1;
      }
    }
    const Range rows = rows_of(run);
    const int64_t first = rows.first + (index - first_block(run, size)) * size;
    return {run, {rows.clamp(first), rows.clamp(first + size)}};
  }

  /// For ends in host memory. Throws INVALID_ARGUMENT unless they ascend within the rows.
  void check(const char* name) const {
    for (int64_t run = 0; run < ends_.columns(); ++run) {
      ends_.check(name, first_of(run), all_.end, run);
    }
  }

 private:
  [[nodiscard]] AICF_HOST_DEVICE int64_t first_of(int64_t run) const {
    return run == 0 ? 0 : all_.clamp(ends_.at(run - 1));
  }
  /// Each run has one block to spare, so its place follows from its first row alone.
  [[nodiscard]] AICF_HOST_DEVICE int64_t first_block(int64_t run, int64_t size) const {
    // An end has 32 bits, and a GPU divides those in far fewer instructions and registers.
    const auto first = static_cast<uint32_t>(first_of(run));
    return (first < size ? 0 : first / static_cast<uint32_t>(size)) + run;
  }

  Indices ends_;
  Range all_;
};

}  // namespace aicf::sdk
