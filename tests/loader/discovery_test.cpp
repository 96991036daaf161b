#include "loader/site.hpp"

using namespace aicf::loader;
using namespace aicf::test;
namespace fs = std::filesystem;

namespace {

/// Makes a folder the working directory for a while.
class Visit {
 public:
  explicit Visit(const std::string& folder) { fs::current_path(to_path(folder)); }
  ~Visit() {
    std::error_code ignored;
    fs::current_path(before_, ignored);
  }

 private:
  fs::path before_ = fs::current_path();
};

}  // namespace

TEST_CASE("every library in a search path is loaded, and the result is in the order of names") {
  const Site site;
  site.add(as_library("plugins/1"), "beta");
  site.add(as_library("größe/2"), "alpha");
  site.write(as_library("plugins/.#1"), "an editor's lock");
  const LoadResult result = site.load("", {.folders = {site.path("größe")}});
  CHECK(names_in(result) == "alpha beta");
  CHECK(result.plugins[0]->variants()[0].id == "alpha/relu");
  CHECK(result.warnings.empty());
}

TEST_CASE("a search path that is missing is a warning") {
  const Site site;
  CHECK(site.load("", {.folders = {site.path("gone")}}).warnings.at(0) ==
        Mentions{"/gone: No such"});
}

TEST_CASE("a path may leave out the prefix and the suffix") {
  for (const std::string& file :
       {as_library("out/alpha"), as_library("out/libalpha"), std::string("out/alpha")}) {
    const Site site;
    site.add(file, "alpha");
    CHECK(names_in(site.load("plugins.alpha.path = 'out/alpha'")) == "alpha");
  }
}

TEST_CASE("without discovery, only the plugins that are listed are loaded") {
  const Site site;
  site.add(as_library("plugins/libalpha"), "alpha");
  site.add(as_library("plugins/beta"), "beta");
  CHECK(names_in(site.load("discover = false\n[plugins.alpha]")) == "alpha");
  CHECK(site.load("discover = false").plugins.empty());
  CHECK(site.load("discover = false\n[plugins.betta]").warnings.at(0) == Mentions{"mean 'beta'?"});
}

TEST_CASE("a disabled plugin is not started, whatever its file is called") {
  const Site site;
  site.write(as_library("plugins/alpha"), "never even opened");
  site.add(as_library("plugins/other"), "beta");
  int messages = 0;
  const LoadResult result = site.load(
      "[plugins.alpha]\nenabled = false\nrequired = true\n[plugins.beta]\nenabled = false",
      {.log = [&](AicfLogLevel, std::string_view) { ++messages; }});
  CHECK(result.plugins.empty());
  CHECK(result.warnings.empty());
  CHECK(messages == 0);
  REQUIRE(result.skipped.size() == 2);
  CHECK(result.skipped[0].reason == "disabled at " + site.path("m.toml:4"));
  CHECK(result.skipped[1].plugin == "beta");
  CHECK(result.skipped[1].cause == Skipped::Cause::kDisabled);
}

TEST_CASE("a file that the caller names loads even if disabled, and failing is an error") {
  const Site site;
  const std::string path = site.add(as_library("out/alpha"), "alpha");
  CHECK(names_in(site.load("plugins.alpha.enabled = false", {.files = {path}})) == "alpha");
  CHECK(site.refusal("", {.files = {site.path(as_library("gone"))}}) ==
        "cannot load " + site.path(as_library("gone")) + ": the file was not found");
}

TEST_CASE("a required plugin that fails is an error, and any other is a warning") {
  const Site site;
  site.write(as_library("plugins/alpha"), "");
  site.add(as_library("plugins/beta"), "beta");
  CHECK(site.refusal("[plugins.alpha]\nrequired = true") ==
        Mentions{"m.toml:3: the required plugin 'alpha' cannot be loaded from"});
  CHECK(site.refusal("[plugins.betta]\nrequired = true") == Mentions{"did you mean 'beta'?"});
  CHECK(site.refusal("[plugins.beta]\npath = 'gone'\nrequired = true") == Mentions{"not found"});
  CHECK(site.load("[plugins.gamma]\npath = 'gone'").skipped.at(0).reason ==
        "the file was not found");
}

TEST_CASE("of two plugins with one name the first serves, and the message names both files") {
  const Site site;
  const std::string found = site.add(as_library("plugins/alpha"), "alpha");
  const std::string listed = site.add(as_library("out/alpha"), "alpha");
  const LoadResult result = site.load("plugins.alpha.path = 'out/alpha'");
  REQUIRE(result.plugins.size() == 1);
  CHECK(result.plugins[0]->path() == listed);
  CHECK(result.warnings.at(0) ==
        "skipped " + found + ": the plugin 'alpha' is already loaded from " + listed);
  CHECK(site.refusal("", {.files = {found, listed}}) == Mentions{"already loaded from " + found});
}

TEST_CASE("one file that is reached by several paths loads once, without a word") {
  const Site site;
  const std::string path = site.add(as_library("plugins/alpha"), "alpha");
  if (!kOnWindows) fs::create_symlink(path, site.path(as_library("plugins/soft")));
  fs::create_hard_link(to_path(path), to_path(site.path(as_library("plugins/hard"))));
  const LoadResult result =
      site.load("plugins.alpha.path = 'plugins/alpha'",
                {.files = {path}, .folders = {site.path("plugins/../plugins")}});
  CHECK(names_in(result) == "alpha");
  CHECK(result.warnings.empty());
}

TEST_CASE("a bare file name is in the working directory, from which nothing loads unasked") {
  const Site site;
  site.add(as_library("here/alpha"), "alpha");
  const Visit visit(site.path("here"));
  CHECK(site.load("", {.files = {as_library("alpha")}}).plugins.at(0)->path() ==
        site.path(as_library("here/alpha")));
  CHECK(site.refusal("", {.files = {"libc.so.6"}}) == Mentions{"here/libc.so.6: the file was not"});

  const std::string gap(1, aicf::platform::kPathListSeparator);
  const ScopedVariable path("AICF_PLUGIN_PATH", gap + site.path("plugins") + gap + gap);
  CHECK(read_environment().plugin_path == std::vector{site.path("plugins")});
  CHECK(site.load("[plugins.alpha]", {.folders = read_environment().plugin_path}).plugins.empty());
}

TEST_CASE("a misspelt plugin or variant is reported with its line and the nearest name") {
  const Site site;
  site.add(as_library("plugins/alpha"), "alpha");
  const std::string file = site.path("m.toml");
  CHECK(site.load("[plugins.alpah]\n[variants.'alpha/rleu']\n[variants.alpha]\n"
                  "[[pin]]\nvariant = 'alhpa/relu'")
            .warnings ==
        std::vector{file + ":3: there is no plugin 'alpah'; did you mean 'alpha'?",
                    file + ":4: no variant matches 'alpha/rleu'; did you mean 'alpha/relu'?",
                    file + ":5: no variant matches 'alpha'; did you mean 'alpha/*'?",
                    file + ":6: there is no variant 'alhpa/relu'; did you mean 'alpha/relu'?"});
  CHECK(site.load("plugins.mine.path = 'plugins/alpha'").warnings.at(0) ==
        Mentions{"is named 'alpha', not 'mine'"});
  CHECK(site.load("plugins.alpha.enabled = false\n[variants.'alpha/*']").warnings.empty());
}

TEST_CASE("a plugin's log reaches the host under its name") {
  const Site site;
  site.add(as_library("plugins/alpha"), "alpha");
  std::string logged;
  const LoadResult result =
      site.load("", {.log = [&](AicfLogLevel, std::string_view text) { logged = text; }});
  CHECK(logged == "alpha: " + site.path("plugins"));
}
