#include <sched.h>
#include <sys/stat.h>

#include <cfenv>
#include <clocale>
#include <csignal>

#include "loader/linker.hpp"
#include "loader/site.hpp"

namespace aicf::test {
namespace {

std::string host_settings() {
  const volatile float subnormal = 1e-39F;
  struct sigaction action{};
  sigaction(SIGUSR1, nullptr, &action);
  sigset_t blocked{};
  sigprocmask(SIG_SETMASK, nullptr, &blocked);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const mode_t mask = umask(0);
  umask(mask);
  std::ostringstream text;
  text << "flushes " << (subnormal + subnormal == 0) << ", rounding " << std::fegetround()
       << ", ignores " << (action.sa_handler == SIG_IGN) << ", blocks "
       << sigismember(&blocked, SIGUSR2) << ", cores " << CPU_COUNT(&cores) << ", locale "
       << std::setlocale(LC_ALL, nullptr) << ", added " << (std::getenv("UNRULY_ADDED") != nullptr)
       << ", removed " << (std::getenv("UNRULY_REMOVED") == nullptr) << ", umask " << mask
       << ", folder " << std::filesystem::current_path();
  return text.str();
}

TEST_CASE("a plugin leaves the host's settings as they were, from loading to unloading") {
  const Site site;
  const ScopedVariable variable("UNRULY_REMOVED", "no");
  SUBCASE("by its own code") { site.add("plugins/a.so", "unruly"); }
  SUBCASE("by a dependency's") {
    site.add("plugins/a.so", "needs_unruly");
    site.write("lib/libloader_unruly_library.so", library_file("libloader_unruly_library"));
  }
  const std::string before = host_settings();
  loader::LoadResult result = site.load();
  CHECK(result.plugins.size() == 1);
  CHECK(host_settings() == before);
  result = {};
  CHECK(host_settings() == before);
}

TEST_CASE("OpenMP outlives the plugin that brought it, since its threads do") {
  const Site site;
  const auto is_open = [] { return !loader::os::modules_named("libgomp.so.1").empty(); };
  REQUIRE(!is_open());
  const std::string file = site.add("out/a.so", "openmp");
  CHECK(names_in(site.load("", {.files = {file}})) == "openmp");
  CHECK(is_open());
}

TEST_CASE("what the program itself sets while a plugin starts is kept") {
  const Site site;
  const ScopedVariable variable("SET_BY_HOST", "no");
  site.write("out/libloader_dependency.so", library_file("libloader_dependency"));
  const auto log = [](AicfLogLevel, std::string_view) { setenv("SET_BY_HOST", "yes", 1); };
  CHECK(names_in(site.load("", {.files = {site.add("out/a.so", "needs_library")}, .log = log})) ==
        "needs_library");
  CHECK(std::getenv("SET_BY_HOST") == std::string("yes"));
}

}  // namespace
}  // namespace aicf::test
