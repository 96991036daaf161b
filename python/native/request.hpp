// An AicfRequest for the arguments of a Python call, and all that it points to.
#pragma once

#include <memory_resource>
#include <utility>

#include "python/native/arguments.hpp"

namespace aicf::python {

/// It starts with every tensor absent.
class Request {
 public:
  Request(Runtime& runtime, RawArguments raw);

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] const Op& op() const { return *arguments_.op(); }
  [[nodiscard]] const Arguments& arguments() const { return arguments_; }
  [[nodiscard]] std::pmr::memory_resource& memory() { return memory_; }
  [[nodiscard]] AicfRequest& get() { return request_; }

  Array& set(size_t slot, Array array) {
    arrays_[slot] = std::move(array);
    tensors_[slot] = &arrays_[slot].tensor;
    return arrays_[slot];
  }
  Array& view(size_t slot, const Framework& framework, nb::handle array) {
    return set(slot, framework.view(array, op().name_of(slot), memory_));
  }

  /// Null if it is absent.
  [[nodiscard]] Array* array(size_t slot) {
    return tensors_[slot] != nullptr ? &arrays_[slot] : nullptr;
  }

  /// One for each of the op's outputs.
  [[nodiscard]] std::vector<InferredOutput> infer() const;

 private:
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  SharedContext context_;
  Arguments arguments_;
  std::pmr::vector<Array> arrays_;
  std::pmr::vector<const TensorDesc*> tensors_;
  AicfRequest request_;
};

}  // namespace aicf::python
