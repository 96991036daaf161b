// Signature::parse. Include <aicf/base/signature.hpp>.
#pragma once

#include <aicf/base/signature.hpp>
#include <limits>

namespace aicf::base {
namespace detail {

class SignatureParser {
 public:
  explicit SignatureParser(std::string_view text) : scanner_(text) {}

  Signature parse() {
    if (!scanner_.accept("->")) {
      do read_parameter();
      while (scanner_.accept(","));
      scanner_.expect("->");
    }
    result_.input_count = result_.operands.size();
    while (scanner_.at_word()) {
      const std::string name = scanner_.word("an output");
      scanner_.expect(":");
      read_operand({.name = name, .role = AICF_ROLE_OUT});
      if (!scanner_.accept(",")) break;
    }
    while (scanner_.accept(";") && !scanner_.at_end()) read_statement();
    scanner_.expect_end();
    resolve();
    return std::move(result_);
  }

 private:
  using Kind = Signature::Name::Kind;
  using Words = std::vector<std::string>;

  static constexpr DtypeSet kFloats =
      1U << AICF_F64 | 1U << AICF_F32 | 1U << AICF_F16 | 1U << AICF_BF16;
  static constexpr size_t kMaxNames = 1024;

  size_t declare(const std::string& text, Kind kind, size_t index = 0) {
    if (result_.find(text) || dtypes_named(text) != 0) {
      reject("the name ", quote(text), " has another meaning already");
    }
    if (result_.names.size() == kMaxNames) reject("it has too many names");
    result_.names.push_back({text, kind, index});
    return result_.names.size() - 1;
  }

  Words words_between(std::string_view separator) {
    Words words;
    do words.push_back(scanner_.word("a name"));
    while (scanner_.accept(separator));
    return words;
  }

  /// 0 if it is neither a dtype nor a class of them.
  static DtypeSet dtypes_named(std::string_view word) {
    if (word == "float") return kFloats;
    if (word == "fp8") return 1U << AICF_F8E4M3 | 1U << AICF_F8E5M2;
    if (word == "any") return ~DtypeSet{1};
    return (DtypeSet{1} << dtype_from_name(word)) & ~DtypeSet{1};
  }

  static DtypeSet dtypes_in(const Words& words) {
    DtypeSet set = 0;
    for (const std::string& word : words) {
      if (dtypes_named(word) == 0) choose(word, dtype_names(dtypes_named("any")), "dtype");
      set |= dtypes_named(word);
    }
    return set;
  }

  void read_parameter() {
    const std::string name = scanner_.word("a name, as in \"x: T[n]\",");
    const bool optional = scanner_.accept("?");
    scanner_.expect(":");
    const Scanner type = scanner_;
    const Words words = words_between("|");
    if (!optional && scanner_.accept("=")) return read_attribute(name, words);
    scanner_ = type;
    read_operand({.name = name, .flags = optional ? uint32_t{AICF_OPERAND_OPTIONAL} : 0});
  }

  void read_operand(Signature::Operand operand) {
    declare(operand.name, Kind::kOperand, result_.operands.size());
    const std::string_view start = scanner_.rest();
    const Words dtypes = words_between("|");
    const bool is_variable = dtypes.size() == 1 && dtypes_named(dtypes[0]) == 0;
    if (!is_variable) operand.dtypes = dtypes_in(dtypes);
    dtype_variables_.push_back(is_variable ? dtypes[0] : "");
    if (!scanner_.accept("[")) scanner_.expected("a shape in [ ], or an attribute's = and default");
    read_shape(operand);
    operand.text = trim(start.substr(0, start.size() - scanner_.rest().size()));
    while (scanner_.at_word()) read_operand_word(operand);
    result_.operands.push_back(std::move(operand));
  }

  void read_shape(Signature::Operand& operand) {
    if (scanner_.accept("]")) return;
    operand.has_any_shape = scanner_.accept("?");
    for (bool first = true; !operand.has_any_shape && (first || scanner_.accept(","));
         first = false) {
      const bool may_be_one = scanner_.accept("#");
      if (first && scanner_.accept("...")) {
        operand.has_batch = true;
        operand.batch_broadcasts = may_be_one;
      } else {
        operand.lengths.push_back({Expression::parse(scanner_), may_be_one});
      }
    }
    scanner_.expect("]");
  }

  void read_operand_word(Signature::Operand& operand) {
    constexpr std::array<uint32_t, 4> kFlags{AICF_OPERAND_MAY_ALIAS, AICF_OPERAND_HOST,
                                             AICF_OPERAND_NO_NOISE,
                                             AICF_OPERAND_NO_NOISE | AICF_OPERAND_INDEX};
    const std::string word = scanner_.word("");
    const size_t choice =
        choose(word, {"alias", "host", "filled", "index", "inout", "broadcast"}, "word");
    if (operand.role == AICF_ROLE_OUT) reject(quote(word), " is for inputs");
    if (choice < kFlags.size()) operand.flags |= kFlags[choice];
    if (word == "inout") operand.role = AICF_ROLE_IN_OUT;
    if (word != "broadcast") return;
    operand.broadcasts = operand.batch_broadcasts = true;
    for (Signature::Length& length : operand.lengths) length.may_be_one = true;
  }

  void read_attribute(const std::string& name, const Words& type) {
    declare(name, Kind::kAttribute, result_.attributes.size());
    Signature::Attribute attribute{name};
    const auto add = [&](AicfAttrType kind, auto value) {
      attribute.type = kind;
      add_attribute(attribute, &value, sizeof value);
    };
    if (type.size() > 1) {
      attribute.enum_names = type;
      return add(AICF_ATTR_ENUM,
                 static_cast<int32_t>(choose(scanner_.word("a default"), type, name)));
    }
    switch (choose(type[0], {"int", "float", "bool", "dtype", "ints"}, "type of attribute")) {
      case 0:
        return add(AICF_ATTR_INT, scanner_.accept_word("none")
                                      ? AICF_ABSENT
                                      : scanner_.read<int64_t>("an integer or none"));
      case 1:
        return add(AICF_ATTR_FLOAT, scanner_.accept_word("none")
                                        ? std::numeric_limits<double>::quiet_NaN()
                                        : scanner_.read<double>("a number or none"));
      case 2:
        return add(AICF_ATTR_BOOL, static_cast<int32_t>(choose(scanner_.word("true or false"),
                                                               {"false", "true"}, "bool")));
      case 3: {
        Words names = dtype_names(dtypes_named("any"));
        names.insert(names.begin(), "none");
        return add(AICF_ATTR_DTYPE, static_cast<AicfDtype>(
                                        choose(scanner_.word("a dtype or none"), names, "dtype")));
      }
      default: return add(AICF_ATTR_INT_LIST, read_list());
    }
  }

  AicfIntList read_list() {
    AicfIntList list{};
    scanner_.expect("[");
    while (!scanner_.accept("]")) {
      if (list.count == std::ssize(list.values)) reject("a list has 8 values at most");
      if (list.count != 0) scanner_.expect(",");
      list.values[list.count++] = scanner_.read<int64_t>("an integer");
    }
    return list;
  }

  /// The fields follow struct_size as those of a C struct do, unless `at=` gives the offset.
  void add_attribute(Signature::Attribute attribute, const void* value, uint32_t size) {
    const uint32_t alignment = std::min<uint32_t>(size, sizeof(int64_t));
    attribute.offset =
        (static_cast<uint32_t>(used_.size()) + alignment - 1) / alignment * alignment;
    while (scanner_.at_word()) {
      if (choose(scanner_.word(""), {"runtime", "at"}, "word") == 0) {
        attribute.flags |= AICF_ATTR_RUNTIME;
      } else {
        scanner_.expect("=");
        attribute.offset = scanner_.read<uint16_t>("an offset in bytes");
      }
    }
    used_.resize(std::max<size_t>(used_.size(), attribute.offset + size), '\0');
    if (attribute.offset % alignment != 0 ||
        used_.find('x', attribute.offset) < attribute.offset + size) {
      reject("the offset of ", attribute.name, " is misaligned, or in another field");
    }
    used_.replace(attribute.offset, size, size, 'x');
    const auto struct_size = static_cast<uint32_t>(used_.size());
    result_.default_attr.resize((struct_size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
    auto* bytes = reinterpret_cast<char*>(result_.default_attr.data());
    std::memcpy(bytes, &struct_size, sizeof struct_size);
    std::memcpy(bytes + attribute.offset, value, size);
    result_.attributes.push_back(std::move(attribute));
  }

  void read_statement() {
    const Scanner start = scanner_;
    const std::string name = scanner_.at_word() ? scanner_.word("") : "";
    if ((name == "sizes" || name == "varying") && scanner_.accept("(")) {
      (name == "sizes" ? sizes_ : varying_) = words_between(",");
      return scanner_.expect(")");
    }
    if (!name.empty() && scanner_.accept(":")) {
      dtype_limits_.emplace_back(name, dtypes_in(words_between("|")));
    } else if (!name.empty() && !scanner_.rest().starts_with("==") && scanner_.accept("=")) {
      const size_t defined = declare(name, Kind::kDefined);
      if (!scanner_.accept("?")) result_.names[defined].value = Expression::parse(scanner_);
    } else {
      scanner_ = start;
      result_.conditions.push_back({Expression::parse(scanner_)});
      if (!scanner_.accept_word("else")) return;
      scanner_.expect("\"");
      result_.conditions.back().why = scanner_.until('"');
    }
  }

  /// A name that stands alone as an input's length, and means nothing else, is given by it.
  void declare_lengths(const Expression& length) {
    if (length.kind == Expression::Kind::kChoice) {
      declare_lengths(length.operands[1]);
      declare_lengths(length.operands[2]);
    } else if (length.kind == Expression::Kind::kName && is_identifier(length.text) &&
               !result_.find(length.text)) {
      declare(length.text, Kind::kLength);
    }
  }

  size_t place_of(const std::string& name) {
    Words known;
    for (const Signature::Name& other : result_.names) known.push_back(other.text);
    return choose(name, known, "name");
  }

  /// Definitions from `unready` on may not be used.
  void resolve(Expression& expression, size_t unready = SIZE_MAX) {
    Expression::for_each_name(expression, [&](Expression& name) {
      if (const AicfDtype dtype = dtype_from_name(name.text); dtype != AICF_DTYPE_NONE) {
        name.kind = Expression::Kind::kNumber;
        name.number = dtype;
        return;
      }
      const size_t place = place_of(name.text);
      const Signature::Name& meaning = result_.names[place];
      if (meaning.kind == Kind::kDefined && place >= unready) {
        reject(quote(name.text), " is used before it is defined");
      }
      const AicfAttrType type =
          meaning.kind == Kind::kAttribute ? result_.attributes[meaning.index].type : AICF_ATTR_INT;
      if (type == AICF_ATTR_FLOAT || type == AICF_ATTR_INT_LIST) {
        reject(quote(name.text), " is no integer");
      }
      if (meaning.kind == Kind::kAttribute &&
          (result_.attributes[meaning.index].flags & AICF_ATTR_RUNTIME) != 0) {
        reject(quote(name.text),
               " is read at each launch, when the signature is not applied again");
      }
      name.number = static_cast<int64_t>(place);
    });
  }

  void resolve_dtypes() {
    for (size_t index = 0; index < result_.operands.size(); ++index) {
      Signature::Operand& operand = result_.operands[index];
      const std::string& variable = dtype_variables_[index];
      const bool is_input = index < result_.input_count;
      if (variable.empty()) {
        if (!is_input && !std::has_single_bit(operand.dtypes)) {
          reject(operand.name, " needs one dtype, or a name for it");
        }
        continue;
      }
      if (is_input && !result_.find(variable) && variable[0] >= 'A' && variable[0] <= 'Z') {
        std::string lower = variable;
        for (char& letter : lower) letter |= 'a' - 'A';  // digits have that bit already
        if (dtypes_named(lower) != 0) reject("write ", quote(variable), " as ", quote(lower));
        result_.names[declare(variable, Kind::kDtype)].dtypes = kFloats;
      }
      if (!result_.find(variable)) dtypes_in({variable});
      operand.dtype_name = result_.find(variable);
      const Kind kind = result_.names[*operand.dtype_name].kind;
      if (is_input ? kind != Kind::kDtype : kind == Kind::kLength || kind == Kind::kOperand) {
        reject(quote(variable), " cannot be the dtype of ", operand.name);
      }
    }
    for (const auto& [name, dtypes] : dtype_limits_) result_.names[place_of(name)].dtypes = dtypes;
    for (Signature::Operand& operand : result_.operands) {
      if (operand.dtype_name) operand.dtypes = result_.names[*operand.dtype_name].dtypes;
    }
  }

  /// By default they are the lengths of the required inputs, after count(...) as "batch".
  void resolve_sizes(bool has_batch) {
    if (sizes_.empty() && has_batch) {
      if (!result_.find("batch")) {
        result_.names[declare("batch", Kind::kDefined)].value = Expression::parse("count(...)");
      }
      std::erase(required_lengths_, "batch");
      sizes_.emplace_back("batch");
      if (varying_.empty()) varying_ = sizes_;
    } else if (!sizes_.empty()) {
      required_lengths_.clear();
    }
    sizes_.insert(sizes_.end(), required_lengths_.begin(), required_lengths_.end());
    for (const std::string& name : sizes_) result_.sizes.push_back({place_of(name)});
    for (const std::string& name : varying_)
      result_.sizes[choose(name, sizes_, "size")].varies = true;
  }

  void resolve() {
    bool has_batch = false;
    for (const bool optional : {false, true}) {
      for (const auto& input : std::span(result_.operands).first(result_.input_count)) {
        if (input.is_optional() != optional) continue;
        const size_t known = result_.names.size();
        for (const Signature::Length& length : input.lengths) declare_lengths(length.value);
        for (size_t name = known; !optional && name < result_.names.size(); ++name) {
          required_lengths_.push_back(result_.names[name].text);
        }
        has_batch = has_batch || (input.has_batch && !optional);
      }
    }
    if (has_batch) declare("count(...)", Kind::kCount);
    resolve_dtypes();
    resolve_sizes(has_batch);
    for (Signature::Operand& operand : result_.operands) {
      if (operand.has_batch && !has_batch)
        reject("no required input gives the ... of ", operand.name);
      for (Signature::Length& length : operand.lengths) resolve(length.value);
    }
    for (size_t place = 0; place < result_.names.size(); ++place) {
      if (auto& value = result_.names[place].value) resolve(*value, place);
    }
    for (Signature::Condition& condition : result_.conditions) resolve(condition.holds);
  }

  Scanner scanner_;
  Signature result_;
  std::string used_ = "xxxx";  // a character for each byte of the attribute struct
  Words dtype_variables_;      // one for each operand
  std::vector<std::pair<std::string, DtypeSet>> dtype_limits_;
  Words sizes_;
  Words varying_;
  Words required_lengths_;
};

}  // namespace detail

inline Signature Signature::parse(std::string_view text) {
  return detail::SignatureParser(text).parse();
}

}  // namespace aicf::base
