#include "op.hpp"

#include <aicf/sdk/op.hpp>
#include <cmath>

namespace aicf::script {
namespace {

/// One problem of each common dtype, in which every free length is 64.
std::vector<std::string> samples_for(const base::Signature& signature) {
  std::vector<std::string> samples;
  for (const AicfDtype wanted : {AICF_BF16, AICF_F16, AICF_F32}) {
    AicfCall nothing{};
    nothing.attr = signature.default_attr.data();
    const base::Match defaults(signature, nothing);
    const std::function<base::Value(const base::Expression&)> value_of = [&](const auto& use) {
      const base::Signature::Name& name = signature.names[use.number];
      if (name.value) return name.value->evaluate(value_of);
      return name.kind == base::Signature::Name::Kind::kLength ? 64
                                                               : defaults.name(use.number).value;
    };
    std::vector<std::string> words;
    for (const auto& operand : std::span(signature.operands).first(signature.input_count)) {
      if (operand.is_optional()) continue;
      const base::DtypeSet dtypes =
          operand.dtype_name ? signature.names[*operand.dtype_name].dtypes : operand.dtypes;
      std::vector<int64_t> shape(operand.has_batch || operand.has_any_shape ? 1 : 0, 64);
      for (const auto& length : operand.lengths) {
        shape.push_back(length.value.evaluate(value_of).value_or(64));
      }
      const std::string dtype(base::has_dtype(dtypes, wanted) ? sdk::dtype_name(wanted)
                                                              : base::dtype_names(dtypes).back());
      words.push_back(
          cat(operand.name, "=", dtype, ":", shape.empty() ? "scalar" : base::join(shape, "x")));
    }
    if (std::string sample = base::join(words, " "); std::ranges::count(samples, sample) == 0) {
      samples.push_back(std::move(sample));
    }
  }
  return samples;
}

/// Attention's scores, say, grow with the square of a length, and its operands do not. So once the
/// reference has been slow on a long axis, the checker's larger cases of that kind are declined.
class Pace {
 public:
  struct Size {
    explicit Size(const sdk::Call& call) {
      for (const TensorDesc* input : std::span(call.raw().inputs, call.raw().num_inputs)) {
        if (input == nullptr) continue;
        elements += static_cast<double>(sdk::element_count(*input));
        for (const int64_t length : sdk::shape_of(*input)) longest = std::max(longest, length);
      }
    }
    [[nodiscard]] double work() const {
      return longest > 256 ? elements * static_cast<double>(longest) : 0;
    }

    double elements = 0;
    int64_t longest = 0;
  };

  [[nodiscard]] bool allows(const Size& size) const { return size.work() <= most_work_; }

  void note(const Size& size, double seconds) {
    const bool is_slow = seconds > 0.2 + 3e-7 * size.elements;
    if (is_slow && size.work() > 0 && allows(size)) most_work_ = size.work();
  }

 private:
  std::atomic<double> most_work_ = HUGE_VAL;
};

class ScriptOp {
 public:
  ScriptOp(std::shared_ptr<Script> script, const Json& declared)
      : script_(std::move(script)), declared_(&declared) {}

  [[nodiscard]] bool has_validator() const { return declared_->at("has_validator"); }

  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    const bool is_sweeping = *script_->source().is_sweeping;
    const Pace::Size size(call);
    if (is_sweeping && !pace_->allows(size)) {
      throw base::Error(AICF_NOT_IMPLEMENTED, "it is too slow for so long an axis");
    }
    Json request = request_for("reference", call);
    std::vector<Bytes> blobs = inputs_of(call);
    uint64_t key = hash_of(request.dump(), query.precision());
    for (const Bytes blob : blobs) key = hash_of(blob, key);
    request.update({{"key", key}, {"operand", query.operand()}, {"precision", query.precision()}});
    std::vector<int64_t> positions;
    query.answer([&](int64_t position) {
      positions.push_back(position);
      return sdk::Expected{0};
    });
    blobs.insert(blobs.begin(), bytes_of(positions.data(), positions.size()));

    const Reply reply = script_->ask_for_results(key, request, blobs);
    if (is_sweeping) pace_->note(size, reply.fields.at("seconds"));
    const double bound = reply.fields.at("bound");
    const char* next = reply.blobs[0].data();
    query.answer([&](int64_t /*position*/) {
      double value = 0;
      std::memcpy(&value, std::exchange(next, next + sizeof value), sizeof value);
      return sdk::Expected{value, std::isfinite(value) ? bound : HUGE_VAL};
    });
  }

  void fill(const sdk::Call& call, uint32_t input, uint64_t seed) const {
    Json request = request_for("fill", call);
    request.update({{"input", input}, {"seed", seed}});
    const Reply reply = script_->ask(request, inputs_of(call));
    const TensorDesc& tensor = call.input(input);
    const int64_t size = sdk::dtype_size(tensor.dtype);
    for (int64_t i = 0, count = sdk::element_count(tensor); i < count; ++i) {
      const int64_t offset = sdk::offset_of(tensor, sdk::shape_of(tensor), i);
      std::memcpy(static_cast<char*>(tensor.data) + offset * size, &reply.blobs[0][i * size], size);
    }
  }

  void validate(const sdk::Call& call, const TensorDesc* const* results) const {
    std::vector<Bytes> blobs = inputs_of(call);
    for (const AicfOperandDesc* operand : std::span(op->operands, op->num_operands)) {
      if (operand->role != AICF_ROLE_IN) blobs.push_back(memory_of(**results++));
    }
    script_->ask(request_for("validate", call), blobs);
  }

  [[nodiscard]] double time(const sdk::Call& call, bool compiled, uint64_t copies,
                            double budget) const {
    Json request = request_for("time", call);
    request.update({{"compiled", compiled}, {"copies", copies}, {"budget", budget}});
    return script_->ask_apart(request).fields.at("seconds");
  }

  const AicfOpDesc* op = nullptr;

 private:
  [[nodiscard]] Json request_for(const char* task, const sdk::Call& call) const {
    return {{"do", task}, {"op", op->name}, {"call", script_->describe(*op, call.raw())}};
  }

  /// One for each input that is present.
  static std::vector<Bytes> inputs_of(const sdk::Call& call) {
    std::vector<Bytes> blobs;
    for (const TensorDesc* input : std::span(call.raw().inputs, call.raw().num_inputs)) {
      if (input != nullptr) blobs.push_back(memory_of(*input));
    }
    return blobs;
  }

  std::shared_ptr<Script> script_;
  const Json* declared_;
  std::unique_ptr<Pace> pace_ = std::make_unique<Pace>();
};

ScriptOp& script_op(const AicfOpDesc& op) {
  return *static_cast<ScriptOp*>(static_cast<sdk::detail::OpStorage*>(op.user_data)->op.get());
}

}  // namespace

std::shared_ptr<const AicfOpDesc> op_of(const std::shared_ptr<Script>& script,
                                        const Json& declared) {
  const auto text = [&](const char* key) {
    return declared.at(key).get_ref<const std::string&>().c_str();
  };
  struct Owner {
    std::vector<std::string> samples;
    std::shared_ptr<const AicfOpDesc> op;
  };
  const auto owner = std::make_shared<Owner>(Owner{declared.at("samples"), nullptr});
  sdk::OpInfo info{
      .name = text("name"), .description = text("about"), .signature = text("signature")};
  try {
    const auto signature = base::Signature::parse(info.signature);
    if (owner->samples.empty()) owner->samples = samples_for(signature);
  } catch (const base::Error& error) {
    base::reject(text("place"), ": the signature of ", info.name, ": ", error.what());
  }
  for (const std::string& sample : owner->samples) info.samples.push_back(sample.c_str());
  owner->op = sdk::make_op(ScriptOp(script, declared), std::move(info));
  script_op(*owner->op).op = owner->op.get();
  return {owner, owner->op.get()};
}

bool has_validator(const AicfOpDesc* op) { return script_op(*op).has_validator(); }

Status validate(const AicfOpDesc* op, const AicfCall* call, const TensorDesc* const* results) {
  return sdk::guarded(call->message, call->message_size,
                      [&] { script_op(*op).validate(sdk::Call(*call), results); });
}

Status time_reference(const AicfOpDesc* op, const AicfCall* call, bool compiled, uint64_t copies,
                      double budget, double* seconds) {
  return sdk::guarded(call->message, call->message_size, [&] {
    *seconds = script_op(*op).time(sdk::Call(*call), compiled, copies, budget);
  });
}

}  // namespace aicf::script
