#include "core/model/log.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <string>
#include <thread>

#include "formats/names.hpp"
#include "platform/process.hpp"

namespace aicf::core {

struct Log::Sink {
  loader::Log function;
  std::atomic<bool> closed = false;
  std::atomic<int> inside = 0;
  platform::Hook fork_hook{platform::Hook::Event::kInForkedChild, [this] { inside = 0; }};

  bool take(AicfLogLevel level, std::string_view text) {
    ++inside;
    const bool open = !closed;
    if (open) base::guarded(nullptr, 0, [&] { function(level, text); });
    --inside;
    return open;
  }
};

Log::Log(loader::Log sink, AicfLogLevel level) : level_(level) {
  if (!sink) return;
  sink_ = std::make_shared<Sink>();
  sink_->function = std::move(sink);
}

void Log::close() const {
  if (sink_ == nullptr) return;
  sink_->closed = true;
  while (sink_->inside > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void Log::operator()(AicfLogLevel level, std::string_view text) const {
  if (!wants(level)) return;
  const std::string shown = formats::printable(text);
  if (sink_ != nullptr && (sink_->take(level, shown) || level > AICF_LOG_WARNING)) return;
  const std::string line = "aicf: " + shown + "\n";  // one write, so threads do not mix
  std::fwrite(line.data(), 1, line.size(), stderr);
}

Log Log::at_level(std::string_view name) const {
  if (name.empty()) return *this;
  const std::array<std::string, 4> names{"error", "warning", "info", "debug"};
  const auto found = std::ranges::find(names, name);
  Log log = *this;
  if (found != names.end()) {
    log.level_ = static_cast<AicfLogLevel>(found - names.begin());
  } else {
    warn("AICF_LOG has no level " + base::quote(name) + base::suggestion(name, names));
  }
  return log;
}

}  // namespace aicf::core
