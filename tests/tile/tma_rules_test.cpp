#include <doctest/doctest.h>

#include <aicf/tile/tma_rules.hpp>

using namespace aicf::tile;
using aicf::sdk::Matrix;

namespace {

Matrix rows_of(int64_t length, int64_t stride) {
  return {
      .dtype = AICF_BF16, .rows = 10, .columns = length, .row_stride = stride, .column_stride = 1};
}

}  // namespace

TEST_CASE("TMA loads aligned rows, padded or not, and their transposes as columns") {
  CHECK(why_no_tma(rows_of(64, 64), Order::kRowMajor).empty());
  CHECK(why_no_tma(rows_of(46, 48), Order::kRowMajor).empty());
  CHECK(why_no_tma(rows_of(46, 48).transposed(), Order::kColumnMajor).empty());
}

TEST_CASE("a tensor that TMA cannot load is told why") {
  CHECK(why_no_tma(rows_of(46, 46), Order::kRowMajor) ==
        "its rows are 92 bytes apart, which is not a multiple of 16");
  CHECK(why_no_tma(rows_of(64, 64), Order::kColumnMajor) ==
        "the elements of its columns are not next to each other");
  CHECK(why_no_tma(rows_of(64, 0), Order::kRowMajor) == "its rows overlap or run backwards");
  CHECK(why_no_tma(rows_of(64, -64), Order::kRowMajor) == "its rows overlap or run backwards");
  CHECK(why_no_tma(rows_of(0, 64), Order::kRowMajor) == "it is empty");
  Matrix offset = rows_of(64, 64);
  offset.alignment = 2;
  CHECK(why_no_tma(offset, Order::kRowMajor) == "its address is not a multiple of 16 bytes");
}

TEST_CASE("TMA does not store rows that end inside a 16-byte chunk, whose rest is not ours") {
  CHECK(why_no_tma_store(rows_of(40, 48)).empty());
  CHECK(why_no_tma_store(rows_of(46, 48)) ==
        "its rows are 92 bytes long, which is not a multiple of 16");
}
