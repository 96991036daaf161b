// Finds a variant's op, in a child process.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/model/op.hpp"
#include "harness/check/check.hpp"
#include "loader/loader.hpp"

namespace aicf::harness {

/// The op of that name among the built-in ones and the plugin's own. Null if there is none.
std::shared_ptr<const core::Op> op_at_hand(const std::shared_ptr<const loader::Plugin>& plugin,
                                           std::string_view name);

/// Other plugins are loaded only when one of them must define the op, and stay while this lives.
class OpFinder {
 public:
  /// `show_progress` is called now and then while they load.
  OpFinder(CheckOptions options, std::function<void()> show_progress)
      : options_(std::move(options)), show_progress_(std::move(show_progress)) {}

  /// Null if no plugin defines it.
  std::shared_ptr<const core::Op> find(const std::shared_ptr<const loader::Plugin>& plugin,
                                       std::string_view name);
  void unload_others() { others_.reset(); }

 private:
  void load_others();

  CheckOptions options_;
  std::function<void()> show_progress_;
  std::optional<loader::LoadResult> others_;
};

}  // namespace aicf::harness
