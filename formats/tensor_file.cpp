#include "formats/tensor_file.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <fstream>

#include "formats/error.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "formats/text.hpp"
#include "platform/file.hpp"

namespace aicf::formats {
namespace {

/// The tensors of nested dicts and lists get names with dots. Each is copied, since safetensors
/// refuses views and tied weights.
constexpr std::string_view kFromPyTorch =
    "import sys, torch, safetensors.torch as s; "
    "f = lambda k, x: {k[1:] or \"tensor\": x.detach().contiguous().clone()} "
    "if torch.is_tensor(x) else {n: t for i, y in (x.items() if isinstance(x, dict) else "
    "enumerate(x) if isinstance(x, (list, tuple)) else ()) for n, t in f(f\"{k}.{i}\", "
    "y).items()}; "
    "s.save_file(f(\"\", torch.load(sys.argv[1], \"cpu\", weights_only=True)), sys.argv[2])";

/// The new name adds to the old one, so that it does not replace a model.safetensors beside it.
[[noreturn]] void refuse_with_conversion(const std::string& path) {
  const std::string file = path.starts_with('-') ? "./" + path : path;
  if (kind_of_file(path) == TensorFile::kNpz) {
    reject(
        "aicf does not read .npz archives. This unpacks it into .npy files:\n"
        "  python -m zipfile -e {} {}",
        shell_word(file), shell_word(file + ".d"));
  }
  reject(
      "aicf does not read PyTorch's files. This converts it to .safetensors:\n"
      "  python -c '{}' {} {}",
      kFromPyTorch, shell_word(file), shell_word(file + ".safetensors"));
}

TensorSpec layout_in(std::istream& in, const TensorSpec& operand, AicfDtype dtype) {
  switch (kind_of_file(operand.path)) {
    case TensorFile::kSafetensors: return seek_safetensor(in, operand.name_in_file, dtype);
    case TensorFile::kPyTorch:
    case TensorFile::kNpz: refuse_with_conversion(operand.path);
    default: return read_npy_layout(in, dtype);
  }
}

}  // namespace

TensorFile kind_of_file(std::string_view path) {
  const std::string extension =
      base::lower_case(path.substr(std::min(path.rfind('.'), path.size())));
  if (extension == ".npy") return TensorFile::kNpy;
  if (extension == ".safetensors") return TensorFile::kSafetensors;
  if (extension == ".pt" || extension == ".pth" || extension == ".ckpt" || extension == ".bin")
    return TensorFile::kPyTorch;
  return extension == ".npz" ? TensorFile::kNpz : TensorFile::kNone;
}

TensorSpec read_file_layout(const TensorSpec& operand, AicfDtype dtype) {
  std::ifstream in = platform::open_file(operand.path);
  return within(operand.path, [&] { return layout_in(in, operand, dtype); });
}

void read_file_data(const TensorSpec& operand, std::span<std::byte> buffer) {
  std::ifstream in = platform::open_file(operand.path);
  within(operand.path, [&] {
    TensorSpec now = layout_in(in, operand, operand.dtype);
    if (operand.transpose_file) transpose(now);
    if (now.shape != operand.shape || now.strides != operand.strides) {
      reject("it has changed since its header was read");
    }
    if (kind_of_file(operand.path) != TensorFile::kSafetensors) {
      return read_npy_data(in.seekg(0), operand.dtype, buffer);
    }
    const auto bytes = static_cast<std::streamsize>(storage_of(now).bytes);
    if (!in.read(reinterpret_cast<char*>(buffer.data()), bytes)) reject("it is truncated");
  });
}

}  // namespace aicf::formats
