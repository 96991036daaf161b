#include "cli/json.hpp"

namespace aicf::cli {

void print_json(const Json& json) {
  print_line(json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace aicf::cli
