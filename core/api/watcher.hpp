// The thread that reloads a context when its files change.
#pragma once

#include "core/api/context.hpp"
#include "platform/ticker.hpp"

namespace aicf::core {

/// Its destructor waits for a reload that is under way.
class Watcher {
 public:
  explicit Watcher(Context& context);

  /// Gives a forked child a thread of its own, or a warning that it can have none.
  void restart_after_fork();

  /// Whether the calling thread is a watcher's, and so reloads at a moment that nobody chose.
  [[nodiscard]] static bool is_this_thread();

 private:
  void start();

  Context* context_;
  platform::Ticker ticker_{loader::ChangeWatch::kInterval};
};

}  // namespace aicf::core
