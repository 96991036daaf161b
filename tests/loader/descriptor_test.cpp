#include <functional>

#include "loader/site.hpp"
#include "support/sample_op.hpp"

using namespace aicf::loader;
using namespace aicf::test;

namespace {

/// A valid linked-in plugin, for a test to spoil. One lives at a time.
struct Fake {
  Fake() {
    current = this;
    plugin.name = "fake";
    plugin.init = [](const AicfHost* given, const AicfInstance** made, char* message, uint64_t) {
      current->host = given;
      *made = &current->instance;
      return current->on_init(message);
    };
    plugin.shutdown = [](const AicfInstance*) { ++current->shutdowns; };
    for (AicfKernelVariant* variant : {&first, &second}) {
      variant->struct_size = AICF_KERNEL_VARIANT_SIZE;
      variant->name = variant == &first ? "first" : "second";
      variant->op = "relu";
      variant->supported = variant->launch = [](void*, const AicfCall*) { return 0; };
    }
    op.operands = operands;
    op.attrs = attrs;
    op.num_operands = op.num_attrs = 1;
  }
  ~Fake() { current = nullptr; }

  [[nodiscard]] std::shared_ptr<const Plugin> start(HostSettings settings = {}) const {
    return std::make_shared<Plugin>(Library::linked_in(&plugin), std::move(settings));
  }

  static inline Fake* current = nullptr;
  std::function<AicfStatus(char* message)> on_init = [](char*) { return AICF_OK; };
  const AicfHost* host = nullptr;
  int shutdowns = 0;

  AicfKernelVariant first{};
  AicfKernelVariant second{};
  AicfOpDesc op = sample_op();
  AicfOperandDesc out = *op.operands[1];
  AicfAttrDesc mode = *op.attrs[3];
  const AicfOperandDesc* operands[1] = {&out};
  const AicfAttrDesc* attrs[1] = {&mode};
  const AicfKernelVariant* variants[2] = {&first, &second};
  const AicfOpDesc* ops[1] = {&op};
  AicfInstance instance{AICF_INSTANCE_SIZE, 2, variants, ops, nullptr, 1};
  AicfPlugin plugin{AICF_PLUGIN_SIZE, AICF_ABI_MAJOR, 0, {}, {}, {}, {}, {}};
};

std::string refusal(void (*spoil)(Fake&), int shutdowns = 1) {
  Fake fake;
  spoil(fake);
  std::string message = refusal_of([&] { static_cast<void>(fake.start()); });
  CHECK(fake.shutdowns == shutdowns);
  return message;
}

/// A struct of `size` bytes in a block of its own, where a sanitizer sees a read past its end.
/// Fields that this host does not know are all ones.
template <class Struct>
const Struct* resized(const Struct& original, uint32_t size,
                      std::vector<std::vector<char>>& blocks) {
  std::vector<char>& block = blocks.emplace_back(size, '\xFF');
  std::memcpy(block.data(), &original, std::min(size, original.struct_size));
  std::memcpy(block.data(), &size, sizeof size);
  return reinterpret_cast<const Struct*>(block.data());
}

}  // namespace

TEST_CASE("an instance is shut down once, when its last owner lets go") {
  const Fake fake;
  auto plugin = fake.start();
  CHECK(plugin->variants()[1].id == "fake/second");
  CHECK(plugin->variants()[1].descriptor.op_version == 1);
  CHECK(plugin->variants()[1].descriptor.understands == std::string());
  CHECK(plugin->ops()[0].descriptor().attrs[0]->enum_names[1] == std::string("relu"));
  CHECK(fake.shutdowns == 0);
  plugin.reset();
  CHECK(fake.shutdowns == 1);
}

TEST_CASE("init gets its options and folders, and names files to watch") {
  const Site site;
  Fake fake;
  fake.on_init = [&](char*) {
    fake.host->watch_file(fake.host->self, "kernels");
    return AICF_OK;
  };
  const LoadResult result = site.load("[plugins.fake.options]\ntile = 128",
                                      {.linked_in = {&fake.plugin}, .cache_folder = "/caches"});
  fake.host->watch_file(fake.host->self, "too late");
  CHECK(fake.host->options_json == Mentions{R"("tile" : 128)"});
  CHECK(fake.host->manifest_dir == site.folder());
  CHECK(fake.host->cache_dir == rooted("/caches/plugins/fake"));
  CHECK(fake.host->get_extension(fake.host->self, "unheard.of") == nullptr);
  REQUIRE(result.plugins.at(0)->watched_files().size() == 1);
  CHECK(result.plugins[0]->watched_files()[0] == site.path("kernels"));
}

TEST_CASE("a newer minor version loads, and another major is refused with both versions") {
  CHECK(refusal([](Fake& fake) { fake.plugin.abi_minor = 99; }).empty());
  CHECK(refusal([](Fake& fake) { fake.plugin.abi_major = 2; }, 0) ==
        Mentions{"built for ABI 2.0, and this aicf has ABI 1."});
}

TEST_CASE("an init that fails or throws after making its variants registers none") {
  const auto fail = [](Fake& fake) {
    fake.on_init = [](char* message) {
      aicf::sdk::write_message(message, 256, "no licence");
      return AICF_ERROR;
    };
  };
  const auto raise = [](Fake& fake) {
    fake.on_init = [](char*) -> AicfStatus { throw std::runtime_error("halfway"); };
  };
  CHECK(refusal(fail, 0) == "its `init` failed: no licence");
  CHECK(refusal(raise, 0) == "its `init` threw an exception: halfway");
}

TEST_CASE("a descriptor that breaks the ABI's rules is refused, and its instance is shut down") {
  CHECK(refusal([](Fake& f) { f.plugin.name = "a/b"; }, 0) == Mentions{"its name 'a/b' must be"});
  CHECK(refusal([](Fake& f) { f.plugin.init = nullptr; }, 0) == "its `init` is null");
  CHECK(refusal([](Fake& f) { f.instance.struct_size = 0; }) == Mentions{"struct_size 0"});
  CHECK(refusal([](Fake& f) { f.instance.num_variants = ~0U; }) == Mentions{"4294967295 variants"});
  CHECK(refusal([](Fake& f) { f.variants[1] = nullptr; }) == Mentions{"an entry is null"});
  CHECK(refusal([](Fake& f) { f.second.name = "first"; }) == Mentions{"the id fake/first"});
  CHECK(refusal([](Fake& f) { f.second.name = ""; }) == Mentions{"must be 1 to 64"});
  CHECK(refusal([](Fake& f) { f.second.launch = nullptr; }) ==
        "variant fake/second: its `launch` is null");
  CHECK(refusal([](Fake& f) { f.second.num_samples = 1; }) == Mentions{"1 samples"});
  CHECK(refusal([](Fake& f) { f.second.struct_size -= 8; }) == Mentions{"at least 112"});
  CHECK(refusal([](Fake& f) { f.op.name = "gemm"; }) == Mentions{"reserved for built-in ops"});
  CHECK(refusal([](Fake& f) { f.op.infer = nullptr; }) == Mentions{"`infer` is null"});
  CHECK(refusal([](Fake& f) { f.op.num_operands = 65; }) == Mentions{"the limit is 64"});
  CHECK(refusal([](Fake& f) { f.op.default_attr = nullptr; }) ==
        Mentions{"`default_attr` is null"});
  CHECK(refusal([](Fake& f) { f.out.role = AICF_ROLE_IN; }) == Mentions{"no out or in-out"});
  CHECK(refusal([](Fake& f) { f.out.flags = AICF_OPERAND_NO_NOISE; }) == Mentions{"no `fill`"});
  CHECK(refusal([](Fake& f) { f.mode.name = "out"; }) == Mentions{"the name 'out' twice"});
  CHECK(refusal([](Fake& f) { f.mode.offset = sizeof(SampleAttr); }) == Mentions{"is outside"});
  CHECK(refusal([](Fake& f) { f.mode.offset = 0; }) == Mentions{"is outside"});
  CHECK(refusal([](Fake& f) { f.mode.num_enum_names = 0; }) == Mentions{"enum with no names"});
}

TEST_CASE("what needs a newer host is left out, and the rest of the plugin serves") {
  Fake fake;
  fake.first.device_kind = 7;
  fake.mode.type = 99;
  fake.second.flags = 1U << 31;
  const auto plugin = fake.start();
  REQUIRE(plugin->variants().size() == 1);
  CHECK(plugin->variants()[0].id == "fake/second");
  CHECK(plugin->ops().empty());
  REQUIRE(plugin->left_out().size() == 2);
  CHECK(plugin->left_out()[0] == Mentions{"fake/first: its device kind, 7, is unknown"});
}

TEST_CASE("fields that a shorter struct lacks are zero, and are never read") {
  Fake fake;
  std::vector<std::vector<char>> blocks;
  fake.mode.flags = AICF_ATTR_RUNTIME;
  fake.op.fill = [](void*, const AicfCall*, uint32_t, uint64_t) { return 0; };
  fake.attrs[0] = resized(fake.mode, AICF_SIZE_THROUGH(AicfAttrDesc, offset), blocks);
  fake.ops[0] = resized(fake.op, AICF_SIZE_THROUGH(AicfOpDesc, infer), blocks);
  {
    const Plugin plugin(
        Library::linked_in(resized(fake.plugin, AICF_SIZE_THROUGH(AicfPlugin, init), blocks)), {});
    CHECK(plugin.ops()[0].descriptor().struct_size == AICF_OP_DESC_SIZE);
    CHECK((plugin.ops()[0].descriptor().fill == nullptr));
    CHECK(plugin.ops()[0].descriptor().attrs[0]->flags == 0);
  }
  CHECK(fake.shutdowns == 0);
  fake.instance.struct_size = AICF_SIZE_THROUGH(AicfInstance, variants);
  CHECK(fake.start()->ops().empty());
}

TEST_CASE("fields that a longer struct adds are ignored") {
  Fake fake;
  std::vector<std::vector<char>> blocks;
  fake.variants[0] = resized(fake.first, 200, blocks);
  fake.operands[0] = resized(fake.out, 200, blocks);
  fake.ops[0] = resized(fake.op, 200, blocks);
  const Plugin plugin(Library::linked_in(resized(fake.plugin, 200, blocks)), {});
  CHECK(plugin.variants()[0].descriptor.struct_size == AICF_KERNEL_VARIANT_SIZE);
  CHECK((plugin.variants()[0].descriptor.launch == fake.first.launch));
  CHECK(plugin.ops()[0].descriptor().operands[0]->name == std::string("out"));
}
