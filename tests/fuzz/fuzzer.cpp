// libFuzzer's entry point for the parser that PARSER names.
#include <cstdint>

#include "fuzz/targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  aicf::fuzz::PARSER({reinterpret_cast<const char*>(data), size});
  return 0;
}
