// Each function gives any bytes to one parser, and returns whether it accepted them. It throws if
// the parser fails otherwise than by a refusal, or if what it read does not survive being written.
#pragma once

#include <string_view>

namespace aicf::fuzz {

bool input(std::string_view bytes);
bool manifest(std::string_view bytes);
bool model_config(std::string_view bytes);
bool npy(std::string_view bytes);
bool safetensors(std::string_view bytes);
bool workload(std::string_view bytes);

}  // namespace aicf::fuzz
