// The manifest, and every plugin, op and variant that it brought in: an immutable snapshot.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/log.hpp"
#include "core/model/op.hpp"
#include "core/model/problem.hpp"
#include "core/model/variant.hpp"
#include "loader/loader.hpp"

namespace aicf::core {

class Registry {
 public:
  /// Warns of all that was skipped or misspelt. Throws INVALID_ARGUMENT for a pin that names an
  /// unknown size of its op. Ops that `last` has too are the very same objects, as plans' keys
  /// need. `own` has variants of the host itself, and is not among the plugins.
  Registry(loader::Manifest manifest, loader::LoadResult loaded, const Log& log,
           const Registry* last = nullptr,
           const std::shared_ptr<const loader::Plugin>& own = nullptr);

  [[nodiscard]] const loader::Manifest& manifest() const { return manifest_; }
  /// Sorted by name.
  [[nodiscard]] std::span<const std::shared_ptr<const loader::Plugin>> plugins() const {
    return plugins_;
  }
  [[nodiscard]] std::span<const loader::Skipped> skipped() const { return skipped_; }

  /// The built-in ops and those that plugins define, sorted by name.
  [[nodiscard]] std::vector<std::shared_ptr<const Op>> ops() const;
  /// Null if there is none, or if two plugins disagree on it.
  [[nodiscard]] std::shared_ptr<const Op> find_op(std::string_view name) const;
  /// Throws INVALID_ARGUMENT with the nearest name, or with the two plugins that disagree.
  [[nodiscard]] const std::shared_ptr<const Op>& op(std::string_view name) const;

  /// Disabled ones too, sorted by id.
  [[nodiscard]] std::span<const std::shared_ptr<const LoadedVariant>> variants() const {
    return variants_;
  }
  [[nodiscard]] std::span<const LoadedVariant* const> variants_of(const Op& op) const;
  /// Null if there is none.
  [[nodiscard]] const LoadedVariant* find_variant(std::string_view id) const;
  /// Throws INVALID_ARGUMENT with the nearest id, or NOT_IMPLEMENTED if its plugin was skipped.
  [[nodiscard]] const LoadedVariant& variant(std::string_view id) const;

  /// Binds and validates a problem that was written down. Throws INVALID_ARGUMENT.
  [[nodiscard]] Problem problem(const formats::ProblemSpec& spec, const Device& device) const;

 private:
  struct OpEntry {
    std::shared_ptr<const Op> op;
    std::string conflict{};  // why it cannot be used
    std::vector<const LoadedVariant*> variants{};
  };

  void add_op(const std::shared_ptr<const Op>& op, const Log& log);
  void add_variants(const std::shared_ptr<const loader::Plugin>& own, const Log& log);
  void check_pin(const loader::Pin& pin, const Log& log) const;
  [[nodiscard]] std::vector<std::string> op_names() const;

  loader::Manifest manifest_;
  std::vector<std::shared_ptr<const loader::Plugin>> plugins_;
  std::vector<loader::Skipped> skipped_;
  std::map<std::string, OpEntry, std::less<>> ops_;
  std::vector<std::shared_ptr<const LoadedVariant>> variants_;
};

}  // namespace aicf::core
