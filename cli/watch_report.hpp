// What `aicf watch` prints for each event: text, or one line of JSON.
#pragma once

#include <string>

#include "harness/watch/judge.hpp"

namespace aicf::cli {

struct WatchReport {
  bool json = false;

  [[nodiscard]] std::string checked(const harness::Change& change,
                                    const harness::CheckReport& report) const;
  [[nodiscard]] std::string raced(const harness::Change& change,
                                  const harness::Challenge& challenge) const;
  [[nodiscard]] std::string failed(const std::string& message) const;
  [[nodiscard]] std::string waiting() const;
};

}  // namespace aicf::cli
