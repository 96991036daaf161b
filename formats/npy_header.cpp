#include "formats/npy_header.hpp"

#include <algorithm>
#include <istream>
#include <optional>
#include <ostream>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/npy.hpp"
#include "formats/text.hpp"

namespace aicf::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// Reads the few Python literals that a header may hold.
class DictReader {
 public:
  explicit DictReader(std::string_view text) : rest_(base::trim(text)) {}

  NpyHeader read() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<int64_t>> shape;
    expect("{");
    read_items("}", [&] {
      const std::string key = read_string();
      expect(":");
      if (key == "descr") {
        if (take("[")) reject("it holds a structured array; save one field as a plain array");
        descr = read_string();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = read_shape();
      } else {
        reject("its header has the unknown key {}", base::quote(key));
      }
    });
    if (!rest_.empty()) fail("nothing more");
    if (!descr || !fortran_order || !shape) {
      reject("its header lacks 'descr', 'fortran_order' or 'shape'");
    }
    return {*descr, *fortran_order, *shape};
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    reject("its header is malformed: expected {} at {}", expected, base::quote(rest_));
  }

  std::string_view advance(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_ = base::trim(rest_.substr(taken.size()));
    return taken;
  }

  bool take(std::string_view token) {
    return rest_.starts_with(token) && !advance(token.size()).empty();
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(base::quote(token));
  }

  /// Items between commas, of which the last may be followed by one too.
  template <class ReadItem>
  void read_items(std::string_view close, ReadItem read_item) {
    while (!take(close)) {
      read_item();
      if (!take(",")) return expect(close);
    }
  }

  std::string read_string() {
    const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const size_t end = quoted ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail("a string");
    return std::string(advance(end + 1).substr(1, end - 1));
  }

  std::vector<int64_t> read_shape() {
    std::vector<int64_t> shape;
    expect("(");
    read_items(")", [&] {
      const std::string_view digits = advance(rest_.find_first_not_of("0123456789"));
      if (digits.empty()) fail("a length");
      take("L");  // as Python 2 wrote them
      shape.push_back(parse_integer(digits));
    });
    if (shape.size() > kMaxRank) {
      reject("its rank is {}, and the limit is {}", shape.size(), kMaxRank);
    }
    return shape;
  }

  std::string_view rest_;
};

std::string read_up_to(std::istream& in, size_t count) {
  std::string bytes(count, '\0');
  in.read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(in.gcount());
  return bytes;
}

std::string read_exactly(std::istream& in, size_t count) {
  std::string bytes = read_up_to(in, count);
  if (bytes.size() != count) reject("it is truncated within its header");
  return bytes;
}

size_t read_little_endian(std::istream& in, size_t bytes) {
  size_t value = 0;
  int shift = 0;
  for (const char byte : read_exactly(in, bytes)) {
    value |= size_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return value;
}

}  // namespace

NpyHeader read_npy_header(std::istream& in) {
  const std::string magic = read_up_to(in, kMagic.size());
  if (magic.empty()) reject("it is empty");
  if (magic.starts_with("PK")) reject("it is a zip archive such as .npz; use numpy.save");
  if (!kMagic.starts_with(magic)) reject("it is not a .npy file");

  const size_t major = read_little_endian(in, 1);
  const size_t minor = read_little_endian(in, 1);
  if (major < 1 || major > 3 || minor != 0) {
    reject("it has .npy version {}.{}, and aicf reads 1.0, 2.0 and 3.0", major, minor);
  }
  const size_t length = read_little_endian(in, major == 1 ? 2 : 4);
  if (length > kMaxNpyHeaderBytes) {
    reject("its header has {} bytes, and the limit is {}", length, kMaxNpyHeaderBytes);
  }
  return DictReader(read_exactly(in, length)).read();
}

void write_npy_header(std::ostream& out, const NpyHeader& header) {
  constexpr size_t kDataAlignment = 64;
  constexpr size_t kPreamble = kMagic.size() + 4;
  std::string dict =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}", header.descr,
                  header.fortran_order ? "True" : "False", base::join(header.shape, ", "),
                  header.shape.size() == 1 ? "," : "");
  dict.append(kDataAlignment - 1 - (kPreamble + dict.size()) % kDataAlignment, ' ').append("\n");
  out << kMagic << '\1' << '\0' << static_cast<char>(dict.size() & 0xFF)
      << static_cast<char>(dict.size() >> 8) << dict;
}

}  // namespace aicf::formats
