// Undoes what a plugin does to the settings of the thread and the process as it comes or goes.
#pragma once

#include <cfenv>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::loader {

/// One thing that code can set, such as the locale.
struct HostSetting {
  struct Saved {
    std::function<bool()> has_changed;
    std::function<void()> restore;
  };

  std::vector<std::string_view> setters;  // the functions that change it
  Saved (*save)();

  /// For a value that is read and set whole.
  template <class Get, class Set>
  static Saved value(Get get, Set set) {
    const auto old = get();
    return {[=] { return get() != old; }, [=] { set(old); }};
  }
};

namespace os {
/// Those that standard C++ does not reach.
std::vector<HostSetting> host_settings();
}  // namespace os

/// Saves the settings, and restores them when it ends. The floating-point environment is always
/// restored. Other threads may change the rest meanwhile, so each is restored only if one of
/// `libraries` calls a function that sets it.
class HostState {
 public:
  /// The list must outlast it. If it is not empty, it may grow.
  explicit HostState(const std::vector<std::string>& libraries);
  ~HostState();
  HostState(const HostState&) = delete;
  HostState& operator=(const HostState&) = delete;

  static bool can_be_changed_by(std::span<const std::string> imported_symbols);

 private:
  const std::vector<std::string>* libraries_;
  std::fenv_t floating_point_{};
  std::vector<HostSetting::Saved> saved_;
};

}  // namespace aicf::loader
