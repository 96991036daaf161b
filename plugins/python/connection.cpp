#include "connection.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

namespace aicf::script {
namespace {

constexpr int kMostWaitingSeconds = 300;

// The first process ends at once, so that the server is nobody's child.
constexpr const char* kServerProgram = R"(import os, sys
if os.fork(): os._exit(0)
sys.path[:] = filter(None, sys.path)
from aicf._script.server import serve
serve())";

[[noreturn]] void fail_at(std::string_view doing, int error = errno) {
  throw base::Error(AICF_ERROR,
                    cat("cannot ", doing, ": ", std::generic_category().message(error)));
}

struct Socket {
  Socket() : number(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    if (number < 0) fail_at("make a socket");
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(number); }

  int number;
};

/// In the abstract namespace, so that nothing is left behind.
struct Address {
  explicit Address(const std::string& name)
      : size(offsetof(sockaddr_un, sun_path) + 1 + name.copy(&un.sun_path[1], 100)) {}
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&un); }

  sockaddr_un un{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size;
};

/// All that the server cannot take over from a client: what decides its imports, and its rights.
std::string circumstances() {
  std::set<std::string> facts{interpreter(), cat(geteuid(), ":", getegid())};
  std::error_code error;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    for (const char* start :
         {"PYTHON", "LD_", "PATH=", "HOME=", "TORCH", "TRITON", "OMP_", "MKL_"}) {
      if (variable.starts_with(start)) facts.emplace(variable);
    }
    if (!variable.starts_with("PYTHONPATH=")) continue;
    for (const std::string_view folder :
         base::split(variable.substr(variable.find('=') + 1), ':')) {
      facts.insert(std::filesystem::absolute(folder, error));
    }
  }
  for (const char* space : {"/proc/self/ns/mnt", "/proc/self/ns/pid", "/proc/self/ns/user"}) {
    facts.insert(std::filesystem::read_symlink(space, error));
  }
  std::string groups;
  std::getline(std::ifstream("/proc/self/cgroup"), groups, '\0');
  return base::join(facts, "\n") + groups;
}

/// Its standard input is the listening socket.
void start_server(int listener) {
  const std::string program = interpreter();
  const std::array<const char*, 4> arguments{program.c_str(), "-c", kServerProgram, nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, listener, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, &attributes,
                                 const_cast<char* const*>(arguments.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_at(cat("start ", program, " (AICF_PYTHON names the interpreter)"), error);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
}

bool is_own_user(int connected) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connected, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/// Whoever binds the name starts the server. Connections queue while that imports.
int connect_to_server() {
  const std::string name = cat("aicf-python-", std::to_string(hash_of(circumstances())));
  for (int attempt = 0; attempt < 100; ++attempt) {
    // The name is given up if it stays taken, as by another user.
    const Address address(attempt < 50 ? name : cat(name, "-", getpid(), "-", attempt));
    if (const Socket listener; bind(listener.number, address.get(), address.size) == 0) {
      if (listen(listener.number, SOMAXCONN) != 0) fail_at("listen on a socket");
      Socket own;
      if (connect(own.number, address.get(), address.size) != 0) fail_at("connect to a socket");
      start_server(listener.number);
      return std::exchange(own.number, -1);
    }
    if (Socket own;
        connect(own.number, address.get(), address.size) == 0 && is_own_user(own.number)) {
      return std::exchange(own.number, -1);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  fail_at("reach Python");
}

/// One byte that carries this process's standard error, for whatever the file prints.
void lend_standard_error(int connected) {
  char byte = 0;
  iovec content{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &content;
  message.msg_iovlen = 1;
  // A daemon may have closed it, and another file may have taken the number.
  if (const int error_stream = STDERR_FILENO; fcntl(error_stream, F_GETFD) == 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &error_stream, sizeof(int));
  }
  sendmsg(connected, &message, MSG_NOSIGNAL);  // the request that follows meets any failure
}

[[noreturn]] void fail_as_ended() { throw base::Error(AICF_ERROR, "its Python process ended"); }

}  // namespace

std::string interpreter() {
  const char* given = std::getenv("AICF_PYTHON");
  return given != nullptr && *given != '\0' ? given : "python3";
}

uint64_t hash_of(Bytes bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Connection::Connection() : socket_(connect_to_server()), owner_(getpid()) {
  lend_standard_error(socket_);
}

Connection::~Connection() {
  if (owner_ == getpid()) shutdown(socket_, SHUT_RDWR);  // a forked child may still hold it
  close(socket_);
}

bool Connection::is_usable() const { return is_in_step_ && owner_ == getpid(); }

void Connection::send(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) fail_as_ended();
    if (count > 0) bytes.remove_prefix(count);
  }
}

size_t Connection::receive(char* buffer, size_t size, const std::function<void()>& on_wait) const {
  pollfd readable{.fd = socket_, .events = POLLIN, .revents = 0};
  for (int seconds = 0; on_wait && poll(&readable, 1, 1000) <= 0; on_wait()) {
    if (++seconds > kMostWaitingSeconds) {
      throw base::Error(AICF_ERROR,
                        cat("Python gave no answer within ", kMostWaitingSeconds, " s"));
    }
  }
  for (;;) {
    const ssize_t count = recv(socket_, buffer, size, 0);
    if (count > 0) return count;
    if (count == 0 || errno != EINTR) fail_as_ended();
  }
}

Reply Connection::ask(Json request, std::span<const Bytes> blobs,
                      const std::function<void()>& on_wait) {
  is_in_step_ = false;
  for (const Bytes blob : blobs) request["sizes"].push_back(blob.size());
  send(request.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
  for (const Bytes blob : blobs) send(blob);

  std::string text;
  std::array<char, 1 << 14> piece;
  while (text.find('\n') == std::string::npos) {
    text.append(piece.data(), receive(piece.data(), piece.size(), on_wait));
  }
  Bytes rest = Bytes(text).substr(text.find('\n') + 1);
  Reply reply{Json::parse(text.substr(0, text.find('\n'))), {}};
  for (const Json& size : reply.fields.at("sizes")) {
    std::string& blob = reply.blobs.emplace_back(size.get<size_t>(), '\0');
    size_t done = rest.copy(blob.data(), blob.size());
    rest.remove_prefix(done);
    while (done < blob.size()) done += receive(&blob[done], blob.size() - done, {});
  }
  is_in_step_ = true;
  return reply;
}

}  // namespace aicf::script
