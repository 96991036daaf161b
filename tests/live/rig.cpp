#include "rig.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "loader/locations.hpp"
#include "support/process.hpp"

namespace aicf::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

const std::string kPluginFile = as_library("plugins/swap");

enum MayServe : uint64_t { kEither, kPlus, kMinus, kPhasesPerChange = 4 };

MayServe only(const std::string& build) {
  return build == "plus" ? kPlus : build == "minus" ? kMinus : kEither;
}

}  // namespace

std::string build_file(const std::string& kind) {
  const std::string name = as_library((kind == "dependency" ? "liblive_" : "live_") + kind);
  std::string bytes = contents_of(loader::install_prefix() + "/tests/live/builds/" + name);
  REQUIRE(!bytes.empty());
  return bytes;
}

std::string build_that_gave(std::span<const float> results) {
  const bool minus = std::signbit(results[0]);
  const auto agrees = [&](float result) { return result == 0 && std::signbit(result) == minus; };
  if (!std::ranges::all_of(results, agrees)) return "neither";
  return minus ? "minus" : "plus";
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  bool holds = condition();
  for (; !holds && std::chrono::steady_clock::now() < deadline; holds = condition()) {
    std::this_thread::sleep_for(200us);
  }
  return holds;
}

Usage Usage::now() {
  return {test::heap_bytes(), count_mappings(), count_open_files(),
          count_mapped(as_library("/swap"))};
}

LiveRig::LiveRig(const std::string& first_build) {
  write(kPluginFile, build_file(first_build));
  manifest();
  options = {.manifest = path("manifest.toml"),
             .cache_dir = path("cache"),
             .ignore_environment = true,
             .live = true,
             .log = [this](AicfLogLevel /*level*/, std::string_view text) {
               if (on_log) on_log(text);
               const std::scoped_lock lock(mutex_);
               if (keeps_messages) messages_.emplace_back(text);
             }};
}

void LiveRig::manifest(const std::string& more) const {
  const std::string text =
      "bundled = false\nsearch_paths = ['plugins']\ngate = '" + gate + "'\n" + more;
  fs::rename(to_path(write("next.toml", text)), to_path(path("manifest.toml")));
}

// Wine has no oplocks, so it refuses a writer in the instant at which the watcher asks for others.
std::ofstream LiveRig::open(const std::string& name, std::ios::openmode mode) const {
  std::ofstream file;
  REQUIRE(eventually([&] {
    file.open(to_path(path(name)), mode | std::ios::binary);
    return file.is_open() || !kOnWindows;
  }));
  REQUIRE(file.is_open());
  return file;
}

void LiveRig::overwrite(std::string_view bytes) const { open(kPluginFile) << bytes; }

std::string LiveRig::try_reload() const try {
  context->reload();
  return {};
} catch (const Error& error) {
  return std::to_string(error.status()) + ": " + error.what();
}

std::string LiveRig::serving(int64_t length, float first, const char* variant) const try {
  // Aligned, so that one length is always one problem.
  alignas(AICF_MAX_ALIGNMENT) std::array<float, 128> x{};
  alignas(AICF_MAX_ALIGNMENT) std::array<float, 128> out{};
  x.fill(-1);
  out.fill(7);
  x[0] = first;
  context->run("relu", {Tensor(x.data(), AICF_F32, {length})},
               {Tensor(out.data(), AICF_F32, {length})}, {.variant = variant});
  return build_that_gave(std::span(out).subspan(1, length - 1));
} catch (const Error& error) {
  return error.what();
}

int LiveRig::logged(std::string_view part) const {
  const std::scoped_lock lock(mutex_);
  const auto has_part = [&](const std::string& text) { return text.find(part) != text.npos; };
  return static_cast<int>(std::ranges::count_if(messages_, has_part));
}

Load::Load(int threads, const std::string& serving, std::function<std::string(int)> call)
    : call_(std::move(call)), phase_(only(serving)), faults_(threads), checked_calls_(threads) {
  for (int thread = 0; thread < threads; ++thread) threads_.emplace_back(&Load::work, this, thread);
}

Load::~Load() {
  stopping_ = true;
  for (std::thread& thread : threads_) thread.join();
  for (const std::string& fault : faults_) CHECK(fault == "");
  for (const int64_t calls : checked_calls_) CHECK(calls > 0);
}

void Load::swap_to(const std::string& build, const std::function<void()>& change) {
  const uint64_t next = (phase_ / kPhasesPerChange + 1) * kPhasesPerChange;
  phase_ = next + kEither;
  change();
  phase_ = next + only(build);
  wait_for_a_checked_call();
}

void Load::wait_for_a_checked_call() {
  checked_phase_ = 0;
  REQUIRE(eventually([&] { return checked_phase_ == phase_; }));
}

void Load::work(int thread) {
  while (!stopping_ || checked_calls_[thread] == 0) {
    const uint64_t phase = phase_;
    const std::string build = call_(thread);
    const uint64_t expected = phase == phase_ ? phase % kPhasesPerChange : kEither;
    if (faults_[thread].empty()) {
      if (only(build) == kEither) faults_[thread] = build;
      if (only(build) != kEither && expected != kEither && only(build) != expected) {
        faults_[thread] =
            build + " served after change " + std::to_string(phase / kPhasesPerChange);
      }
    }
    if (expected == kEither && !stopping_) continue;
    ++checked_calls_[thread];
    checked_phase_ = phase;
  }
}

}  // namespace aicf::test
