#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <array>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/session.hpp"
#include "formats/error.hpp"
#include "formats/npy.hpp"
#include "formats/output.hpp"
#include "harness/race/operands.hpp"

namespace aicf::cli {
namespace {

using HostTensor = harness::TestData::HostTensor;

constexpr int64_t kEdge = 3;  // the rows and columns that a view shows at each end
constexpr int64_t kEllipsis = -1;

std::vector<int64_t> shown_indices(int64_t length) {
  std::vector<int64_t> indices;
  for (int64_t index = 0; index < length; ++index) {
    if (index == kEdge && length > 2 * kEdge + 2) {
      indices.push_back(kEllipsis);
      index = length - kEdge;
    }
    indices.push_back(index);
  }
  return indices;
}

/// An integer in full, which a double cannot hold beyond 2^53.
std::string element_text(const TensorDesc& tensor, int64_t index) {
  std::string text = fmt::format("{:.6g}", base::load(tensor, index));
  const int64_t offset = base::offset_of(tensor, base::shape_of(tensor), index);
  base::visit_dtype(tensor.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>)
      text = std::to_string(static_cast<const T*>(tensor.data)[offset]);
  });
  return text;
}

/// The corners of the tensor, with all dimensions but the last taken as rows.
void print_view(const TensorDesc& tensor) {
  const int64_t count = base::element_count(tensor);
  if (count == 0) return;
  const int64_t columns = base::broadcast_length(tensor, 1);
  Table table(std::string(shown_indices(columns).size(), 'r'), "  ");
  for (const int64_t row : shown_indices(count / columns)) {
    std::vector<std::string> cells;
    for (const int64_t column : shown_indices(columns)) {
      cells.push_back(row == kEllipsis || column == kEllipsis
                          ? "..."
                          : element_text(tensor, row * columns + column));
    }
    table.add(std::move(cells));
  }
  table.print();
}

/// For each result, in the op's order, the file of the input that it updates, or else "".
std::vector<std::string> updated_files(const core::Problem& problem) {
  std::vector<std::string> files;
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    const bool is_read_only =
        slot < problem.inputs().size() && problem.op().inputs()[slot]->role != AICF_ROLE_IN_OUT;
    if (is_read_only || !problem.operand(slot)) continue;
    files.push_back(problem.operand(problem.memory_of(slot))->path);
  }
  return files;
}

class RunCommand : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = arguments_.options();
    options.insert(
        options.end(),
        {{"-o,--output", &files_, "FILE.npy", "Write the result here; repeat it for several"},
         {"--variant", &variant_, "ID", "Force this variant; it is an error if it does not fit"},
         {"--seed", &seed_, "N", "Seed of the random inputs (default: 0)"},
         {"--verify", &verify_, "", "Compare the result with the op's float64 reference"}});
    return {"run", "Dispatch one call", options,
            R"(An INPUT is a .npy or .safetensors file, or seeded random data:
  bf16:16x4096         a dtype and a shape; bfloat16:16,4096 and bf16[16,4096] are the same
  bf16:6144x4096.T     the same with its last two dimensions swapped, without moving data
  bias=bf16:6144       an optional operand, by name
  f32:4x6@8,1+3        with strides and an offset, in elements
  bf16:weights.npy     a file of raw bits, with their dtype in front
  a.safetensors:w.T    the tensor w of that file, transposed

Examples:
  aicf run gemm bf16:4096x4096 bf16:4096x4096.T --verify
  aicf run gemm x.npy w.npy.T bias=b.npy --attr activation=relu -o y.npy)"};
  }

  Status run(const CommonOptions& common) override {
    const core::Context context(context_options(common));
    const core::Problem problem = arguments_.problem(*context.registry(), present_device(common));
    const std::vector<formats::Output> outputs = open_outputs(common, problem);

    const core::DeviceScope scope(problem.device());
    const harness::Operands operands(problem, seed_);
    AicfRequest request = operands.request();
    request.variant = variant_.empty() ? nullptr : variant_.c_str();
    const std::string served(context.run(request));
    if (verify_ && !served.empty()) {
      verify(context, problem, operands, context.registry()->variant(served));
    }

    const std::vector<HostTensor> results = operands.data().download(0, nullptr);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].write([&](std::ostream& out) { formats::write_npy(out, results[i].tensor); });
    }
    if (std::ranges::any_of(outputs, &formats::Output::is_standard_output)) return AICF_OK;
    common.json ? print_json(to_json(problem, served, results)) : print(problem, served, results);
    return AICF_OK;
  }

 private:
  [[nodiscard]] std::vector<formats::Output> open_outputs(const CommonOptions& common,
                                                          const core::Problem& problem) const {
    const std::vector<std::string> updated = updated_files(problem);
    if (files_.size() > updated.size()) {
      formats::reject("-o was given {} times, but {} has {}", files_.size(), problem.op().name(),
                      counted(updated.size(), "result"));
    }
    std::vector<formats::Output> outputs;
    for (size_t i = 0; i < files_.size(); ++i) {
      std::vector<std::string> inputs = files_of(common, std::array{Case{problem}});
      std::erase(inputs, updated[i]);
      outputs.emplace_back(files_[i], formats::OutputKind::kArray, inputs);
      for (const std::string& earlier : std::span(files_).first(i)) {
        if (formats::is_same_file(earlier, files_[i]) && !formats::descriptor_behind(earlier)) {
          formats::reject("-o names {} for two results", earlier);
        }
      }
    }
    return outputs;
  }

  static void verify(const core::Context& context, const core::Problem& problem,
                     const harness::Operands& operands, const core::LoadedVariant& variant) {
    std::string fault;
    if (const auto operand = operands.data().find_stray_write(0, nullptr)) {
      fault = "wrote outside " + *operand;
    } else if (const auto mismatch =
                   operands.data().verify(0, variant.descriptor().precision, nullptr)) {
      fault = "disagrees with the reference: " + mismatch->describe();
    } else {
      return;
    }
    context.bar(variant, problem, fmt::format("it {}, in {}", fault, to_string(problem.spec())));
    throw base::Error(AICF_ERROR, variant.id() + " " + fault);
  }

  [[nodiscard]] std::string file_of(size_t result) const {
    return result < files_.size() ? files_[result] : "";
  }

  [[nodiscard]] Json to_json(const core::Problem& problem, const std::string& served,
                             const std::vector<HostTensor>& results) const {
    Json outputs = Json::array();
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorDesc& tensor = results[i].tensor;
      outputs.push_back({{"name", results[i].name},
                         {"dtype", base::dtype_name(tensor.dtype)},
                         {"shape", std::vector(tensor.shape, tensor.shape + tensor.ndim)},
                         {"file", or_null(file_of(i))}});
    }
    return {{"problem", to_string(problem.spec())},
            {"device", problem.device().name()},
            {"variant", or_null(served)},
            {"verified", verify_},
            {"outputs", std::move(outputs)}};
  }

  void print(const core::Problem& problem, const std::string& served,
             const std::vector<HostTensor>& results) const {
    print_line(served.empty() ? "it is empty, so nothing ran"
                              : fmt::format("{} on {}", served, problem.device().label()));
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorDesc& tensor = results[i].tensor;
      print_line(fmt::format("{} = {}{}", results[i].name,
                             to_string(formats::dense_spec(tensor.dtype, base::shape_of(tensor))),
                             i < files_.size() ? ", written to " + files_[i] : ""));
      if (i >= files_.size()) print_view(tensor);
    }
    if (verify_) print_line("agrees with the float64 reference");
  }

  ProblemArguments arguments_;
  std::vector<std::string> files_;
  std::string variant_;
  uint64_t seed_ = 0;
  bool verify_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace aicf::cli
