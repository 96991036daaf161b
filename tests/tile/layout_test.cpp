#include <doctest/doctest.h>

#include <aicf/tile/print.hpp>
#include <set>

using namespace aicf::tile;

TEST_CASE("a tile picks the widest swizzle that its lines can use") {
  CHECK(TileLayout{128, 64, 2}.swizzle_bytes() == 128);
  CHECK(TileLayout{16, 32, 2}.swizzle_bytes() == 64);
  CHECK(TileLayout{16, 16, 2}.swizzle_bytes() == 32);
  CHECK(TileLayout{64, 16, 2, Order::kColumnMajor}.swizzle_bytes() == 128);
}

TEST_CASE("the 128-byte swizzle takes a chunk to its index xor the line's") {
  const TileLayout layout{64, 64, 2};
  for (uint32_t row = 0; row < 64; ++row) {
    for (uint32_t chunk = 0; chunk < 8; ++chunk) {
      CHECK(layout.offset(row, chunk * 8 + 3) == row * 128 + (chunk ^ (row % 8)) * 16 + 6);
    }
  }
}

TEST_CASE("every element of a tile has its own place inside it") {
  for (const TileLayout layout : {TileLayout{128, 64, 2},
                                  {64, 192, 2},
                                  {64, 224, 2},
                                  {16, 32, 2},
                                  {16, 32, 4},
                                  {128, 16, 1, Order::kColumnMajor},
                                  {128, 64, 2, Order::kColumnMajor}}) {
    std::set<uint32_t> offsets;
    for (int i = 0; i < layout.rows * layout.columns; ++i) {
      offsets.insert(layout.offset(i / layout.columns, i % layout.columns));
    }
    CHECK(offsets.size() == layout.rows * layout.columns);
    CHECK(*offsets.rbegin() + layout.element_bytes <= layout.bytes());
  }
}

TEST_CASE("the same chunk of eight lines falls in eight different banks") {
  for (const TileLayout layout : {TileLayout{16, 128, 2}, {16, 32, 2}, {16, 16, 2}}) {
    for (int column = 0; column < layout.columns; column += 8) {
      std::set<int> banks;
      for (int row = 8; row < 16; ++row) banks.insert(layout.bank(row, column));
      CHECK(banks.size() == 8);
    }
  }
}

TEST_CASE("an accumulator's threads hold each element once, where the PTX manual says") {
  const AccumulatorLayout layout{128, 48};
  std::set<std::pair<int, int>> elements;
  for (int thread = 0; thread < layout.threads(); ++thread) {
    for (int value = 0; value < layout.values_per_thread(); ++value) {
      const Coordinate at = layout.position(thread, value);
      if (at.row < layout.rows && at.column < layout.columns) elements.emplace(at.row, at.column);
    }
  }
  CHECK(elements.size() == 128 * 48);
  CHECK(layout.position(38, 7).row == 25);  // warp 1, lane 6
  CHECK(layout.position(38, 7).column == 13);
  CHECK(layout.position(0, 24).row == 64);
}

TEST_CASE("layouts print as text and as SVG") {
  const std::string banks = as_text(picture(TileLayout{8, 64, 2}));
  CHECK(banks.find("       1     4-7     0-3   12-15    8-11") != std::string::npos);
  const Picture threads = picture(AccumulatorLayout{16, 8, 1});
  CHECK(threads.cells[9][3].label == "5:3");
  const std::string svg = as_svg(threads);
  CHECK(svg.starts_with("<svg "));
  CHECK(svg.find(">31:3</text>") != std::string::npos);
}
