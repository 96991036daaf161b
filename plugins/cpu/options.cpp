#include "options.hpp"

#include <aicf/sdk/call.hpp>
#include <nlohmann/json.hpp>

namespace aicf::cpu {

Options Options::parse(const char* json) {
  constexpr int kMostThreads = 1024;
  Options options;
  const auto given = nlohmann::json::parse(json);
  for (const auto& option : given.items()) {
    const auto& value = option.value();
    const auto refuse = [&](const std::string& why) {
      return sdk::Error(AICF_INVALID_ARGUMENT,
                        "the option " + option.key() + " = " + value.dump() + " " + why);
    };
    if (option.key() == "threads") {
      if (!value.is_number_unsigned() || value.get<uint64_t>() > kMostThreads) {
        throw refuse("must be an integer from 0 to " + std::to_string(kMostThreads));
      }
      options.threads = value.get<int>();
    } else if (option.key() == "instruction_set") {
      if (value != "portable" && value != "avx2" && value != "avx512") {
        throw refuse("must be portable, avx2 or avx512");
      }
      options.instruction_set = value.get<std::string>();
    } else {
      throw refuse("is unknown: the options are threads and instruction_set");
    }
  }
  return options;
}

}  // namespace aicf::cpu
