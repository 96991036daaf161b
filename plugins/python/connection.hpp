// A Python process of this one's own. python/aicf/_script/server.py is the other end.
//
// Importing PyTorch takes seconds, and a check starts many processes. So one server for each user
// and environment does the imports, and forks for each connection.
#pragma once

#include <aicf/base/text.hpp>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>

namespace aicf::script {

using base::cat;
using Json = nlohmann::json;
using Bytes = std::string_view;

/// A line of JSON, and then blobs of the sizes that it lists.
struct Reply {
  Json fields;
  std::vector<std::string> blobs;
};

class Connection {
 public:
  /// Starts the server unless it runs. The first request is answered by the new process.
  Connection();
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Calls `on_wait` once a second, if there is one, and then gives up after some minutes. Throws
  /// ERROR if the process is gone.
  Reply ask(Json request, std::span<const Bytes> blobs = {},
            const std::function<void()>& on_wait = {});

  /// False in a forked child, and after a failure.
  [[nodiscard]] bool is_usable() const;

 private:
  void send(Bytes bytes) const;
  size_t receive(char* buffer, size_t size, const std::function<void()>& on_wait) const;

  int socket_ = -1;
  int owner_;
  bool is_in_step_ = true;
};

/// AICF_PYTHON, or else python3.
std::string interpreter();

template <class T>
Bytes bytes_of(const T* items, size_t count) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

uint64_t hash_of(Bytes bytes, uint64_t seed = 0);

}  // namespace aicf::script
