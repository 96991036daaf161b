#include "core/log.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "formats/names.hpp"

namespace aicf::core {

void Log::operator()(AicfLogLevel level, std::string_view text) const {
  if (!wants(level)) return;
  if (sink_) return sink_(level, text);
  const std::string line = "aicf: " + std::string(text) + "\n";  // one write, so threads do not mix
  std::fwrite(line.data(), 1, line.size(), stderr);
}

Log Log::at_level(std::string_view name) const {
  if (name.empty()) return *this;
  const std::array<std::string, 4> names{"error", "warning", "info", "debug"};
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return Log(sink_, static_cast<AicfLogLevel>(found - names.begin()));
  warn("AICF_LOG has no level " + formats::quote(name) + formats::suggestion(name, names));
  return *this;
}

}  // namespace aicf::core
