// Where a context's warnings and notes go.
#pragma once

#include <aicf/abi.h>

#include <memory>
#include <string_view>

#include "loader/plugin.hpp"

namespace aicf::core {

/// A value that may be copied freely and used from any thread.
class Log {
 public:
  /// Without a sink, each message is a line on standard error that starts with "aicf: ".
  explicit Log(loader::Log sink = {}, AicfLogLevel level = AICF_LOG_WARNING);

  [[nodiscard]] bool wants(AicfLogLevel level) const { return level <= level_; }
  void operator()(AicfLogLevel level, std::string_view text) const;
  void warn(std::string_view text) const { (*this)(AICF_LOG_WARNING, text); }

  /// The same log at the level that AICF_LOG names: error, warning, info or debug.
  [[nodiscard]] Log at_level(std::string_view name) const;

  /// Waits for messages that are in the sink. Later warnings, to any copy, go to standard error.
  void close() const;

 private:
  struct Sink;

  std::shared_ptr<Sink> sink_;
  AicfLogLevel level_;
};

}  // namespace aicf::core
