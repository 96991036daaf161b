#include <fmt/core.h>

#include <aicf/base/signature.hpp>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/session.hpp"

namespace aicf::cli {
namespace {

using Words = std::vector<std::string>;

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

Json operand_json(const core::Op& op, const AicfOperandDesc& operand) {
  constexpr std::array kRoles{"in", "out", "inout"};
  const auto has = [&](uint32_t flag) { return (operand.flags & flag) != 0; };
  Json json{{"name", operand.name},
            {"role", kRoles.at(operand.role)},
            {"type", nullptr},
            {"dtypes", nullptr},
            {"optional", has(AICF_OPERAND_OPTIONAL)},
            {"alias", has(AICF_OPERAND_MAY_ALIAS)},
            {"host", has(AICF_OPERAND_HOST)},
            {"filled", has(AICF_OPERAND_NO_NOISE)},
            {"index", has(AICF_OPERAND_INDEX)}};
  if (const base::Signature* signature = op.signature()) {
    const auto& declared =
        signature->operands[signature->names[*signature->find(operand.name)].index];
    json["type"] = declared.text;
    if (declared.dtypes != 0) json["dtypes"] = base::dtype_names(declared.dtypes);
  }
  return json;
}

Json attribute_json(const AicfAttrDesc& field, const void* defaults) {
  constexpr std::array kTypes{"int", "float", "bool", "enum", "dtype", "ints"};
  const bool is_enum = field.type == AICF_ATTR_ENUM;
  return {
      {"name", field.name},
      {"type", kTypes.at(field.type)},
      {"default", formats::attribute_value(field, defaults)},
      {"choices",
       is_enum ? Json(Words(field.enum_names, field.enum_names + field.num_enum_names)) : Json()},
      {"runtime", (field.flags & AICF_ATTR_RUNTIME) != 0},
      {"offset", field.offset}};
}

Json op_json(const core::Op& op) {
  const AicfOpDesc& descriptor = op.descriptor();
  Json json{{"name", op.name()},
            {"version", op.version()},
            {"plugin", op.plugin() ? Json(op.plugin()->name()) : Json()},
            {"description", text_or_empty(descriptor.description)},
            {"signature", or_null(std::string(base::trim(text_or_empty(descriptor.signature))))},
            {"decomposition", or_null(text_or_empty(descriptor.decomposition))},
            {"has_reference", formats::has_reference(descriptor)}};
  for (const char* key : {"operands", "attributes", "sizes", "formats"}) json[key] = Json::array();
  for (const AicfOperandDesc* operand : std::span(descriptor.operands, descriptor.num_operands)) {
    json["operands"].push_back(operand_json(op, *operand));
  }
  for (const core::Op::Attribute& field : op.attributes()) {
    json["attributes"].push_back(attribute_json(*field.descriptor, descriptor.default_attr));
  }
  for (const AicfSizeDesc* size : op.sizes()) {
    json["sizes"].push_back(
        {{"name", size->name}, {"varying", (size->flags & AICF_SIZE_BATCH) != 0}});
  }
  for (const AicfFormatDesc* format : std::span(descriptor.formats, descriptor.num_formats)) {
    json["formats"].push_back({{"id", format->id},
                               {"name", text_or_empty(format->name)},
                               {"operand", op.inputs()[format->input]->name}});
  }
  json["samples"] = Words(descriptor.samples, descriptor.samples + descriptor.num_samples);
  return json;
}

/// A value as a cell of a table.
std::string cell_of(const Json& value) {
  if (value.is_array()) return base::join(value.get<Words>(), "|");
  return value.is_null() ? "" : value.is_string() ? value.get<std::string>() : value.dump();
}

/// A row for each item, with these keys' values and then the names of the flags that are set.
void print_section(const Json& op, const char* title, const Words& keys) {
  if (op[title].empty()) return;
  print_line(fmt::format("\n{}", title));
  Table table(std::string(keys.size() + 1, 'l'), "  ");
  for (const Json& item : op[title]) {
    Words row;
    for (const std::string& key : keys) {
      const bool has_choices = key == "type" && !item.value("choices", Json()).is_null();
      row.push_back((key == "default" ? "= " : "") + cell_of(item[has_choices ? "choices" : key]));
    }
    Words flags;
    for (const auto& entry : item.items()) {
      if (entry.value() == true) flags.push_back(entry.key());
    }
    row.push_back(base::join(flags, " "));
    table.add(std::move(row));
  }
  table.print();
}

void print_lines(const char* title, const std::string& text) {
  if (text.empty()) return;
  print_line(fmt::format("\n{}", title));
  for (const std::string_view line : base::split(text, '\n')) {
    print_line(fmt::format("  {}", base::trim(line)));
  }
}

void print_op(const Json& op) {
  const std::string description = op["description"];
  print_line(cell_of(op["name"]) + (description.empty() ? "" : ": ") + description);
  print_line(
      fmt::format("version {}, {}{}", cell_of(op["version"]),
                  op["plugin"].is_null() ? "built in" : "from the plugin " + cell_of(op["plugin"]),
                  op["has_reference"] ? "" : ", with no reference"));
  print_lines("signature", cell_of(op["signature"]));
  print_section(op, "operands", {"name", "role", "type", "dtypes"});
  print_section(op, "attributes", {"name", "type", "default"});
  print_section(op, "sizes", {"name"});
  print_section(op, "formats", {"id", "name", "operand"});
  print_lines("decomposition", cell_of(op["decomposition"]));
  print_lines("samples", base::join(op["samples"].get<Words>(), "\n"));
}

/// "rms_norm(x, [weight])"
std::string call_text(const core::Op& op) {
  Words inputs;
  for (const AicfOperandDesc* input : op.inputs()) {
    const bool is_optional = (input->flags & AICF_OPERAND_OPTIONAL) != 0;
    inputs.push_back(is_optional ? base::cat("[", input->name, "]") : input->name);
  }
  return base::cat(op.name(), "(", base::join(inputs, ", "), ")");
}

class DescribeCommand : public Command {
 public:
  Usage usage() override {
    return {"describe",
            "Show an op's signature, operands and attributes, or list the ops",
            {{"op", &op_, "OP", "A built-in op, or one that a plugin adds"}},
            R"(Examples:
  aicf describe
  aicf describe gemm
  aicf describe mine.square --plugin build/square.so --json)"};
  }

  Status run(const CommonOptions& common) override {
    if (!common.device.empty()) core::Device::parse(common.device);
    const core::Context context(context_options(common));
    const auto registry = context.registry();
    if (!op_.empty()) {
      const Json op = op_json(*registry->op(op_));
      common.json ? print_json(op) : print_op(op);
      return AICF_OK;
    }
    Json all = Json::array();
    for (const auto& op : registry->ops()) {
      const std::string description = text_or_empty(op->descriptor().description);
      common.json ? all.push_back(op_json(*op))
                  : print_line(call_text(*op) + (description.empty() ? "" : ": ") + description);
    }
    if (common.json) print_json({{"ops", all}});
    return AICF_OK;
  }

 private:
  std::string op_;
};

}  // namespace

std::unique_ptr<Command> make_describe_command() { return std::make_unique<DescribeCommand>(); }

}  // namespace aicf::cli
