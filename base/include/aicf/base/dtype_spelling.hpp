// Dtypes as people spell them. Whatever is stored or printed has the names of dtype.hpp.
#pragma once

#include <aicf/base/signature.hpp>

namespace aicf::base {

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

namespace detail {

struct DtypeSpelling {
  std::string_view words;
  AicfDtype dtype;
  std::string_view objection{};  // to words that name no one dtype
};

inline DtypeSpelling find_dtype_spelling(std::string_view text) {
  constexpr DtypeSpelling kSpellings[] = {
      {"float64 fp64 double numpy.float", AICF_F64},
      {"float32 fp32 single torch.float", AICF_F32},
      {"float16 fp16 half", AICF_F16},
      {"bfloat16", AICF_BF16},
      {"float8_e4m3fn fp8_e4m3 fp8e4m3 f8_e4m3 e4m3", AICF_F8E4M3},
      {"float8_e5m2 fp8_e5m2 fp8e5m2 f8_e5m2 e5m2", AICF_F8E5M2},
      {"float4_e2m1fn fp4_e2m1 e2m1", AICF_F4E2M1},
      {"int64 long longlong numpy.int", AICF_I64},
      {"int32 intc torch.int", AICF_I32},
      {"int16 short", AICF_I16},
      {"int8 numpy.byte", AICF_I8},
      {"int4", AICF_I4},
      {"uint64 ulong ulonglong", AICF_U64},
      {"uint32 uintc", AICF_U32},
      {"uint16 ushort", AICF_U16},
      {"uint8 ubyte", AICF_U8},
      {"uint4", AICF_U4},
      {"bool_", AICF_BOOL},
      {"float", {}, "has 32 bits in PyTorch and 64 in NumPy; write f32 or f64"},
      {"int", {}, "has 32 bits in PyTorch and 64 in NumPy; write i32 or i64"},
      {"byte", {}, "is unsigned in PyTorch and signed in NumPy; write u8 or i8"},
      {"fp8 float8", {}, "has two layouts; write f8e4m3 or f8e5m2"},
      {"f2 f4 f8", {}, "counts bytes in NumPy, and aicf counts bits; write f16, f32 or f64"},
      {"float8_e4m3 float8_e4m3fnuz float8_e5m2fnuz",
       {},
       "has another range than aicf's fp8 dtypes, float8_e4m3fn and float8_e5m2"}};

  std::string word = lower_case(text);
  if (word.starts_with("np.")) word.replace(0, 2, "numpy");
  const bool is_qualified = word.starts_with("torch.") || word.starts_with("numpy.");
  const std::string bare = is_qualified ? word.substr(word.find('.') + 1) : word;
  if (const AicfDtype own = dtype_from_name(bare); own != AICF_DTYPE_NONE) return {{}, own};
  for (const DtypeSpelling& spelling : kSpellings) {
    for (const std::string_view known : split(spelling.words, ' ')) {
      if (known == word || known == bare) return spelling;
    }
  }
  return {};
}

/// The words, signs and quoted texts of a signature. A word may have dots, as in torch.half.
inline std::vector<std::string_view> signature_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!(text = trim(text)).empty()) {
    size_t length = text.starts_with("==") ? 2 : 1;
    if (text[0] == '"') length = std::min(text.find('"', 1), text.size() - 1) + 1;
    while (is_word_character(text[0]) && length < text.size() &&
           (is_word_character(text[length]) || text[length] == '.')) {
      ++length;
    }
    tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

}  // namespace detail

/// By aicf's, PyTorch's or NumPy's name, in any case. AICF_DTYPE_NONE if it names no one dtype.
inline AicfDtype find_dtype(std::string_view text) {
  return detail::find_dtype_spelling(text).dtype;
}

/// Likewise, but it throws INVALID_ARGUMENT with the reason.
inline AicfDtype parse_dtype(std::string_view text) {
  const detail::DtypeSpelling found = detail::find_dtype_spelling(text);
  if (found.dtype != AICF_DTYPE_NONE) return found.dtype;
  if (!found.objection.empty()) reject("the dtype ", quote(text), " ", found.objection);
  reject("unknown dtype ", quote(text), suggestion(text, dtype_names(~DtypeSet{0})));
}

/// Whether it is a dtype's name, or one such as `float` that could be several.
inline bool looks_like_dtype(std::string_view text) {
  const detail::DtypeSpelling found = detail::find_dtype_spelling(text);
  return found.dtype != AICF_DTYPE_NONE || !found.objection.empty();
}

/// A signature with its dtypes under aicf's names. A word that it declares, such as a length or
/// an enum's value called `half`, stays as it is.
inline std::string with_own_dtype_names(std::string_view signature) {
  const std::vector<std::string_view> tokens = detail::signature_tokens(signature);
  const auto is_one_of = [&](size_t index, std::string_view signs) {
    return index < tokens.size() && tokens[index].size() == 1 &&
           signs.find(tokens[index][0]) != std::string_view::npos;
  };
  std::vector<std::string_view> declared;
  int depth = 0;
  for (size_t index = 0; index < tokens.size(); ++index) {
    depth += (is_one_of(index, "[") ? 1 : 0) - (is_one_of(index, "]") ? 1 : 0);
    if (find_dtype(tokens[index]) == AICF_DTYPE_NONE) continue;
    size_t after = index + 1;
    while (is_one_of(after, "|") && !is_one_of(after + 1, "|")) after += 2;
    const bool is_first = index == 0 || is_one_of(index - 1, ",;>");
    if (depth > 0 || is_one_of(after, "=") || (is_first && is_one_of(index + 1, ":?"))) {
      declared.push_back(tokens[index]);
    }
  }
  std::string result;
  size_t copied = 0;
  for (const std::string_view token : tokens) {
    const AicfDtype dtype = find_dtype(token);
    if (dtype == AICF_DTYPE_NONE || std::ranges::find(declared, token) != declared.end()) continue;
    const auto start = static_cast<size_t>(token.data() - signature.data());
    result.append(signature.substr(copied, start - copied)).append(dtype_name(dtype));
    copied = start + token.size();
  }
  return result.append(signature.substr(copied));
}

}  // namespace aicf::base
