#include "loader/manifest.hpp"

#include "support/messages.hpp"
#include "support/scratch.hpp"

using namespace aicf::loader;
using namespace aicf::test;
using namespace std::string_literals;

namespace {

Manifest parse(const std::string& text) { return parse_manifest(text, "/etc/größe/m.toml"); }

std::string refusal(const std::string& text) {
  return refusal_of([&] { parse(text); });
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

}  // namespace

TEST_CASE("every key is optional") {
  const Manifest manifest = parse("");
  CHECK(manifest.discover);
  CHECK(manifest.bundled);
  CHECK(manifest.deterministic == Determinism::kOff);
  CHECK(manifest.search_paths.empty());
  CHECK(manifest.settings_of("cpu/add").enabled);
  CHECK(manifest.settings_of("cpu/add").priority == 0);
}

TEST_CASE("every key is read, with paths that start at the manifest or at home") {
  const ScopedVariable home(kHomeVariable, "/home/someone");
  const Manifest manifest = parse(R"(version = 1
search_paths = ["plugins", "/opt/kernels", "~/kernels"]
tuning_caches = ["h100.json"]
discover = false
bundled = false
deterministic = "batch_invariant"
[plugins.mine]
path = "out/mine"
required = true
options = { paths = ['a"b'], rate = inf }
[[pin]]
op = "gemm"
dtype = "bf16"
dims = { n = 4096, m = [1, 16] }
variant = "mine/skinny"
)");
  CHECK(manifest.search_paths == std::vector{rooted("/etc/größe/plugins"), rooted("/opt/kernels"),
                                             rooted("/home/someone/kernels")});
  CHECK(manifest.tuning_caches == std::vector{rooted("/etc/größe/h100.json")});
  CHECK_FALSE(manifest.discover);
  CHECK_FALSE(manifest.bundled);
  CHECK(manifest.deterministic == Determinism::kBatchInvariant);
  CHECK(parse("deterministic = true").deterministic == Determinism::kBitwise);

  const PluginEntry& plugin = manifest.plugins.at(0);
  CHECK(plugin.path == rooted("/etc/größe/out/mine"));
  CHECK(plugin.required);
  CHECK(plugin.options_json == Mentions{R"("a\"b")"});
  CHECK(plugin.options_json == Mentions{R"("Infinity")"});

  const Pin& pin = manifest.pins.at(0);
  CHECK(manifest.where(pin.line) == "/etc/größe/m.toml:11");
  CHECK(pin.op == "gemm");
  CHECK(pin.dtype == AICF_BF16);
  CHECK(pin.variant == "mine/skinny");
  REQUIRE(pin.dims.size() == 2);
  CHECK((pin.dims[0].name == "n" && pin.dims[0].min == 4096 && pin.dims[0].max == 4096));
  CHECK((pin.dims[1].name == "m" && pin.dims[1].min == 1 && pin.dims[1].max == 16));
}

TEST_CASE("the rule with the most literal characters wins, and then the later one") {
  const Manifest manifest = parse(R"([variants]
"cpu/gemm" = { priority = 3 }
"cpu/*" = { enabled = false, priority = 1 }
"*/add" = { priority = 2 }
"*" = { enabled = true, priority = -1 }
)");
  CHECK(manifest.settings_of("cpu/gemm").priority == 3);
  CHECK(manifest.settings_of("cpu/add").priority == 2);
  CHECK(manifest.settings_of("cpu/add").priority_line == 4);
  CHECK(manifest.settings_of("blas/gemm").priority == -1);
  // A rule that gives only a priority does not enable what a wider one disabled.
  CHECK_FALSE(manifest.settings_of("cpu/gemm").enabled);
  CHECK(manifest.settings_of("cpu/gemm").enabled_line == 3);
}

TEST_CASE("CRLF, a byte-order mark, inline tables and dotted keys give the same manifest") {
  for (const char* text :
       {"[plugins.naive]\nenabled = false\n", "\xEF\xBB\xBF[plugins.naive]\r\nenabled = false\r\n",
        "\nplugins = { naive = { enabled = false } }",
        "# größe\nplugins.\"naive\".enabled = false # off"}) {
    const PluginEntry entry = parse(text).plugins.at(0);
    CHECK(entry.name == "naive");
    CHECK_FALSE(entry.enabled);
    CHECK(entry.enabled_line == 2);
  }
}

TEST_CASE("a misspelt key is refused with the file, the line and the nearest name") {
  CHECK(refusal("\nserch_paths = []") ==
        "/etc/größe/m.toml:2: unknown key 'serch_paths'; did you mean 'search_paths'?");
  CHECK(refusal("[plugin.a]") == Mentions{":1: unknown key 'plugin'; did you mean 'plugins'?"});
  CHECK(refusal("[plugins.a]\nenable = false") ==
        Mentions{":2: unknown key 'enable'; did you mean"});
  CHECK(refusal("[variants.a]\nprority = 1") == Mentions{"did you mean 'priority'?"});
  CHECK(refusal("[[pin]]\nvarient = 'a/b'") == Mentions{"did you mean 'variant'?"});
  CHECK(refusal("[[pin]]\nvariant = 'a/b'\ndtype = 'bfloat17'") == Mentions{":3: unknown dtype"});
}

TEST_CASE("a value of the wrong type is refused with its line") {
  CHECK(refusal("[plugins.a]\nenabled = \"false\"") ==
        Mentions{":2: 'enabled' must be a boolean, true or false, not the string 'false'"});
  CHECK(refusal("[variants.a]\nenabled = 0") == Mentions{":2: 'enabled' must be a boolean"});
  CHECK(refusal("[variants.a]\npriority = 1.5") == Mentions{"must be an integer, not a float"});
  CHECK(refusal("search_paths = 'plugins'") == Mentions{"must be an array"});
  CHECK(refusal("search_paths = ['']") == Mentions{":1: a file name is empty"});
  CHECK(refusal("plugins.a = false") == Mentions{"'a' must be a table"});
  CHECK(refusal("plugins.a.options = 1") == Mentions{"'options' must be a table"});
  CHECK(refusal("deterministic = 'yes'") == Mentions{R"(false, true or "batch_invariant")"});
  CHECK(refusal("[pin]") == Mentions{"as [[pin]] makes"});
  CHECK(refusal("[[pin]]\nop = 'gemm'") == Mentions{":1: this pin needs the key 'variant'"});
  CHECK(refusal("[[pin]]\nvariant = 'a/b'\ndims.m = [1]") ==
        Mentions{":3: 'm' must be [least, most]"});
  CHECK(refusal("[[pin]]\nvariant = 'a/b'\ndims.m = [9, 1]") ==
        Mentions{"no size is in the range"});
  CHECK(refusal("version = 2") == Mentions{"has version 2, and this aicf reads version 1"});
}

TEST_CASE("text that is not TOML is refused with its line") {
  CHECK(refusal("\n[variants.cpu/*]") == Mentions{":2: this is not valid TOML"});
  CHECK(refusal("bundled = true\nbundled = false") == Mentions{":2: this is not valid TOML"});
  for (const char* text : {"[=", "[\n", "a = [1,}", "größe = 1", "a = größe", "a = 1979-05-27T"}) {
    CHECK(refusal(text) == Mentions{":1: this is not valid TOML"});
  }
  CHECK(refusal("\xFF\xFEv\0"s) == Mentions{"must be saved as UTF-8"});
}

TEST_CASE("a manifest that is a folder, is missing or is too large is refused") {
  const Scratch scratch;
  const std::string large = scratch.write("m.toml", std::string(kMaxManifestBytes + 1, '\n'));
  CHECK(refusal_of([&] { read_manifest(scratch.folder()); }) == Mentions{"it is a folder"});
  CHECK(refusal_of([&] { read_manifest(scratch.path("gone")); }) == Mentions{"No such file"});
  CHECK(refusal_of([&] { read_manifest(large); }) == Mentions{"limit of 1048576 bytes"});
}

TEST_CASE("deep nesting of any kind is refused, but brackets and dots in strings are not nesting") {
  for (const std::string& text :
       {"a = " + repeated("[", 100000), "a = " + repeated("{a=", 100000),
        repeated("a.", 100000) + "a = 1", "[" + repeated("'a'.", 100000) + "a]"}) {
    CHECK(refusal("\n" + text) == Mentions{":2: the nesting is deeper than the limit of 32"});
  }
  const std::string noise = repeated("[.", 100);
  CHECK(refusal("[plugins.a.options] # " + noise + "\nb = \"\\\"" + noise + "\"\nc = '''\n'" +
                noise + "''''\nd = [" + repeated("1.5, ", 100) + "]")
            .empty());
}
