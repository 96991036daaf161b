#include "mock_cuda.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

namespace aicf::test::mock_cuda {
namespace {

constexpr int kNotReady = 600;
constexpr int kContextIsDestroyed = 709;

struct Context {
  uint64_t id = 0;  // 0 while it is destroyed
  int sm_count = kSms;
};

struct Stream {
  uint64_t id = 0;  // 0 once it is destroyed
  Context* green = nullptr;
  uint64_t last_work = 0;
  bool is_capturing = false;
  std::vector<Handle> dependencies{};
};

struct Event {
  uint64_t context_id;
  uint64_t last_work = 0;
};

struct Gpu {
  std::mutex mutex;
  uint64_t next_id = 1;
  uint64_t finished = 0;  // all work up to this id
  int stalls = 0;
  Context primary;
  Stream legacy{.id = next_id++};
  std::deque<Context> greens;
  std::deque<Stream> streams;
  std::deque<Event> events;
  std::set<Handle> blocks;
  std::set<Handle> pooled_blocks;
  uint64_t capture_id = next_id++;
  std::deque<std::vector<Handle>> nodes;  // each is its dependencies
  std::vector<std::pair<void (*)(void*), void*>> user_objects;
};

thread_local Context* current = nullptr;
thread_local Context* before_push = nullptr;

void require(bool holds, const char* mistake) {
  if (holds) return;
  std::fprintf(stderr, "the mock CUDA driver caught %s\n", mistake);
  std::abort();
}

/// The GPU, locked.
class Locked {
 public:
  Gpu* operator->() const { return &gpu(); }

  [[nodiscard]] static Stream& stream(Handle handle) {
    Stream& found = handle != nullptr ? *static_cast<Stream*>(handle) : gpu().legacy;
    require(found.id != 0, "the use of a destroyed stream");
    return found;
  }
  [[nodiscard]] static Event& event(Handle handle) {
    auto& found = *static_cast<Event*>(handle);
    require(found.context_id == gpu().primary.id, "the use of an event from before a reset");
    return found;
  }
  [[nodiscard]] static Handle new_address() {
    return reinterpret_cast<Handle>((uintptr_t{1} << 46) + (gpu().next_id++ << 26));
  }

 private:
  static Gpu& gpu() {
    static auto* const one = new Gpu;
    return *one;
  }

  std::scoped_lock<std::mutex> lock_{gpu().mutex};
};

template <class T, class Value>
int give(T* place, Value value) {
  *place = static_cast<T>(value);
  return 0;
}

int setting(const char* name, int otherwise) {
  const char* given = std::getenv(name);
  return given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : otherwise;
}

}  // namespace

int stalls() { return Locked()->stalls; }

int pooled_blocks() { return static_cast<int>(Locked()->pooled_blocks.size()); }

Handle make_stream(int sm_count) {
  const Locked gpu;
  const auto unused = std::ranges::find(gpu->streams, uint64_t{0}, &Stream::id);
  Stream& stream = unused != gpu->streams.end() ? *unused : gpu->streams.emplace_back();
  stream = {.id = gpu->next_id++};
  if (sm_count != 0) stream.green = &gpu->greens.emplace_back(Context{gpu->next_id++, sm_count});
  return &stream;
}

void destroy_stream(Handle stream) { Locked().stream(stream).id = 0; }

Handle context_of(Handle stream) { return Locked().stream(stream).green; }

void launch(Handle handle) {
  const Locked gpu;
  Stream& stream = gpu.stream(handle);
  if (stream.is_capturing) {
    stream.dependencies = {&gpu->nodes.emplace_back(stream.dependencies)};
  } else {
    stream.last_work = gpu->next_id++;
  }
}

void finish_work() {
  const Locked gpu;
  gpu->finished = gpu->next_id++;
}

void capture(Handle handle, const std::vector<Handle>& dependencies) {
  const Locked gpu;
  gpu.stream(handle).is_capturing = true;
  gpu.stream(handle).dependencies = dependencies;
}

std::vector<Handle> dependencies_of(Handle stream) { return Locked().stream(stream).dependencies; }

void end_capture_and_destroy_graph() {
  const auto objects = [] {
    const Locked gpu;
    for (Stream& stream : gpu->streams) stream.is_capturing = false;
    gpu->capture_id = gpu->next_id++;
    return std::exchange(gpu->user_objects, {});
  }();
  for (const auto& [destroy, object] : objects) destroy(object);
}

void reset() {
  const Locked gpu;
  gpu->primary.id = 0;
  gpu->finished = gpu->next_id++;
  gpu->blocks.clear();
  for (Stream& stream : gpu->streams) stream.id = 0;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

int cuInit(unsigned /*flags*/) { return setting("AICF_MOCK_CUDA_INIT", 0); }
int cuDriverGetVersion(int* version) {
  return give(version, setting("AICF_MOCK_CUDA_VERSION", 99000));
}
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int size, int /*device*/) {
  std::snprintf(name, size, "Mock GPU");
  return 0;
}
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int capability = setting("AICF_MOCK_CUDA_SM", 90);
  switch (attribute) {
    case 13: return give(value, 1'980'000);
    case 16: return give(value, kSms);
    case 36: return give(value, 2'619'000);
    case 37: return give(value, 5120);
    case 75: return give(value, capability / 10);
    case 76: return give(value, capability % 10);
    default: return give(value, 227 << 10);
  }
}

int cuDevicePrimaryCtxRetain(Handle* context, int /*device*/) {
  const Locked gpu;
  if (gpu->primary.id == 0) gpu->primary.id = gpu->next_id++;
  return give(context, &gpu->primary);
}
int cuCtxGetCurrent(Handle* context) { return give(context, current); }
int cuCtxSetCurrent(Handle context) { return give(&current, context); }
int cuCtxPushCurrent_v2(Handle context) {
  before_push = current;
  return give(&current, context);
}
int cuCtxPopCurrent_v2(Handle* context) {
  return give(context, std::exchange(current, before_push));
}
int cuCtxGetDevice(int* device) { return give(device, 0); }
int cuCtxGetId(Handle handle, uint64_t* id) {
  const Locked gpu;
  const Context* context = handle != nullptr ? static_cast<Context*>(handle) : current;
  return context == nullptr || context->id == 0 ? kContextIsDestroyed : give(id, context->id);
}
int cuCtxFromGreenCtx(Handle* context, Handle green) { return give(context, green); }
int cuGreenCtxGetDevResource(Handle green, char* resource, int /*type*/) {
  std::memcpy(resource + 96, &static_cast<Context*>(green)->sm_count, sizeof(int));
  return 0;
}

int cuStreamCreate(Handle* stream, unsigned /*flags*/) { return give(stream, make_stream()); }
int cuStreamSynchronize(Handle stream) { return Locked().stream(stream).is_capturing ? 900 : 0; }
int cuStreamGetId(Handle stream, uint64_t* id) { return give(id, Locked().stream(stream).id); }
int cuStreamGetGreenCtx(Handle stream, Handle* green) {
  const Locked gpu;
  if (stream != nullptr) return give(green, gpu.stream(stream).green);
  return give(green, current != &gpu->primary ? current : nullptr);
}

int cuEventCreate(Handle* event, unsigned /*flags*/) {
  const Locked gpu;
  return give(event, &gpu->events.emplace_back(Event{gpu->primary.id}));
}
int cuEventRecord(Handle event, Handle stream) {
  const Locked gpu;
  return give(&gpu.event(event).last_work, gpu.stream(stream).last_work);
}
int cuEventQuery(Handle event) {
  const Locked gpu;
  return gpu.event(event).last_work <= gpu->finished ? 0 : kNotReady;
}
int cuEventSynchronize(Handle event) {
  const Locked gpu;
  return give(&gpu->finished, std::max(gpu->finished, gpu.event(event).last_work));
}
int cuEventDestroy_v2(Handle event) { return give(&Locked().event(event).context_id, -1); }

int cuMemAlloc_v2(Handle* memory, size_t /*size*/) {
  const Locked gpu;
  return give(memory, *gpu->blocks.insert(gpu.new_address()).first);
}
int cuMemFree_v2(Handle memory) {
  const Locked gpu;
  require(gpu->blocks.erase(memory) == 1, "the freeing of memory that is not allocated");
  ++gpu->stalls;
  return give(&gpu->finished, gpu->next_id++);
}
int cuMemsetD8Async(Handle /*memory*/, unsigned char /*byte*/, size_t /*size*/, Handle /*stream*/) {
  return 0;
}
int cuMemcpyAsync(Handle /*to*/, Handle /*from*/, size_t /*size*/, Handle /*stream*/) { return 0; }
int cuMemPoolCreate(Handle* pool, const void* /*properties*/) {
  return give(pool, Locked().new_address());
}
int cuMemAllocFromPoolAsync(Handle* memory, size_t /*size*/, Handle /*pool*/, Handle stream) {
  const Locked gpu;
  require(!gpu.stream(stream).is_capturing, "an allocation that a graph would own");
  return give(memory, *gpu->pooled_blocks.insert(gpu.new_address()).first);
}
int cuMemFreeAsync(Handle memory, Handle stream) {
  const Locked gpu;
  require(!gpu.stream(stream).is_capturing && gpu->pooled_blocks.erase(memory) == 1,
          "the freeing of memory that is not of a pool");
  return 0;
}

int cuThreadExchangeStreamCaptureMode(int* /*mode*/) { return 0; }
int cuStreamIsCapturing(Handle stream, int* status) {
  return give(status, Locked().stream(stream).is_capturing);
}
int cuStreamGetCaptureInfo_v2(Handle handle, int* status, uint64_t* id, Handle* graph,
                              const Handle** nodes, size_t* count) {
  const Locked gpu;
  const Stream& stream = gpu.stream(handle);
  *id = gpu->capture_id;
  *graph = &gpu->nodes;
  *nodes = stream.dependencies.data();
  *count = stream.dependencies.size();
  return give(status, stream.is_capturing);
}
int cuGraphNodeGetDependencies(Handle node, Handle* nodes, size_t* count) {
  const auto& dependencies = *static_cast<std::vector<Handle>*>(node);
  if (nodes != nullptr) std::ranges::copy(dependencies, nodes);
  return give(count, dependencies.size());
}
int cuUserObjectCreate(Handle* object, void* pointer, void (*destroy)(void*), unsigned /*count*/,
                       unsigned /*flags*/) {
  Locked()->user_objects.emplace_back(destroy, pointer);
  return give(object, pointer);
}
int cuGraphRetainUserObject(Handle /*graph*/, Handle /*object*/, unsigned /*count*/,
                            unsigned /*flags*/) {
  return 0;
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace aicf::test::mock_cuda
