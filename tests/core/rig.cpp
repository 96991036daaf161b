#include "rig.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

namespace aicf::test {
namespace {

using namespace std::chrono_literals;

Rig* current_rig = nullptr;
bool is_exiting_child = false;

struct MockState : sdk::Prepared {
  explicit MockState(Mock& owner) : mock(&owner) { ++mock->prepared; }
  ~MockState() override {
    if (mock->on_release) mock->on_release();
    ++mock->released;
  }
  Mock* mock;
};

class MockVariant : public sdk::Variant {
 public:
  MockVariant(Mock& mock, std::shared_ptr<void> instance)
      : mock_(&mock), instance_(std::move(instance)) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    ++mock_->asked;
    return mock_->on_supported ? mock_->on_supported(call) : mock_->priority;
  }
  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    if (mock_->on_prepare) mock_->on_prepare(call);
    return std::make_unique<MockState>(*mock_);
  }
  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return mock_->on_workspace ? mock_->on_workspace(call) : mock_->workspace;
  }
  void launch(const sdk::Call& call) const override {
    ++mock_->launched;
    if (mock_->on_launch) mock_->on_launch(call);
  }

 private:
  Mock* mock_;
  std::shared_ptr<void> instance_;
};

void define(sdk::Plugin& plugin, std::string_view name) {
  ++current_rig->live_instances;
  const std::shared_ptr<Rig> instance(current_rig, [](Rig* rig) { --rig->live_instances; });
  for (Mock& mock : current_rig->mocks) {
    if (mock.plugin == name) plugin.add<MockVariant>(mock.info, mock, instance);
  }
  for (const auto& [owner, op] : current_rig->ops) {
    if (owner == name) plugin.add_op(op);
  }
}

void define_mock(sdk::Plugin& plugin) { define(plugin, "mock"); }
void define_other(sdk::Plugin& plugin) { define(plugin, "other"); }

constexpr AicfPlugin kMock = sdk::Plugin::describe<define_mock>("mock", "");
constexpr AicfPlugin kOther = sdk::Plugin::describe<define_other>("other", "");

}  // namespace

Outcome outcome_of(const std::function<void()>& call) {
  try {
    call();
    return {};
  } catch (const sdk::Error& error) {
    return {error.status(), error.what()};
  } catch (const Error& error) {
    return {error.status(), error.what()};
  }
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

#ifndef _WIN32
#ifdef __SANITIZE_ADDRESS__
namespace {

bool others_sleep() {
  namespace fs = std::filesystem;
  const auto is_awake = [](const fs::directory_entry& thread) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    return !status.empty() && status[status.rfind(')') + 2] != 'S';
  };
  return std::count_if(fs::directory_iterator("/proc/self/task"), {}, is_awake) == 1;
}

}  // namespace
#endif

Child::Child(const std::function<int()>& body) {
#ifdef __SANITIZE_ADDRESS__
  // A child hangs on any lock of ASan's allocator that another thread held, as one does to start.
  REQUIRE(eventually(others_sleep));
#endif
  std::fflush(nullptr);
  id_ = fork();
  if (id_ != 0) return;
  alarm(20);
  int code = 99;
  outcome_of([&] { code = body(); });
  _exit(code);
}

int Child::exit_code() const {
  int status = 0;
  return waitpid(id_, &status, 0) == id_ && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void exit_from_child() {
  is_exiting_child = true;
  std::exit(0);
}
#endif

Call::Call(core::Problem made) : problem(std::move(made)), frame(problem) {
  const size_t input_count = problem.inputs().size();
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    const auto& spec = problem.operand(slot);
    if (!spec) continue;
    const size_t region = 1 + problem.bound().source_of(*spec).value_or(slot);
    TensorDesc& tensor = slot < input_count ? frame.input(slot) : frame.output(slot - input_count);
    tensor.data = reinterpret_cast<void*>((region << 44) + formats::storage_of(*spec).origin);
  }
}

Rig::Rig() {
  current_rig = this;
  options.cache_folder = scratch.path("cache");
  options.plugins = {&kMock, &kOther};
  options.ignore_environment = true;
  options.idle_time = 40ms;
  options.log = [this](AicfLogLevel /*level*/, std::string_view text) {
    const std::scoped_lock lock(mutex_);
    messages_.emplace_back(text);
  };
}

Rig::~Rig() {
  stop();
  CHECK(eventually([&] { return live_instances == 0; }));
  for (const Mock& mock : mocks) CHECK(mock.released == mock.prepared);
}

Mock& Rig::add(const std::string& id, AicfPriority priority) {
  Mock& mock = mocks.emplace_back();
  mock.plugin = id.substr(0, id.find('/'));
  mock.info = {.name = id.substr(id.find('/') + 1), .op = "relu", .device = device->id().kind};
  mock.priority = priority;
  return mock;
}

core::Context& Rig::start(const std::string& manifest) {
  stop();
  options.parsed_manifest = loader::parse_manifest(manifest, "manifest.toml");
  options.parsed_manifest->bundled = false;
  context = std::make_unique<core::Context>(options);
  return *context;
}

core::Problem Rig::problem(const std::string& text) const {
  const size_t space = text.find(' ');
  return context->registry()->problem(
      formats::parse_sample(text.substr(0, space), text.substr(space + 1)), *device);
}

std::string Rig::run(const std::string& text, const char* forced) const {
  const Call made = call(text);
  AicfRequest request = made.frame.request();
  request.variant = forced;
  return std::string(context->run(request));
}

Outcome Rig::try_run(const std::string& text, const char* forced) const {
  return outcome_of([&] { run(text, forced); });
}

Outcome Rig::try_run(const char* op, const Operands& inputs, const Operands& outputs,
                     const CallOptions& call_options) const {
  const AicfRequest request = detail::request(op, inputs, outputs, call_options);
  const Status status = aicf_run(context.get(), &request);
  return {status, status == AICF_OK ? "" : aicf_last_error()};
}

core::Rule Rig::rule(const std::string& text) const { return context->explain(problem(text)).rule; }

std::string Rig::fate(const std::string& text, const std::string& id) const {
  for (const core::Candidate& candidate : context->explain(problem(text)).candidates) {
    if (candidate.id == id) return std::string(to_string(candidate.fate)) + ": " + candidate.reason;
  }
  return "no candidate";
}

core::TuningEntry Rig::entry(const std::string& text, Times times) const {
  core::TuningEntry made = core::TuningEntry::of(problem(text));
  for (const auto& [id, time_us] : times) {
    made.timings.push_back(core::Timing::of(context->registry()->variant(id), time_us));
    made.timings.back().wrong = time_us == 0;
    if (made.winner.empty() && time_us != 0) made.winner = id;
  }
  return made;
}

void Rig::tune(const std::string& text, Times times) const {
  CHECK(context->tuning().store(entry(text, times)));
}

std::vector<std::string> Rig::messages() const {
  const std::scoped_lock lock(mutex_);
  return messages_;
}

}  // namespace aicf::test

// What the parent's other threads held would look like leaks in a child.
extern "C" int __lsan_is_turned_off() {  // NOLINT(bugprone-reserved-identifier)
  return aicf::test::is_exiting_child;
}
