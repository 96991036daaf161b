#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "platform/child.hpp"

namespace aicf::platform {
namespace {

[[noreturn]] void fail(const std::string& doing, int error) {
  throw base::Error(AICF_ERROR, "cannot " + doing + ": " + std::generic_category().message(error));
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

/// Returns an error number. The host's blocked and ignored signals are not passed on.
int spawn(const ChildCommand& command, int output, pid_t& id) {
  const std::vector<std::string> environment = environment_with(command.environment);
  const std::vector<char*> arguments = c_strings(command.arguments);
  const std::vector<char*> variables = c_strings(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDIN_FILENO);
  // A daemon may have closed its standard error, and another file may have taken the number.
  if (command.quiet || fcntl(STDERR_FILENO, F_GETFD) != 0) {
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
#if __GLIBC__ > 2 || __GLIBC_MINOR__ >= 34
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#endif

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  sigdelset(&signals, SIGHUP);  // `nohup` holds for the child too
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int error =
      posix_spawn(&id, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

struct Child::State {
  pid_t id = 0;
  int output = -1;
  bool closed = false;
  std::optional<ChildEnd> end;
};

Child::Child(const ChildCommand& command) : state_(std::make_unique<State>()) {
  std::array<int, 2> ends{};
  // A socket goes both ways, and unlike a pipe can be written without the risk of SIGPIPE.
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("make a socket", errno);
  }
  const int error = spawn(command, ends[1], state_->id);
  close(ends[1]);
  state_->output = ends[0];
  if (error != 0) {
    close(state_->output);
    fail("start " + command.arguments[0], error);
  }
}

Child::~Child() {
  if (!end()) {
    kill(state_->id, SIGKILL);
    while (waitpid(state_->id, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  close(state_->output);
}

bool Child::read_into(std::string& text) {
  pollfd watch{.fd = state_->closed ? -1 : state_->output, .events = POLLIN, .revents = 0};
  if (poll(&watch, 1, state_->closed ? 2 : 100) <= 0) return false;
  std::array<char, 1 << 14> chunk;
  const ssize_t count = read(state_->output, chunk.data(), chunk.size());
  state_->closed = count == 0 || (count < 0 && errno != EINTR);
  if (count > 0) text.append(chunk.data(), count);
  return count > 0;
}

void Child::write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = send(state_->output, text.data(), text.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) text.remove_prefix(count);
  }
}

std::optional<ChildEnd> Child::end() {
  int status = 0;  // and it stays so if the host ignores SIGCHLD, or reaps every child itself
  if (!state_->end && waitpid(state_->id, &status, WNOHANG) != 0) {
    state_->end = WIFSIGNALED(status) ? ChildEnd{ChildEnd::Kind::crashed, WTERMSIG(status)}
                                      : ChildEnd{ChildEnd::Kind::exited, WEXITSTATUS(status)};
  }
  return state_->end;
}

std::string Child::name_of_crash(int code) { return strsignal(code); }

bool ChildEnd::killed_from_outside() const {
  constexpr std::array kSignals{SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT};
  return kind == Kind::crashed && std::ranges::count(kSignals, code) != 0;
}

ParentLink::ParentLink()
    : input_(fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "r")),
      output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) {
  if (input_ == nullptr || output_ < 0 || std::freopen("/dev/null", "r", stdin) == nullptr) {
    fail("keep standard input and output", errno);
  }
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  // PR_SET_PDEATHSIG would end it with the thread that started it. The socket alone does not tell,
  // since a fork of the parent may hold it open.
  std::thread([parent = getppid(), socket = static_cast<int>(output_)] {
    pollfd hang_up{.fd = socket, .events = 0, .revents = 0};
    while (getppid() == parent && poll(&hang_up, 1, 200) <= 0) continue;
    _exit(EXIT_FAILURE);
  }).detach();
}

void ParentLink::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = ::write(static_cast<int>(output_), text.data(), text.size());
    if (count < 0 && errno != EINTR) fail("write to the parent process", errno);
    if (count > 0) text.remove_prefix(count);
  }
}

}  // namespace aicf::platform
