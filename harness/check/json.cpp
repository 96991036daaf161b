// The checker's JSON: the report, and the messages between processes, which share its objects.
#include <cmath>
#include <nlohmann/json.hpp>

#include "harness/check/protocol.hpp"

namespace aicf::harness {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf".
Json number(double value) {
  if (std::isnan(value)) return "nan";
  return std::isinf(value) ? Json(value > 0 ? "inf" : "-inf") : Json(value);
}

double number_from(const Json& json) {
  return json.is_string() ? std::stod(json.get<std::string>()) : json.get<double>();
}

Json json_of(const Mismatch& mismatch) {
  return {{"operand", mismatch.operand},     {"index", mismatch.coordinates},
          {"got", number(mismatch.got)},     {"expected", number(mismatch.expected)},
          {"bound", number(mismatch.bound)}, {"unwritten", mismatch.unwritten},
          {"wrong", mismatch.wrong},         {"compared", mismatch.compared}};
}

Mismatch mismatch_from(const Json& json) {
  return {json.at("operand"),
          json.at("index"),
          number_from(json.at("got")),
          number_from(json.at("expected")),
          number_from(json.at("bound")),
          json.at("unwritten"),
          json.at("wrong"),
          json.at("compared")};
}

Json json_of(const Finding& finding) {
  return {{"rule", name_of(finding.rule)},
          {"message", finding.message},
          {"case", finding.problem},
          {"data", name_of(finding.data)},
          {"first_wrong", finding.mismatch ? json_of(*finding.mismatch) : Json()},
          {"map", finding.map},
          {"notes", finding.notes},
          {"reproduce", finding.reproduce}};
}

Finding finding_from(const Json& json) {
  const auto* rule = std::ranges::find(kRuleNames, json.at("rule").get<std::string>());
  const Json& mismatch = json.at("first_wrong");
  return {.rule = static_cast<Rule>((rule - kRuleNames.begin()) % kRuleNames.size()),
          .message = json.at("message"),
          .problem = json.at("case"),
          .data = data_kind_from_name(json.at("data").get<std::string>()),
          .mismatch = mismatch.is_null() ? std::nullopt : std::optional(mismatch_from(mismatch)),
          .map = json.at("map"),
          .notes = json.at("notes"),
          .cause = json.value("cause", Cause::plugin),
          .needs_whole_check = json.value("needs_whole_check", false)};
}

Json json_of(const Coverage::Item& item) { return {{"claims", item.names}, {"cases", item.cases}}; }

Coverage::Item item_from(const Json& json) { return {json.at("claims"), json.at("cases")}; }

Json json_of(const VariantReport& variant);
Json json_of(const PluginReport& plugin);

template <class Item>
Json array_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

template <class Item>
std::vector<Item> vector_from(const Json& array, Item (*item_from)(const Json&)) {
  std::vector<Item> items;
  for (const Json& json : array) items.push_back(item_from(json));
  return items;
}

Json json_of(const VariantReport& variant) {
  return {{"id", variant.id},
          {"op", variant.op},
          {"device", variant.on_gpu ? "cuda" : "cpu"},
          {"fingerprint", variant.fingerprint},
          {"verdict", name_of(variant.verdict())},
          {"reason", variant.unchecked_reason},
          {"cases", variant.cases},
          {"failed_cases", variant.failed_cases},
          {"seconds", variant.seconds},
          {"calibrated", variant.is_calibrated},
          {"coverage",
           {{"claims", array_of(variant.coverage.claims)},
            {"pairs", array_of(variant.coverage.pairs)}}},
          {"findings", array_of(variant.findings)}};
}

VariantReport variant_from(const Json& json) {
  return {
      .id = json.at("id"),
      .op = json.at("op"),
      .on_gpu = json.at("device") == "cuda",
      .fingerprint = json.at("fingerprint"),
      .gate_key = json.value("gate_key", ""),
      .cases = json.at("cases"),
      .failed_cases = json.at("failed_cases"),
      .findings = vector_from(json.at("findings"), finding_from),
      .unchecked_reason = json.at("reason"),
      .obstacle = json.value("obstacle", Obstacle::none),
      .seconds = json.at("seconds"),
      .coverage = {vector_from(json.at("coverage").at("claims"), item_from),
                   vector_from(json.at("coverage").at("pairs"), item_from)},
      .is_calibrated = json.at("calibrated"),
      .isolated_cases = json.value("isolated_cases", decltype(VariantReport::isolated_cases)())};
}

Json json_of(const PluginReport& plugin) {
  return {{"name", plugin.name},
          {"path", plugin.path},
          {"verdict", name_of(verdict_of(plugin))},
          {"findings", array_of(plugin.findings)},
          {"not_checked", plugin.unchecked},
          {"variants", array_of(plugin.variants)}};
}

/// What only the parent process is told.
void add_private_fields(Json& json, const Finding& finding) {
  json["cause"] = finding.cause;
  json["needs_whole_check"] = finding.needs_whole_check;
}

}  // namespace

std::string to_json(const CheckReport& report) {
  return dump({{"ok", report.ok()},
               {"seed", report.seed},
               {"seconds", report.seconds},
               {"passed", report.count(Verdict::passed)},
               {"failed", report.count(Verdict::failed)},
               {"not_checked", report.count(Verdict::not_checked)},
               {"plugins", array_of(report.plugins)}},
              2) +
         "\n";
}

std::string encode(const Finding& finding) {
  Json json = json_of(finding);
  add_private_fields(json, finding);
  return dump(json);
}

std::string encode(const VariantReport& variant) {
  Json json = json_of(variant);
  json["obstacle"] = variant.obstacle;
  json["isolated_cases"] = variant.isolated_cases;
  for (const auto& [path, hash] : variant.op_sources) json["op_sources"][path] = hash;
  return dump(json);
}

std::string encode(const PluginReport& plugin) {
  Json json = json_of(plugin);
  for (size_t i = 0; i < plugin.findings.size(); ++i) {
    add_private_fields(json["findings"][i], plugin.findings[i]);
  }
  for (size_t i = 0; i < plugin.variants.size(); ++i) {
    json["variants"][i]["gate_key"] = plugin.variants[i].gate_key;
  }
  return dump(json);
}

Finding decode_finding(std::string_view text) { return finding_from(Json::parse(text)); }

VariantReport decode_variant(std::string_view text) {
  Json json = Json::parse(text);
  VariantReport variant = variant_from(json);
  for (const auto& source : json["op_sources"].items()) {
    variant.op_sources.push_back({source.key(), source.value()});
  }
  return variant;
}

PluginReport decode_plugin(std::string_view text) {
  const Json json = Json::parse(text);
  return {.name = json.at("name"),
          .findings = vector_from(json.at("findings"), finding_from),
          .variants = vector_from(json.at("variants"), variant_from),
          .unchecked = json.at("not_checked")};
}

}  // namespace aicf::harness
