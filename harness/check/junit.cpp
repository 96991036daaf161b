// The report as JUnit XML: a suite for each plugin, and a test case for each variant.
#include <fmt/core.h>

#include "harness/check/report.hpp"

namespace aicf::harness {
namespace {

/// The length of the well-formed multi-byte UTF-8 character at the start of `text`, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t index) {
    return index < text.size() ? static_cast<unsigned char>(text[index]) : 0U;
  };
  const size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  if (length < 2 || length > 4) return 0;
  uint32_t code = byte(0) & (0x7FU >> length);
  for (size_t index = 1; index < length; ++index) {
    if ((byte(index) & 0xC0U) != 0x80) return 0;
    code = code << 6 | (byte(index) & 0x3FU);
  }
  constexpr std::array<uint32_t, 3> kSmallest{0x80, 0x800, 0x10000};
  const bool allowed =
      code < 0xD800 || (code >= 0xE000 && code < 0xFFFE) || (code >= 0x10000 && code < 0x110000);
  return allowed && code >= kSmallest[length - 2] ? length : 0;
}

/// Messages come from plugins, so any bytes must give well-formed XML.
std::string escaped(std::string_view text) {
  std::string xml;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (const size_t length = character_length(text.substr(at)); length != 0) {
      xml += text.substr(at, length);
      at += length - 1;
    } else if (std::string_view("<>&\"").find(text[at]) != std::string_view::npos) {
      xml += fmt::format("&#{};", +byte);
    } else {
      xml += byte == '\n' || (byte >= ' ' && byte < 0x7F) ? text[at] : '?';
    }
  }
  return xml;
}

class Suite {
 public:
  explicit Suite(const PluginReport& plugin) : plugin_(&plugin) {
    if (plugin.findings.empty()) add("contract", 0, "");
    if (!plugin.findings.empty()) add("contract", 0, failure(plugin.findings, ""));
    for (const std::string& omission : plugin.unchecked) add(omission, 0, unchecked(omission));
    for (const VariantReport& variant : plugin.variants) {
      std::string body;
      if (variant.verdict() == Verdict::failed) body = failure(variant.findings, variant.op);
      if (variant.verdict() == Verdict::not_checked) body = unchecked(variant.unchecked_reason);
      add(variant.id, variant.seconds, body);
    }
  }

  [[nodiscard]] std::string xml() const {
    return fmt::format(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n{}"
        "  </testsuite>\n",
        escaped(plugin_->name), tests_, failures_, skipped_, cases_);
  }

 private:
  void add(std::string_view name, double seconds, std::string_view body) {
    ++tests_;
    cases_ +=
        fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                    escaped(plugin_->name), escaped(name), seconds, body);
  }

  std::string failure(const std::vector<Finding>& findings, std::string_view op) {
    ++failures_;
    std::string details;
    for (const Finding& finding : findings) details += to_text(finding, op);
    return fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", name_of(findings[0].rule),
                       escaped(findings[0].message), escaped(details));
  }

  std::string unchecked(std::string_view reason) {
    ++(plugin_->must_be_checked ? failures_ : skipped_);
    return fmt::format(R"(<{} message="not checked: {}"/>)",
                       plugin_->must_be_checked ? "failure" : "skipped", escaped(reason));
  }

  const PluginReport* plugin_;
  std::string cases_;
  int tests_ = 0;
  int failures_ = 0;
  int skipped_ = 0;
};

}  // namespace

std::string to_junit(const CheckReport& report) {
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"aicf check\" "
      "time=\"{:.3f}\">\n",
      report.seconds);
  for (const PluginReport& plugin : report.plugins) xml += Suite(plugin).xml();
  return xml + "</testsuites>\n";
}

}  // namespace aicf::harness
