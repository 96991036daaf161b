#include "platform/file.hpp"

#include "support/messages.hpp"
#include "support/scratch.hpp"

using namespace aicf::platform;
using namespace aicf::test;
namespace fs = std::filesystem;

TEST_CASE("a read is exact up to its limit, and refused beyond") {
  const Scratch scratch;
  const std::string content = std::string(200000, 'x') + '\0' + "\r\n";
  const std::string path = scratch.write("größe", content);
  CHECK(read_file(path, content.size()) == content);
  CHECK(refusal_of([&] { read_file(path, content.size() - 1); }) == Mentions{"limit of 200002"});
  if (kOnWindows) return;
  CHECK(refusal_of([] { read_file("/dev/zero", 1000); }) == Mentions{"limit of 1000"});
}

TEST_CASE("what is not a file is refused with the reason") {
  const Scratch scratch;
  const std::string path = scratch.write("a", "");
  CHECK(refusal_of([&] { read_file(scratch.folder(), 9); }) == Mentions{"it is a folder"});
  CHECK(refusal_of([&] { read_file(scratch.path("b"), 9); }) == Mentions{"/b: No such file"});
  CHECK(refusal_of([&] { read_file(path + '\0' + "b", 9); }) == Mentions{"zero byte"});
  CHECK(refusal_of([&] { write_file(scratch.folder(), ""); }) == Mentions{"it is a folder"});
  CHECK(refusal_of([&] { write_file(scratch.path("b/c"), ""); }) == Mentions{"b/c: No such file"});
  if (kOnWindows) return;
  CHECK(refusal_of([] { open_file("/dev/null"); }) == Mentions{"not a regular file"});
}

TEST_CASE("a write that fails leaves the old file, and nothing else") {
  const Scratch scratch;
  const std::string path = scratch.write("a", "old");
  const auto write_then = [&](void (*fail)(std::ostream&)) {
    write_file(path, [&](std::ostream& out) {
      out << "new" << std::flush;
      CHECK(contents_of(path) == "old");
      fail(out);
    });
  };
  CHECK_THROWS_AS(write_then([](std::ostream&) { throw std::bad_alloc(); }), std::bad_alloc);
  CHECK_THROWS_AS(write_then([](std::ostream& out) { out.setstate(std::ios::badbit); }),
                  aicf::sdk::Error);
  CHECK(contents_of(path) == "old");
  CHECK(std::distance(fs::directory_iterator(to_path(scratch.folder())), {}) == 1);
}

#ifndef _WIN32  // links and modes
TEST_CASE("a write goes through a link, and respects permissions") {
  const Scratch scratch;
  const std::string path = scratch.write("a", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a", scratch.path("link"));
  write_file(scratch.path("link"), "new");
  CHECK(contents_of(path) == "new");
  CHECK(fs::is_symlink(scratch.path("link")));
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  fs::permissions(path, fs::perms::owner_read);
  CHECK(refusal_of([&] { write_file(path, "newer"); }) == Mentions{"read-only"});
}
#endif

TEST_CASE("a path starts at its folder, at the root or at home") {
  const ScopedVariable home(kHomeVariable, "/home/someone");
  CHECK(absolute_path("./a/b/", "/top") == rooted("/top/a/b"));
  CHECK(absolute_path("/a", "/top") == rooted("/a"));
  CHECK(absolute_path("~/a", "/top") == rooted("/home/someone/a"));
  CHECK(absolute_path("~a", "/top") == rooted("/top/~a"));
  CHECK(folder_of("a.toml") == to_utf8(fs::current_path()));
}
