#include "harness/check/process.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <aicf/sdk/call.hpp>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <optional>
#include <system_error>

namespace aicf::harness {
namespace {

using Clock = std::chrono::steady_clock;

[[noreturn]] void fail(const std::string& doing, int error) {
  throw sdk::Error(AICF_ERROR, "cannot " + doing + ": " + std::generic_category().message(error));
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& overrides) {
  std::vector<std::string> variables = overrides;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    if (std::ranges::none_of(overrides, [&](const auto& text) { return text.starts_with(name); })) {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

/// A running program and the pipe from its standard output. It does not outlive this object.
class Child {
 public:
  explicit Child(const ChildCommand& command) {
    const std::vector<std::string> environment = environment_with(command.environment);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("make a pipe", errno);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    const int error =
        posix_spawn(&id_, command.arguments[0].c_str(), &actions, nullptr,
                    c_strings(command.arguments).data(), c_strings(environment).data());
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    output_ = ends[0];
    if (error != 0) {
      close(output_);
      fail("start " + command.arguments[0], error);
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (!end_) {
      kill(id_, SIGKILL);
      while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
    }
    close(output_);
  }

  /// Waits a moment for output, and appends it. False if none came.
  bool read_into(std::string& text) {
    pollfd watch{.fd = closed_ ? -1 : output_, .events = POLLIN, .revents = 0};
    if (poll(&watch, 1, closed_ ? 2 : 100) <= 0) return false;
    std::array<char, 1 << 16> chunk;
    const ssize_t count = read(output_, chunk.data(), chunk.size());
    closed_ = count == 0;
    if (count > 0) text.append(chunk.data(), count);
    return count > 0;
  }

  const std::optional<ChildEnd>& end() {
    int status = 0;
    if (!end_ && waitpid(id_, &status, WNOHANG) != 0) {
      end_ = WIFSIGNALED(status) ? ChildEnd{ChildEnd::Kind::crashed, WTERMSIG(status)}
                                 : ChildEnd{ChildEnd::Kind::exited, WEXITSTATUS(status)};
    }
    return end_;
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
  bool closed_ = false;
  std::optional<ChildEnd> end_;
};

void consume_lines(std::string& text, const std::function<void(std::string_view)>& on_line) {
  size_t begin = 0;
  for (size_t end = 0; (end = text.find('\n', begin)) != std::string::npos; begin = end + 1) {
    on_line(std::string_view(text).substr(begin, end - begin));
  }
  text.erase(0, begin);
}

}  // namespace

std::string ChildEnd::describe() const {
  if (kind == Kind::timed_out) return "did not finish";
  if (kind == Kind::crashed) return std::string("crashed (") + strsignal(code) + ")";
  return "ended the process with exit code " + std::to_string(code);
}

ChildEnd run_child(const ChildCommand& command,
                   const std::function<void(std::string_view)>& on_line) {
  Child child(command);
  std::string text;
  for (Clock::time_point heard = Clock::now(); Clock::now() - heard < command.patience;) {
    // Asked before reading, so that its last words are not lost.
    const std::optional<ChildEnd> end = child.end();
    if (child.read_into(text)) {
      consume_lines(text, on_line);
      heard = Clock::now();
    } else if (end) {
      return *end;
    }
  }
  return {ChildEnd::Kind::timed_out};
}

LineToParent::LineToParent() : descriptor_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) {
  if (descriptor_ < 0) fail("keep standard output", errno);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

void LineToParent::write(std::string line) const {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) fail("write to the checker", errno);
    if (count > 0) rest.remove_prefix(count);
  }
}

void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
}

bool is_loaded(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

uint64_t libraries_ever_loaded() {
  uint64_t count = 0;
  const auto read_count = [](dl_phdr_info* library, size_t /*size*/, void* result) {
    *static_cast<uint64_t*>(result) = library->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read_count, &count);
  return count;
}

int running_threads() {
  std::ifstream status("/proc/self/status");
  int threads = 0;
  for (std::string word; status >> word;) {
    if (word == "Threads:") status >> threads;
  }
  return threads;
}

bool threads_return_to(int count) {
  for (int tries = 0; tries < 50 && running_threads() > count; ++tries) poll(nullptr, 0, 10);
  return running_threads() <= count;
}

}  // namespace aicf::harness
