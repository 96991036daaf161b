#ifdef _WIN32
#include <windows.h>
// windows.h comes first.
#include <sddl.h>
#else
#include <elf.h>
#endif

#include "loader/linker.hpp"
#include "loader/site.hpp"
#include "support/process.hpp"

using namespace aicf::loader;
using namespace aicf::test;
namespace fs = std::filesystem;

namespace {

/// Why a file with these bytes is skipped, while a good plugin beside it loads.
std::string reason_for(const std::string& bytes) {
  const Site site;
  site.add(as_library("plugins/z"), "alpha");
  const std::string path = site.write(as_library("plugins/bad"), bytes);
  const LoadResult result = site.load();
  CHECK(names_in(result) == "alpha");
  REQUIRE(result.skipped.size() == 1);
  CHECK(result.skipped[0].path == path);
  CHECK(result.warnings == std::vector{"skipped " + path + ": " + result.skipped[0].reason});
  return result.skipped[0].reason;
}

}  // namespace

TEST_CASE("an empty file, or one that is no library, is skipped and the rest load") {
  CHECK(reason_for("") == "it is empty");
  CHECK(reason_for("INPUT(libfoo.so.1)\n") ==
        Mentions{kOnWindows ? "no PE header" : "no ELF header"});
}

TEST_CASE("a library cut at any length is skipped before it is mapped") {
  const std::string whole = library_file("loader_beta");
  REQUIRE(whole.size() > 4096);
  for (size_t length = 1; length < whole.size(); length += 1 + length / 4) {
    CHECK(reason_for(whole.substr(0, length)) == Mentions{"it is truncated"});
  }
  CHECK(reason_for(whole.substr(0, whole.size() - 1)) == Mentions{"it is truncated"});
}

#ifndef _WIN32  // ELF
TEST_CASE("a truncated library is caught by its segments when it has no table of sections") {
  std::string bytes = library_file("loader_beta").substr(0, 4096);
  bytes.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0');
  bytes.replace(offsetof(Elf64_Ehdr, e_shnum), 2, 2, '\0');
  CHECK(reason_for(bytes) == Mentions{"it is truncated"});
}
#endif

TEST_CASE("a library for another processor is skipped, and the processor is named") {
  std::string bytes = library_file("loader_beta");
#ifdef _WIN32
  bytes.replace(bytes.find(std::string("PE\0\0", 4)) + 4, 2, "\x4C\x01");
  CHECK(reason_for(bytes) == Mentions{"for another processor: 32-bit x86"});
#else
  bytes[offsetof(Elf64_Ehdr, e_machine)] = EM_PPC64;
  CHECK(reason_for(bytes) == Mentions{"for another processor: PowerPC"});
#endif
}

TEST_CASE("a library that is not a plugin is skipped without running its constructors") {
  const Scratch marks;
  const ScopedVariable mark("DEPENDENCY_MARK", marks.path("ran"));
  CHECK(reason_for(library_file("libloader_dependency")) ==
        "it is not a plugin: it does not export aicf_plugin_entry");
  CHECK_FALSE(fs::exists(to_path(marks.path("ran"))));
}

TEST_CASE("a missing dependency or symbol is named at load time") {
  CHECK(reason_for(library_file("loader_needs_library")) ==
        "it needs " + as_library("libloader_dependency") + ", which was not found");
  const Site site;  // on Windows, the symbol is missing from a library that is there
  site.add(as_library("out/libloader_dependency"), "alpha");
  const std::string file =
      site.add(as_library("out/a"), kOnWindows ? "needs_library" : "needs_symbol");
  // Wine loads such a library, with a stub for the symbol, so only the explanation is tested there.
  const auto explanation = [&] {
    const os::OpeningScope scope = os::prepare_to_open(file);
    return file + ": " + os::explain_load_failure(file, {});
  };
  CHECK((kOnWindows ? explanation() : site.refusal("", {.files = {file}})) ==
        Mentions{": it needs the symbol from_dependency, which was not found"});
}

TEST_CASE("a dependency beside its plugin is found") {
  const Site site;
  site.write(as_library("out/libloader_dependency"), library_file("libloader_dependency"));
  CHECK(names_in(site.load("", {.files = {site.add(as_library("out/a"), "needs_library")}})) ==
        "needs_library");
}

TEST_CASE("a library lists what it depends on, less the runtimes") {
  const Site site;
  const std::string dependency =
      site.write(as_library("out/libloader_dependency"), library_file("libloader_dependency"));
  CHECK(Library::open(site.add(as_library("out/a"), "needs_library"))->dependencies() ==
        std::vector{dependency});
  CHECK(Library::open(site.add(as_library("out/b"), "alpha"))->dependencies().empty());
}

TEST_CASE("only the build that came with aicf is bundled, and only in its own folder") {
  const Site site;
  const std::string cpu = as_library("lib/aicf/plugins/cpu");
  for (const std::string& name : {cpu, std::string("lib/aicf/build-ids/cpu")}) {
    site.write(name, contents_of(install_prefix() + "/../" + name));
  }
  const auto bundled = [&](const std::string& file) { return is_bundled(file, site.folder()); };
  CHECK(bundled(site.path(cpu)));
  CHECK_FALSE(bundled(site.write(as_library("elsewhere/cpu"), contents_of(site.path(cpu)))));
  CHECK_FALSE(bundled(site.add(as_library("lib/aicf/plugins/alpha"), "alpha")));
  CHECK_FALSE(bundled(site.add(cpu, "alpha")));
}

#ifndef _WIN32  // links and modes
TEST_CASE("a library or folder that everyone can write to is refused") {
  const Site site;
  const std::string file = site.add(as_library("real/alpha"), "alpha");
  site.write("links/empty", "");
  fs::create_symlink(file, site.path(as_library("links/alpha")));
  const LoadOptions options{.files = {site.path(as_library("links/alpha"))}};
  for (const std::string& path : {file, site.path("real"), site.path("links")}) {
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    CHECK(site.refusal("", options) ==
          Mentions{"is writable by everyone; copy it to a folder of your own, or run chmod o-w"});
    fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
  }
  CHECK(names_in(site.load("", options)) == "alpha");
}
#else
TEST_CASE("a library that everyone can write to is refused") {
  const Site site;
  const std::string file = site.add("real/alpha.dll", "alpha");
  PSECURITY_DESCRIPTOR rights = nullptr;
  REQUIRE(ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:(A;;FA;;;WD)", SDDL_REVISION_1,
                                                               &rights, nullptr));
  CHECK(SetFileSecurityW(to_path(file).c_str(), DACL_SECURITY_INFORMATION, rights));
  LocalFree(rights);
  CHECK(site.refusal("", {.files = {file}}) == Mentions{"is writable by everyone"});
}
#endif

TEST_CASE("instances share a library, which is unloaded with the last of them") {
  const Site site;
  const std::string name = as_library("shared_by_two");
  site.add("plugins/" + name, "alpha");
  auto first = site.load().plugins.at(0);
  auto second = site.load().plugins.at(0);
  CHECK(first != second);
  CHECK(first->library() == second->library());
  first.reset();
  CHECK(count_mapped(name) == 1);
  second.reset();
  CHECK(count_mapped(name) == 0);
}

TEST_CASE("the hash follows the content, and not the path") {
  const Site site;
  const auto hash = [&](const std::string& name, const char* kind) {
    return Library::open(site.add(name, kind))->content_hash();
  };
  const uint64_t alpha = hash(as_library("a"), "alpha");
  CHECK(hash(as_library("b"), "alpha") == alpha);
  CHECK(hash(as_library("a"), "beta") != alpha);
}

TEST_CASE("a rebuilt file gives its new code, and the old is never credited with its hash") {
  const Site site;
  site.add(as_library("plugins/a"), "alpha");
  LoadResult old = site.load();
  site.write(as_library("plugins/a"), library_file("loader_beta") + "longer");
  LoadResult again = site.load();
  CHECK(names_in(again) == "beta");
  CHECK(again.warnings.empty());
  const uint64_t new_hash = again.plugins[0]->content_hash();
  CHECK(old.plugins[0]->content_hash() != new_hash);

  old = again = {};
  again = site.load();
  CHECK(names_in(again) == "beta");
  CHECK(again.plugins[0]->content_hash() == new_hash);
}
