// The header of a .npy file: a magic string, a version, and a Python dict.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace aicf::formats {

struct NpyHeader {
  std::string descr{};  // such as "<f4"
  bool fortran_order = false;
  std::vector<int64_t> shape{};
};

/// Leaves the stream at the first byte of data.
NpyHeader read_npy_header(std::istream& in);
void write_npy_header(std::ostream& out, const NpyHeader& header);

}  // namespace aicf::formats
