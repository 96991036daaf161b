// The manifest's [plugins.cpu.options].
#pragma once

#include <string>

namespace aicf::cpu {

struct Options {
  int threads = 0;  // 0: as many as the process may use
  std::string instruction_set = "avx512";

  /// Throws for an unknown option or a wrong value.
  static Options parse(const char* json);
};

}  // namespace aicf::cpu
