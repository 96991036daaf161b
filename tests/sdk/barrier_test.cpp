#include <doctest/doctest.h>

#include <aicf/sdk.hpp>
#include <ostream>

using namespace aicf::sdk;

namespace {

struct Throws : Variant {
  [[nodiscard]] Support supported(const Call& /*call*/) const override {
    throw 7;  // NOLINT(bugprone-std-exception-baseclass)
  }
  [[nodiscard]] std::unique_ptr<Prepared> prepare(const Call& /*call*/) const override {
    throw Error(AICF_NOT_IMPLEMENTED, "declined");
  }
  [[nodiscard]] uint64_t query_workspace(const Call& /*call*/) const override {
    throw std::bad_alloc();
  }
  void launch(const Call& /*call*/) const override {
    throw std::runtime_error(std::string(999, 'x'));
  }
};

/// Counts how many of its kind are alive.
struct Counted : Throws {
  static inline int alive = 0;
  Counted() { ++alive; }
  ~Counted() override { --alive; }
};

void define(Plugin& plugin) { plugin.add<Counted>({.name = "throws", .op = "relu"}); }

void define_halfway(Plugin& plugin) {
  define(plugin);
  throw Error(AICF_INVALID_ARGUMENT, "bad options");
}

}  // namespace

TEST_CASE("whatever a variant throws becomes a status and a message") {
  const AicfPlugin plugin = Plugin::describe<define>("test", "");
  const AicfHost host{};
  const AicfInstance* instance = nullptr;
  char message[256] = {};
  REQUIRE(plugin.init(&host, &instance, message, sizeof message) == AICF_OK);
  const aicf::KernelVariant& variant = *instance->variants[0];
  AicfCall call{};
  call.message = message;
  call.message_size = sizeof message;

  CHECK(variant.supported(variant.user_data, &call) == AICF_UNSUPPORTED);
  CHECK(std::string(message) == "an exception of unknown type was thrown");
  void* state = nullptr;
  CHECK(variant.prepare(variant.user_data, &call, &state) == AICF_NOT_IMPLEMENTED);
  CHECK(std::string(message) == "declined");
  CHECK(variant.query_workspace(variant.user_data, &call) == UINT64_MAX);
  CHECK(variant.launch(variant.user_data, &call) == AICF_ERROR);
  CHECK(std::string(message) == std::string(255, 'x'));

  CHECK(Counted::alive == 1);
  plugin.shutdown(instance);
  CHECK(Counted::alive == 0);
}

TEST_CASE("a definition that throws halfway leaves nothing behind") {
  const AicfHost host{};
  const AicfInstance* instance = nullptr;
  char message[256] = {};
  CHECK(Plugin::describe<define_halfway>("test", "")
            .init(&host, &instance, message, sizeof message) == AICF_INVALID_ARGUMENT);
  CHECK(std::string(message) == "bad options");
  CHECK(instance == nullptr);
  CHECK(Counted::alive == 0);
}

TEST_CASE("attributes that an older host does not know keep their defaults") {
  AicfGemmAttr older = AICF_GEMM_ATTR_INIT;
  older.struct_size = AICF_SIZE_THROUGH(AicfGemmAttr, alpha);
  older.alpha = 2;
  older.beta = 3;
  AicfCall raw{};
  raw.attr = &older;
  const auto attr = Call(raw).attr<AicfGemmAttr>(AICF_GEMM_ATTR_INIT);
  CHECK(attr.alpha == 2);
  CHECK(attr.beta == 1);
  CHECK(Call(raw).optional_input(AICF_GEMM_BIAS) == nullptr);
}
