#include "python/native/output_memo.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace aicf::python {
namespace {

constexpr int kPlaceBits = 8;

struct Memo {
  std::weak_ptr<const Op> op;
  std::vector<int64_t> key;
  Layouts layouts;
};

/// All that inference depends on: the attributes, and the inputs' dtypes and shapes.
std::pmr::vector<int64_t> key_of(const AicfRequest& request, std::pmr::memory_resource& scratch) {
  std::pmr::vector<int64_t> key(&scratch);
  key.reserve(32);
  if (request.attr != nullptr) {
    uint32_t size = 0;
    std::memcpy(&size, request.attr, sizeof size);
    key.resize(size / sizeof(int64_t) + 1);
    std::memcpy(key.data(), request.attr, size);
  }
  key.push_back(std::ssize(key));
  for (const TensorDesc* input : std::span(request.inputs, request.num_inputs)) {
    key.push_back(input != nullptr ? input->dtype : AICF_DTYPE_NONE);
    if (input == nullptr) continue;
    key.push_back(input->ndim);
    for (int i = 0; i < input->ndim; ++i) key.push_back(input->shape[i]);
  }
  return key;
}

Memo& place_of(const Op& op, std::span<const int64_t> key) {
  static auto& memos = *new std::array<Memo, 1 << kPlaceBits>;  // the interpreter ends first
  auto hash = reinterpret_cast<uint64_t>(&op);
  for (const int64_t word : key) hash = (hash + word) * 0x9e3779b97f4a7c15;
  return memos[hash >> (64 - kPlaceBits)];
}

}  // namespace

Layouts output_layouts(Request& request) {
  const std::shared_ptr<const Op>& op = request.arguments().op();
  const std::pmr::vector<int64_t> key = key_of(request.get(), request.memory());
  Memo& memo = place_of(*op, key);
  const bool same_op = !memo.op.owner_before(op) && !op.owner_before(memo.op);
  if (same_op && std::ranges::equal(memo.key, key)) return memo.layouts;

  const auto layouts = std::make_shared<std::vector<DenseLayout>>();
  for (const auto& [dtype, shape] : request.infer()) layouts->emplace_back(dtype, shape);
  memo = {op, {key.begin(), key.end()}, layouts};
  return layouts;
}

}  // namespace aicf::python
