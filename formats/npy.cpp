#include "formats/npy.hpp"

#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <array>
#include <bit>
#include <istream>
#include <ostream>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/npy_header.hpp"

namespace aicf::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

struct NpyType {
  AicfDtype dtype;
  std::string_view code;
};
constexpr std::array<NpyType, 12> kNpyTypes{{{AICF_F64, "f8"},
                                             {AICF_F32, "f4"},
                                             {AICF_F16, "f2"},
                                             {AICF_I64, "i8"},
                                             {AICF_I32, "i4"},
                                             {AICF_I16, "i2"},
                                             {AICF_I8, "i1"},
                                             {AICF_U64, "u8"},
                                             {AICF_U32, "u4"},
                                             {AICF_U16, "u2"},
                                             {AICF_U8, "u1"},
                                             {AICF_BOOL, "b1"}}};

/// A descr less its byte order.
std::string_view code_of(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>=|") == 0 ? 1 : 0);
}

/// ml_dtypes saves its dtypes as NumPy's void type, and f8e5m2 as "f1".
bool holds_raw_bits(std::string_view code, AicfDtype dtype) {
  if (dtype == AICF_BF16) return code == "V2";
  return (dtype == AICF_F8E5M2 && code == "f1") || (base::is_fp8(dtype) && code == "V1");
}

AicfDtype dtype_of(const NpyHeader& header, AicfDtype given) {
  const std::string_view code = code_of(header.descr);
  if (holds_raw_bits(code, given)) return given;
  if (code.starts_with('O')) reject("it holds Python objects, not numbers");
  if (code == "V1" || code == "V2" || code == "f1") {
    reject("it holds raw bits ({}); give their type in front, as in {}:FILE.npy",
           base::quote(header.descr), code == "V2" ? "bf16" : "f8e4m3:FILE.npy or f8e5m2");
  }
  const auto type = std::ranges::find(kNpyTypes, code, &NpyType::code);
  if (type == kNpyTypes.end())
    reject("its dtype {} is not one of aicf's", base::quote(header.descr));
  return type->dtype;
}

TensorSpec layout_of(const NpyHeader& header, AicfDtype given) {
  TensorSpec spec = dense_spec(dtype_of(header, given), header.shape);
  if (header.fortran_order) {
    spec.strides = dense_strides(std::vector(spec.shape.rbegin(), spec.shape.rend()));
    std::ranges::reverse(spec.strides);
  }
  return reinterpreted(spec, given);
}

uint64_t bytes_left(std::istream& in) {
  const std::streampos here = in.tellg();
  const std::streampos end = in.seekg(0, std::ios::end).tellg();
  in.seekg(here);
  return end - here;
}

std::string descr_of(AicfDtype dtype) {
  const int size = base::dtype_size(dtype);
  if (size == 0) reject("a .npy file cannot hold {}", base::dtype_name(dtype));
  const auto type = std::ranges::find(kNpyTypes, dtype, &NpyType::dtype);
  const char order = size == 1 ? '|' : '<';
  return type == kNpyTypes.end() ? fmt::format("{}u{}", order, size)
                                 : fmt::format("{}{}", order, type->code);
}

void write_elements(std::ostream& out, const TensorDesc& tensor) {
  const int64_t size = base::dtype_size(tensor.dtype);
  const int64_t count = base::element_count(tensor);
  const int64_t columns = base::broadcast_length(tensor, 1);
  const int64_t step = base::broadcast_stride(tensor, 1);
  const int64_t run = step == 1 ? columns : 1;
  for (int64_t first = 0; first < count && out; first += columns) {
    const char* row = static_cast<const char*>(tensor.data) +
                      base::offset_of(tensor, base::shape_of(tensor), first) * size;
    for (int64_t column = 0; column < columns; column += run) {
      out.write(row + column * step * size, run * size);
    }
  }
}

}  // namespace

bool has_npy_type(AicfDtype dtype) {
  return std::ranges::count(kNpyTypes, dtype, &NpyType::dtype) != 0;
}

TensorSpec read_npy_layout(std::istream& in, AicfDtype dtype) {
  TensorSpec spec = layout_of(read_npy_header(in), dtype);
  const uint64_t needed = storage_of(spec).bytes;
  if (const uint64_t left = bytes_left(in); left < needed) {
    reject("it is truncated: its array takes {} bytes, but it has {}", needed, left);
  }
  return spec;
}

void read_npy_data(std::istream& in, AicfDtype dtype, std::span<std::byte> buffer) {
  const NpyHeader header = read_npy_header(in);
  const TensorSpec spec = layout_of(header, dtype);
  const uint64_t bytes = storage_of(spec).bytes;
  if (bytes > buffer.size()) reject("it has grown since its header was read");
  if (!in.read(reinterpret_cast<char*>(buffer.data()), static_cast<std::streamsize>(bytes))) {
    reject("it is truncated: its array takes {} bytes, but it has {}", bytes, in.gcount());
  }
  const size_t size = base::dtype_size(spec.dtype);
  if (!header.descr.starts_with('>') || size <= 1) return;
  for (size_t start = 0; start < bytes; start += size) {
    std::ranges::reverse(buffer.subspan(start, size));
  }
}

void write_npy(std::ostream& out, const TensorDesc& tensor) {
  const std::span<const int64_t> shape = base::shape_of(tensor);
  if (shape.size() > kMaxRank) reject("a .npy file cannot hold rank {}", shape.size());
  if (tensor.format != AICF_FORMAT_STRIDED) reject("a .npy file cannot hold a packed format");
  write_npy_header(out, {.descr = descr_of(tensor.dtype), .shape = {shape.begin(), shape.end()}});
  write_elements(out, tensor);
}

}  // namespace aicf::formats
