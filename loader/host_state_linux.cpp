#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "loader/host_state.hpp"

namespace aicf::loader::os {
namespace {

/// Real-time signals are there for libraries to claim.
constexpr int kStandardSignals = 32;
using SignalActions = std::array<struct sigaction, kStandardSignals>;

SignalActions signal_actions() {
  SignalActions actions{};
  for (int number = 1; number < kStandardSignals; ++number) {
    sigaction(number, nullptr, &actions[number]);
  }
  return actions;
}

HostSetting::Saved save_signal_actions() {
  const SignalActions old = signal_actions();
  const auto is_same = [](const struct sigaction& a, const struct sigaction& b) {
    return a.sa_handler == b.sa_handler && a.sa_flags == b.sa_flags;
  };
  return {[=] { return !std::ranges::equal(signal_actions(), old, is_same); },
          [=] {
            const SignalActions now = signal_actions();
            for (int number = 1; number < kStandardSignals; ++number) {
              if (!is_same(now[number], old[number])) sigaction(number, &old[number], nullptr);
            }
          }};
}

HostSetting::Saved save_signal_mask() {
  using Mask = std::array<uint64_t, sizeof(sigset_t) / sizeof(uint64_t)>;
  return HostSetting::value(
      [] {
        sigset_t mask{};
        pthread_sigmask(SIG_SETMASK, nullptr, &mask);
        return std::bit_cast<Mask>(mask);
      },
      [](const Mask& bits) {
        const auto mask = std::bit_cast<sigset_t>(bits);
        pthread_sigmask(SIG_SETMASK, &mask, nullptr);
      });
}

HostSetting::Saved save_affinity() {
  using Mask = std::array<uint64_t, sizeof(cpu_set_t) / sizeof(uint64_t)>;
  return HostSetting::value(
      [] {
        cpu_set_t cores{};
        sched_getaffinity(0, sizeof cores, &cores);
        return std::bit_cast<Mask>(cores);
      },
      [](const Mask& bits) {
        const auto cores = std::bit_cast<cpu_set_t>(bits);
        sched_setaffinity(0, sizeof cores, &cores);
      });
}

// `umask` tells the mask only by setting it, which other threads would see.
HostSetting::Saved save_umask() {
  return HostSetting::value(
      [] {
        std::ifstream status("/proc/self/status");
        std::string line;
        while (std::getline(status, line) && !line.starts_with("Umask:")) {
        }
        return line;
      },
      [](const std::string& line) {
        umask(static_cast<mode_t>(std::stoi(line.substr(line.find(':') + 1), nullptr, 8)));
      });
}

HostSetting::Saved save_thread_locale() {
  return HostSetting::value([] { return uselocale(nullptr); }, uselocale);
}

/// NAME=VALUE
std::vector<std::string> variables() {
  std::vector<std::string> all;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    all.emplace_back(*entry);
  }
  return all;
}

void set_variables(const std::vector<std::string>& wanted) {
  const auto name_of = [](const std::string& entry) { return entry.substr(0, entry.find('=')); };
  const std::vector<std::string> now = variables();
  for (const std::string& entry : now) {
    if (std::ranges::count(wanted, name_of(entry), name_of) == 0) unsetenv(name_of(entry).c_str());
  }
  for (const std::string& entry : wanted) {
    if (std::ranges::count(now, entry) != 0) continue;
    setenv(name_of(entry).c_str(), &entry[entry.find('=') + 1], 1);
  }
}

}  // namespace

std::vector<HostSetting> host_settings() {
  return {{{"sigaction", "signal", "__sysv_signal", "sigset", "sigignore"}, save_signal_actions},
          {{"sigprocmask", "pthread_sigmask"}, save_signal_mask},
          {{"sched_setaffinity", "pthread_setaffinity_np"}, save_affinity},
          {{"umask"}, save_umask},
          {{"uselocale"}, save_thread_locale},
          {{"setenv", "putenv", "unsetenv", "clearenv"},
           [] { return HostSetting::value(variables, set_variables); }}};
}

}  // namespace aicf::loader::os
