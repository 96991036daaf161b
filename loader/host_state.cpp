#include "loader/host_state.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>
#include <clocale>
#include <exception>
#include <filesystem>
#include <locale>
#include <new>

#include "loader/image.hpp"

namespace aicf::loader {
namespace {

// Setting C++'s locale also sets C's, so that comes second.
HostSetting::Saved save_locales() {
  return HostSetting::value(
      [] { return std::pair(std::locale(), std::string(std::setlocale(LC_ALL, nullptr))); },
      [](const auto& locales) {
        std::locale::global(locales.first);
        std::setlocale(LC_ALL, locales.second.c_str());
      });
}

HostSetting::Saved save_working_directory() {
  return HostSetting::value(
      [] {
        std::error_code gone;
        return std::filesystem::current_path(gone);
      },
      [](const auto& folder) { std::filesystem::current_path(folder); });
}

HostSetting::Saved save_cpp_handlers() {
  return HostSetting::value([] { return std::pair(std::get_terminate(), std::get_new_handler()); },
                            [](const auto& handlers) {
                              std::set_terminate(handlers.first);
                              std::set_new_handler(handlers.second);
                            });
}

const std::vector<HostSetting>& all_settings() {
  static const auto* const settings = [] {  // still there during exit
    auto* list = new std::vector(os::host_settings());
    list->push_back({{"setlocale", "_ZNSt6locale6globalERKS_"}, save_locales});
    list->push_back(
        {{"chdir", "fchdir", "_chdir", "_wchdir", "SetCurrentDirectoryA", "SetCurrentDirectoryW",
          "_ZNSt10filesystem12current_pathERKNS_7__cxx114pathE"},
         save_working_directory});
    list->push_back(
        {{"_ZSt13set_terminatePFvvE", "_ZSt15set_new_handlerPFvvE"}, save_cpp_handlers});
    return list;
  }();
  return *settings;
}

bool has_setter(std::span<const std::string> symbols, const HostSetting& setting) {
  return std::ranges::find_first_of(symbols, setting.setters) != symbols.end();
}

}  // namespace

HostState::HostState(const std::vector<std::string>& libraries) : libraries_(&libraries) {
  std::fegetenv(&floating_point_);
  if (libraries.empty()) return;
  for (const HostSetting& setting : all_settings()) saved_.push_back(setting.save());
}

HostState::~HostState() {
  for (size_t index = 0; index < saved_.size(); ++index) {
    const auto sets_it = [&](const std::string& library) {
      return has_setter(os::vet_library(BinaryFile(library)).imported_symbols,
                        all_settings()[index]);
    };
    base::guarded(nullptr, 0, [&] {
      const HostSetting::Saved& saved = saved_[index];
      if (saved.has_changed() && std::ranges::any_of(*libraries_, sets_it)) saved.restore();
    });
  }
  std::fesetenv(&floating_point_);
}

bool HostState::can_be_changed_by(std::span<const std::string> imported_symbols) {
  return std::ranges::any_of(all_settings(), [&](const HostSetting& setting) {
    return has_setter(imported_symbols, setting);
  });
}

}  // namespace aicf::loader
