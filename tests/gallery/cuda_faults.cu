// One correct sum over the last axis for the GPU, and variants of it that each have one fault. None
// hangs, and none writes further than the checker's guard bands reach.
#include <aicf/sdk.hpp>
#include <aicf/sdk/cuda.hpp>

namespace {

namespace sdk = aicf::sdk;

enum class Fault {
  none,
  uses_default_stream,
  uses_own_stream,
  synchronises,
  synchronises_outside_capture,
  refuses_capture,
  allocates_once,
  allocates_on_stream,
  prepare_synchronises,
  supported_calls_cuda,
  skips_last_row,
  writes_past_output,
  changes_input,
  needs_zeroed_workspace,
  shares_scratch,
  races,
  caps_its_grid,
  reads_past_input,
  lacks_a_barrier,
  traps
};

constexpr int kThreads = 128;
constexpr int kParts = 32;
constexpr int64_t kScratchRows = 1 << 15;

__device__ float shared_scratch[kScratchRows * kParts];
__device__ volatile float unused_value;

struct Rows {
  float* x;
  float* out;
  int64_t count;
  int64_t length;
};

__device__ int64_t thread_index() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

__device__ float* parts_of(float* workspace, int64_t row, Fault fault) {
  const bool shared = fault == Fault::shares_scratch && row < kScratchRows;
  return (shared ? shared_scratch : workspace) + row * kParts;
}

__global__ void sum_parts(Rows rows, float* workspace, Fault fault) {
  const int64_t row = thread_index() % rows.count;
  const int64_t part = thread_index() / rows.count;
  if (part >= kParts) return;
  float sum = fault == Fault::needs_zeroed_workspace ? workspace[row * kParts + part] : 0;
  for (int64_t i = part; i < rows.length; i += kParts) sum += rows.x[row * rows.length + i];
  parts_of(workspace, row, fault)[part] = sum;
  if (fault == Fault::reads_past_input && thread_index() == 0) {
    unused_value = rows.x[rows.count * rows.length];
  }
  if (fault == Fault::shares_scratch) __nanosleep(50000);  // so that other streams get their turn
}

__global__ void sum_rows(Rows rows, float* workspace, Fault fault) {
  const int64_t row = thread_index();
  if (fault == Fault::lacks_a_barrier) {
    __shared__ volatile float values[kThreads];
    values[threadIdx.x] = static_cast<float>(threadIdx.x);
    unused_value = values[kThreads - 1 - threadIdx.x];
  }
  if (fault == Fault::traps && rows.count > 2) __trap();
  if (fault == Fault::writes_past_output && row == 0) rows.out[rows.count] = 0;
  if (fault == Fault::changes_input && row == 0 && rows.length > 0) rows.x[0] = 0;
  if (row >= rows.count - (fault == Fault::skips_last_row ? 1 : 0)) return;
  // Parts in the order of arrival, as atomics would add them.
  const auto first = fault == Fault::races ? static_cast<unsigned>(clock64()) / 8 % kParts : 0;
  float* parts = parts_of(workspace, row, fault);
  float sum = 0;
  for (int part = 0; part < kParts; ++part) sum += parts[(first + part) % kParts];
  rows.out[row] = sum;
}

class Sum : public sdk::Variant {
 public:
  explicit Sum(Fault fault) : fault_(fault) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    int gpus = 0;
    if (fault_ == Fault::supported_calls_cuda) static_cast<void>(cudaGetDeviceCount(&gpus));
    const aicf::TensorDesc& x = call.input(0);
    const bool fits = x.dtype == AICF_F32 && x.ndim == 2 && x.contiguous != 0 &&
                      call.output().contiguous != 0 && x.shape[1] <= 4096 &&
                      call.attr<AicfReduceAttr>(AICF_REDUCE_ATTR_INIT).axis == -1;
    return fits ? sdk::Support(AICF_PRIORITY_FALLBACK) : sdk::unsupported("needs dense f32 rows");
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& /*call*/) const override {
    sdk::load_kernel(sum_parts);
    sdk::load_kernel(sum_rows);
    if (fault_ == Fault::prepare_synchronises) sdk::check(cudaDeviceSynchronize(), "waiting");
    if (fault_ == Fault::uses_own_stream && own_stream_ == nullptr) {
      sdk::check(cudaStreamCreateWithFlags(&own_stream_, cudaStreamNonBlocking), "making a stream");
    }
    return {};
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return call.input(0).shape[0] * kParts * sizeof(float);
  }

  void launch(const sdk::Call& call) const override {
    const aicf::TensorDesc& x = call.input(0);
    const Rows rows{static_cast<float*>(x.data), static_cast<float*>(call.output().data),
                    x.shape[0], x.shape[1]};
    cudaStream_t stream = fault_ == Fault::uses_default_stream ? nullptr
                          : fault_ == Fault::uses_own_stream   ? own_stream_
                                                               : sdk::cuda_stream(call);
    auto* workspace = static_cast<float*>(call.workspace());
    misbehave(stream);
    const auto blocks = [&](int64_t threads) {
      const int64_t most = fault_ == Fault::caps_its_grid ? 65535 : INT32_MAX;
      return static_cast<unsigned>(std::min<int64_t>(most, sdk::ceil_div(threads, kThreads)));
    };
    sum_parts<<<blocks(rows.count * kParts), kThreads, 0, stream>>>(rows, workspace, fault_);
    sum_rows<<<blocks(rows.count), kThreads, 0, stream>>>(rows, workspace, fault_);
    sdk::check(cudaGetLastError(), "the launch");
  }

 private:
  void misbehave(cudaStream_t stream) const {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    sdk::check(cudaStreamIsCapturing(stream, &capture), "asking the stream");
    const bool capturing = capture != cudaStreamCaptureStatusNone;
    if (fault_ == Fault::refuses_capture && capturing) throw sdk::Error(AICF_ERROR, "no graphs");
    if (fault_ == Fault::synchronises ||
        (fault_ == Fault::synchronises_outside_capture && !capturing)) {
      sdk::check(cudaStreamSynchronize(stream), "waiting");
    }
    if (fault_ == Fault::allocates_once && own_memory_ == nullptr) {
      sdk::check(cudaMalloc(&own_memory_, 256), "allocating");
    }
    if (fault_ == Fault::allocates_on_stream) {
      void* memory = nullptr;
      sdk::check(cudaMallocAsync(&memory, 256, stream), "allocating");
      sdk::check(cudaFreeAsync(memory, stream), "freeing");
    }
  }

  Fault fault_;
  mutable cudaStream_t own_stream_ = nullptr;
  mutable void* own_memory_ = nullptr;
};

void define(sdk::Plugin& plugin) {
  const auto add = [&](const char* name, Fault fault) {
    plugin.add<Sum>({.name = name,
                     .op = "reduce",
                     .device = AICF_DEVICE_CUDA,
                     .flags = AICF_VARIANT_DETERMINISTIC,
                     .understands = "axis",
                     .samples = {"f32:48x256 axis=-1"}},
                    fault);
  };
  add("traps", Fault::traps);
  add("correct", Fault::none);
  add("uses_default_stream", Fault::uses_default_stream);
  add("uses_own_stream", Fault::uses_own_stream);
  add("synchronises", Fault::synchronises);
  add("synchronises_outside_capture", Fault::synchronises_outside_capture);
  add("refuses_capture", Fault::refuses_capture);
  add("allocates_once", Fault::allocates_once);
  add("allocates_on_stream", Fault::allocates_on_stream);
  add("prepare_synchronises", Fault::prepare_synchronises);
  add("supported_calls_cuda", Fault::supported_calls_cuda);
  add("skips_last_row", Fault::skips_last_row);
  add("writes_past_output", Fault::writes_past_output);
  add("changes_input", Fault::changes_input);
  add("needs_zeroed_workspace", Fault::needs_zeroed_workspace);
  add("shares_scratch", Fault::shares_scratch);
  add("races", Fault::races);
  add("caps_its_grid", Fault::caps_its_grid);
  add("reads_past_input", Fault::reads_past_input);
  add("lacks_a_barrier", Fault::lacks_a_barrier);
}

}  // namespace

AICF_DEFINE_PLUGIN("cuda_faults", "A row sum, and the ways in which it can be wrong", define)
