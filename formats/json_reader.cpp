#include "formats/json_reader.hpp"

#include <aicf/base/text.hpp>

#include "formats/error.hpp"
#include "formats/names.hpp"

namespace aicf::formats {
namespace {

/// Refuses deep nesting, which would overflow the stack wherever a value is copied or printed.
std::string screened_json(std::string_view text) {
  std::string result;
  int depth = 0;
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '"') {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      ++length;
    }
    if (text[0] == ']' || text[0] == '}') --depth;
    if ((text[0] == '[' || text[0] == '{') && ++depth > kMaxJsonNesting) {
      reject("it nests brackets more than {} deep", kMaxJsonNesting);
    }
    std::string_view token = text.substr(0, length);
    length = token.size();
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!text.starts_with(word)) continue;
      token = "null";
      length = word.size();
    }
    result += token;
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace

nlohmann::json parse_json_object(std::string_view text) try {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    reject("it is in UTF-16; save it as UTF-8");
  }
  nlohmann::json value = nlohmann::json::parse(screened_json(text));
  if (!value.is_object()) reject("it holds a JSON {}, not an object", value.type_name());
  return value;
} catch (const nlohmann::json::exception& error) {
  constexpr size_t kLongest = 240;  // it repeats the token at fault, however long that is
  const std::string_view message = error.what();
  reject("it is not JSON: {}", printable(message.substr(message.find("] ") + 2, kLongest)));
}

std::string quote_json(const nlohmann::json& value) { return base::quote(value.dump()); }

}  // namespace aicf::formats
