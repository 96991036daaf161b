// Host times of contenders, interleaved in one run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace aicf::bench {

struct Contender {
  std::string name;
  std::function<void(int)> run;  // does the thing this many times
};

struct Rounds {
  int count;
  int repeats;                     // within one timed stretch
  std::function<void()> settle{};  // runs untimed after each stretch
};

/// Prints each one's median time, its median ratio to the first within a round, and how often it
/// called operator new.
void compare(const std::string& title, const std::vector<Contender>& contenders,
             const Rounds& rounds);

/// The bytes that this thread has allocated through operator new, less those that it has freed.
int64_t live_bytes();

/// Gives freed memory back to the system, so that what follows pays for its pages as a new process.
void forget_freed_memory();

/// A contender that calls `body` in a loop with nothing in between.
template <class Body>
Contender looping(std::string name, Body body) {
  return {std::move(name), [body](int repeats) mutable {
            for (int i = 0; i < repeats; ++i) body();
          }};
}

inline std::filesystem::path build_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

void measure_host();
void measure_startup();
void measure_verifying();
void measure_gpu();

}  // namespace aicf::bench
