#include "script.hpp"

#include <unistd.h>

#include <aicf/sdk/tensor.hpp>
#include <filesystem>
#include <thread>

namespace aicf::script {
namespace {

/// PROTOCOL in server.py.
constexpr int kProtocol = 1;
/// Sending so many bytes costs less than asking whether they are needed.
constexpr size_t kSmallInputs = 1 << 16;

Reply checked(Reply reply) {
  if (!reply.fields.contains("error")) return reply;
  throw base::Error(reply.fields.at("status"), reply.fields.at("error"));
}

template <class T>
T field_of(const AicfAttrDesc& field, const void* attributes) {
  T value{};
  std::memcpy(&value, static_cast<const char*>(attributes) + field.offset, sizeof value);
  return value;
}

/// A float goes as its bits, since JSON has no infinity.
Json value_of(const AicfAttrDesc& field, const void* attributes) {
  if (field.type == AICF_ATTR_INT || field.type == AICF_ATTR_FLOAT) {
    return field_of<int64_t>(field, attributes);
  }
  if (field.type == AICF_ATTR_INT_LIST) {
    const auto list = field_of<AicfIntList>(field, attributes);
    return std::vector(list.values, list.values + list.count);
  }
  const auto number = field_of<int32_t>(field, attributes);
  if (field.type == AICF_ATTR_ENUM) return field.enum_names[number];
  if (field.type == AICF_ATTR_BOOL) return number != 0;
  return number == AICF_DTYPE_NONE ? Json() : Json(sdk::dtype_name(number));
}

}  // namespace

Script::Script(const AicfHost& host, const base::SourceFile& source)
    : host_(host), source_(source) {
  host.watch_file(host.self, source.path);
  Running running = run_file();
  for (const Json& file : running.contents.at("files")) {
    host.watch_file(host.self, file.get<std::string>().c_str());
  }
  contents_ = checked({std::move(running.contents), {}}).fields;
  main_.connection = std::move(running.connection);
}

std::function<void()> Script::waiting() const {
  return [this] { host_.log(host_.self, AICF_LOG_DEBUG, "waiting for Python"); };
}

Script::Running Script::run_file() const {
  std::error_code gone;
  Json request{{"protocol", kProtocol},
               {"file", source_.path},
               {"cache", host_.cache_dir},
               {"folder", std::filesystem::current_path(gone).string()}};
  std::string environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.append(*entry) += '\0';
  // A server that has been idle may end just as it is reached.
  for (const bool is_last_try : {false, true}) {
    auto connection = std::make_unique<Connection>();
    try {
      connection->ask(request, std::array{Bytes(environment)}, waiting());
    } catch (const base::Error&) {
      if (!is_last_try) continue;
      break;
    }
    Json contents = connection->ask({{"do", "run"}}).fields;
    return {std::move(connection), std::move(contents)};
  }
  throw base::Error(AICF_ERROR,
                    cat(interpreter(), " cannot import aicf and NumPy; install them, or ",
                        "name another interpreter in AICF_PYTHON"));
}

std::unique_ptr<Connection> Script::run_file_again() const {
  Running running = run_file();
  if (running.contents["fingerprint"] != contents_.at("fingerprint")) {
    throw base::Error(AICF_ERROR, cat(source_.path, " has changed since it was loaded"));
  }
  return std::move(running.connection);
}

Connection& Script::connection_of(Line& line) const {
  if (!line.connection || !line.connection->is_usable()) line.connection = run_file_again();
  return *line.connection;
}

Reply Script::ask(Json request, std::span<const Bytes> blobs) {
  const std::scoped_lock lock(main_.mutex);
  return checked(connection_of(main_).ask(std::move(request), blobs));
}

Reply Script::ask_for_results(uint64_t key, const Json& request, std::span<const Bytes> blobs) {
  const size_t helpers = std::min<size_t>(helpers_.size(), std::thread::hardware_concurrency() / 2);
  Line& line = helpers > 0 && *source_.is_sweeping ? helpers_[key % helpers] : main_;
  const std::scoped_lock lock(line.mutex);
  size_t size = 0;
  for (const Bytes blob : blobs.subspan(1)) size += blob.size();
  if (size > kSmallInputs) {
    Reply reply = checked(connection_of(line).ask(request, blobs.first(1)));
    if (!reply.blobs.empty()) return reply;
  }
  return checked(connection_of(line).ask(request, blobs));
}

Reply Script::ask_patiently(Json request) {
  const std::scoped_lock lock(main_.mutex);
  return checked(connection_of(main_).ask(std::move(request), {}, waiting()));
}

Reply Script::ask_apart(Json request) const {
  return checked(run_file_again()->ask(std::move(request), {}, waiting()));
}

Json Script::describe(const AicfOpDesc& op, const AicfCall& call) const {
  Json operands = Json::array();
  uint32_t inputs = 0;
  uint32_t outputs = 0;
  for (const AicfOperandDesc* operand : std::span(op.operands, op.num_operands)) {
    const bool is_output = operand->role == AICF_ROLE_OUT;
    const uint32_t slot = is_output ? kFirstOutput + outputs : inputs;
    const TensorDesc* tensor =
        is_output ? call.outputs[outputs++] : sdk::Call(call).optional_input(inputs++);
    Json& entry = operands.emplace_back(Json::array({operand->name, operand->role, slot}));
    if (tensor == nullptr) continue;
    entry.push_back(sdk::dtype_name(tensor->dtype));
    entry.push_back(std::vector(tensor->shape, tensor->shape + tensor->ndim));
    entry.push_back(std::vector(tensor->stride, tensor->stride + tensor->ndim));
    entry.push_back(tensor->alignment);
  }
  Json attributes = Json::array();
  for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
    attributes.push_back(Json::array({field->name, field->type, value_of(*field, call.attr),
                                      value_of(*field, op.default_attr)}));
  }
  const AicfDeviceInfo& device = *call.device;
  return {
      {"operands", std::move(operands)},
      {"attributes", std::move(attributes)},
      {"device", {device.compute_capability, device.device.index, device.shared_memory_per_block}},
      {"sweeping", source_.is_sweeping->load()}};
}

Bytes memory_of(const TensorDesc& tensor) {
  const int64_t size = sdk::dtype_size(tensor.dtype);
  if (size == 0) throw base::Error(AICF_ERROR, "Python is given no 4-bit data");
  if (tensor.data == nullptr || sdk::element_count(tensor) == 0) return {};
  int64_t lowest = 0;
  int64_t highest = 0;
  for (int32_t dim = 0; dim < tensor.ndim; ++dim) {
    const int64_t reach = (tensor.shape[dim] - 1) * tensor.stride[dim];
    (reach < 0 ? lowest : highest) += reach;
  }
  return bytes_of(static_cast<const char*>(tensor.data) + lowest * size,
                  (highest - lowest + 1) * size);
}

}  // namespace aicf::script
