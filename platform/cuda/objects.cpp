#include "platform/cuda/objects.hpp"

namespace aicf::platform::cuda {
namespace {

/// Calls an entry point whose first parameter receives a new handle.
template <class... Arguments>
Owned create(const char* entry_point, const char* destroy, Arguments... arguments) {
  Handle handle = nullptr;
  call(entry_point, &handle, arguments...);
  return {handle, Destroy{destroy}};
}

}  // namespace

void Destroy::operator()(Handle handle) const noexcept {
  if (!is_open()) return;
  if (void* destroy = find_symbol(entry_point)) {
    reinterpret_cast<Result (*)(Handle)>(destroy)(handle);
  }
}

Memory::Memory(uint64_t size) : size_(size) {
  if (size == 0) return;
  void* memory = nullptr;
  const std::string doing = "allocating " + std::to_string(size) + " bytes on the GPU";
  check(driver().allocate(&memory, size), doing.c_str());
  memory_ = Owned(memory, Destroy{"cuMemFree_v2"});
}

void copy_async(void* to, const void* from, uint64_t size, Stream stream) {
  if (size != 0) call("cuMemcpyAsync", to, from, size, stream);
}

void copy(void* to, const void* from, uint64_t size, Stream stream) {
  copy_async(to, from, size, stream);
  synchronize(stream);
}

void fill_async(void* to, uint8_t byte, uint64_t size, Stream stream) {
  if (size != 0) call("cuMemsetD8Async", to, byte, size, stream);
}

void synchronize(Stream stream) { call("cuStreamSynchronize", stream); }

void synchronize_device() { call("cuCtxSynchronize"); }

uint64_t free_memory() {
  size_t free = 0;
  size_t total = 0;
  call("cuMemGetInfo_v2", &free, &total);
  return free;
}

OwnedStream::OwnedStream(bool blocking)
    : stream_(create("cuStreamCreate", "cuStreamDestroy_v2", blocking ? 0U : 1U)) {}

Event::Event(bool timed) : event_(create("cuEventCreate", "cuEventDestroy_v2", timed ? 0U : 2U)) {}

void Event::record(Stream stream) const { call("cuEventRecord", get(), stream); }

double Event::microseconds_since(const Event& start) const {
  float milliseconds = 0;
  call("cuEventElapsedTime", &milliseconds, start.get(), get());
  return 1000.0 * milliseconds;
}

Graph::Graph(Stream stream, const std::function<void()>& enqueue) {
  const auto end_capture = [&] {
    Handle graph = nullptr;
    const Result result = try_call("cuStreamEndCapture", stream, &graph);
    graph_ = Owned(graph, Destroy{"cuGraphDestroy"});
    return result;
  };
  constexpr int kGlobalMode = 0;
  call("cuStreamBeginCapture_v2", stream, kGlobalMode);
  try {
    enqueue();
  } catch (...) {
    end_capture();
    throw;
  }
  check(end_capture(), "the graph capture");
  executable_ = create("cuGraphInstantiateWithFlags", "cuGraphExecDestroy", get(), uint64_t{0});
}

void Graph::launch(Stream stream) const { call("cuGraphLaunch", executable_.get(), stream); }

void Graph::upload(Stream stream) const { call("cuGraphUpload", executable_.get(), stream); }

size_t Graph::node_count() const {
  size_t count = 0;
  call("cuGraphGetNodes", get(), Handle{}, &count);
  return count;
}

Module::Module(const void* image) : module_(create("cuModuleLoadData", "cuModuleUnload", image)) {}

Handle Module::function(const char* name) const {
  Handle function = nullptr;
  call("cuModuleGetFunction", &function, module_.get(), name);
  return function;
}

void launch_packed(Handle function, unsigned blocks, unsigned threads, Stream stream,
                   void** arguments) {
  call("cuLaunchKernel", function, blocks, 1U, 1U, threads, 1U, 1U, 0U, stream, arguments,
       Handle{});
}

}  // namespace aicf::platform::cuda
