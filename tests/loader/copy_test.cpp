// A plugin runs from a private copy.
#include "loader/copy.hpp"

#include <chrono>
#include <thread>

#include "loader/site.hpp"
#include "support/process.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#endif

namespace aicf::test {
namespace {

using SharedPlugin = std::shared_ptr<const loader::Plugin>;

struct CopySite : Site {
  /// Writes in place, as cp does.
  void overwrite(const std::string& name, std::string_view bytes) const {
    std::ofstream(to_path(path(name)), std::ios::binary) << bytes;
  }

  [[nodiscard]] SharedPlugin open(const std::string& name) const {
    return load("", {.files = {path(name)}, .cache_folder = cache}).plugins.at(0);
  }

  [[nodiscard]] int64_t kept_copies() const {
    std::error_code none;
    return std::ranges::count_if(
        std::filesystem::recursive_directory_iterator(to_path(cache), none),
        [](const auto& entry) { return entry.is_regular_file(); });
  }

  std::string cache = path("cache");
};

int launch(const SharedPlugin& plugin) {
  return plugin->variants()[0].descriptor.launch(nullptr, nullptr);
}

const std::string kPlugin = as_library("out/a");

TEST_CASE("a loaded plugin may be overwritten, whatever the state of the cache folder") {
  CopySite site;
  SUBCASE("usable") {}
  SUBCASE("none") { site.cache = ""; }
  SUBCASE("it cannot be made") { site.cache = site.write("file", "") + "/cache"; }
  const uint64_t hash = loader::hash_file(site.add(kPlugin, "alpha"));
  const SharedPlugin plugin = site.open(kPlugin);
  site.overwrite(kPlugin, "");
  CHECK(launch(plugin) == AICF_ERROR);
  CHECK(plugin->content_hash() == hash);
  CHECK(plugin->path() == site.path(kPlugin));

  std::error_code in_use;
  std::filesystem::remove_all(to_path(site.path("cache")), in_use);
  const std::string for_child = plugin->library()->file_for_child();
  CHECK(loader::LibraryFile::in_place(for_child).path() == for_child);
  CHECK(loader::original_of(for_child) == site.path(kPlugin));
}

TEST_CASE("the cache keeps a build's copy until that is outdated and unused") {
  const CopySite site;
  site.add(kPlugin, "alpha");
  SharedPlugin alpha = site.open(kPlugin);
  site.add(kPlugin, "beta");
  CHECK(site.open(kPlugin)->name() == "beta");
  CHECK(site.kept_copies() == 2);
  alpha = nullptr;
  site.add(kPlugin, "alpha");
  alpha = site.open(kPlugin);
  CHECK(site.kept_copies() == 1);
  loader::remove_copies(site.cache, loader::WhichCopies::kAll);
  CHECK(site.kept_copies() == 1);
  alpha = nullptr;
  loader::remove_copies(site.cache, loader::WhichCopies::kAll);
  CHECK(site.kept_copies() == 0);
}

#ifndef _WIN32  // modes, limits and ELF

const std::string kDependency = "out/libloader_dependency.so";

std::string as_build(char number, const std::string& library) {
  std::string bytes = library_file(library);
  bytes.at(bytes.find("BUILD=1") + 6) = number;
  return bytes;
}

TEST_CASE("a kept copy is used again, unless it was damaged or others can change it") {
  namespace fs = std::filesystem;
  const CopySite site;
  const std::string file = site.add(kPlugin, "alpha");
  while (!platform::is_settled(file)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const std::string copy = site.open(kPlugin)->library()->file_for_child();
  const std::string bytes = contents_of(copy);
  fs::create_hard_link(copy, site.path("first"));
  bool is_reused = false;
  SUBCASE("untouched") { is_reused = true; }
  SUBCASE("damaged") {
    fs::permissions(copy, fs::perms::owner_all);
    std::fstream(copy).seekp(4096) << "damage";
  }
  SUBCASE("open to all") {
    fs::permissions(copy, fs::perms::all);
    fs::permissions(fs::path(copy).parent_path().parent_path(), fs::perms::all);
  }
  CHECK(site.open(kPlugin)->library()->file_for_child() == copy);
  CHECK(fs::equivalent(copy, site.path("first")) == is_reused);
  CHECK(contents_of(copy) == bytes);
}

TEST_CASE("a plugin for whose copy there is no room anywhere still loads") {
  const CopySite site;
  site.add("plugins/a.so", "alpha");
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit small{1000, old.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const loader::LoadResult result = site.load("", {.cache_folder = site.cache, .live = true});
  setrlimit(RLIMIT_FSIZE, &old);
  CHECK(names_in(result) == "alpha");
  CHECK(result.warnings.at(0) == Mentions{"do not overwrite"});
  CHECK(site.kept_copies() == 0);
}

TEST_CASE("a plugin's own dependency may be overwritten, and the next load gets the new one") {
  CopySite site;
  SUBCASE("in the cache") {}
  SUBCASE("in memory") { site.cache = ""; }
  site.add(kPlugin, "needs_library");
  const std::string dependency = site.write(kDependency, as_build('1', "libloader_dependency"));
  const uint64_t hash = loader::hash_file(dependency);
  const SharedPlugin first = site.open(kPlugin);
  CHECK(first->library()->is_current_at(site.path(kPlugin)));

  site.overwrite(kDependency, "");
  CHECK(launch(first) == 1);
  CHECK(site.refusal("", {.files = {site.path(kPlugin)}}) ==
        Mentions{"it needs " + dependency + ", but it is empty"});
  site.overwrite(kDependency, as_build('2', "libloader_dependency"));
  CHECK_FALSE(first->library()->is_current_at(site.path(kPlugin)));
  CHECK(launch(site.open(kPlugin)) == 2);
  CHECK(launch(first) == 1);
  CHECK(first->library()->dependencies() == std::vector{dependency});
  CHECK(first->library()->hash_of_dependency(dependency) == hash);
}

TEST_CASE("plugins share a dependency only if it is the same file") {
  const CopySite site;
  site.write(kDependency, as_build('1', "libloader_dependency"));
  site.write("a:$b/libloader_dependency.so", as_build('2', "libloader_dependency"));
  std::vector<SharedPlugin> plugins;
  for (const char* name : {"out/a.so", "out/b.so", "a:$b/a.so"}) {
    site.add(name, "needs_library");
    plugins.push_back(site.open(name));
  }
  CHECK(launch(plugins[1]) == 1);
  CHECK(launch(plugins[2]) == 2);
  CHECK(count_mapped("/libloader_dependency.so") == 2);
}

TEST_CASE("a build that exports its inline statics runs on its own, and is unloaded") {
  const CopySite site;
  std::string kind;
  SUBCASE("alone") { kind = "loader_statics"; }
  SUBCASE("with a dependency that shares them") { kind = "loader_shares_statics"; }
  site.write("out/libloader_statics_library.so", as_build('9', "libloader_statics_library"));
  {
    site.write("out/statics.so", as_build('1', kind));
    const SharedPlugin first = site.open("out/statics.so");
    site.write("out/statics.so", as_build('2', kind));
    CHECK(launch(site.open("out/statics.so")) == 2);
    site.write("out/other.so", as_build('3', kind));
    CHECK(launch(site.open("out/other.so")) == 3);
    CHECK(launch(first) == 1);
  }
  CHECK(count_mapped("/statics.so") == 0);
}

#endif

}  // namespace
}  // namespace aicf::test
