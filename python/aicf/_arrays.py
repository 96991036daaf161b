"""How NumPy, PyTorch and CuPy each share, allocate and order their arrays.

The extension asks for a type's framework once. None is imported until one of its arrays is seen.
"""

import contextvars
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Lengths = tuple[int, ...]

# The bits of a framework's mode, as in `Mode` of native/framework.hpp.
DETERMINISTIC, WATCHED, RECORDS_GRADIENTS = 1, 2, 4

# Set by a capture that has sent PyTorch's allocations to a pool which outlives its graph.
in_graph_pool = contextvars.ContextVar("in_graph_pool", default=False)

# From aicf's names to those that the frameworks share.
LONG_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    **{f"i{bits}": f"int{bits}" for bits in (64, 32, 16, 8, 4)},
    **{f"u{bits}": f"uint{bits}" for bits in (64, 32, 16, 8, 4)},
    "bool": "bool",
    "f4e2m1": "float4_e2m1fn",
}


@dataclass(frozen=True, eq=False)
class Packed:
    """What `pack` makes. `data` is an array of bytes, and the rest says what it stands for."""

    data: Any
    op: str
    input: str
    format: str
    dtype: str
    shape: Lengths


@dataclass(frozen=True)
class Framework:
    name: str
    # A DLPack capsule, made without waiting for any stream.
    export: Callable[[Any], object]
    # From a shape, its dense strides, a dtype's name, and a GPU's index or None.
    empty: Callable[[Lengths, Lengths, str, int | None], object]
    current_stream: Callable[[int], int] | None = None
    # DLPack's table of C functions, which stands in for `export` and `current_stream`.
    exchange_api: object = None
    mode: Callable[[], int] | None = None
    require_plain: Callable[[Any, str], None] | None = None
    mark_written: Callable[[Any], None] | None = None
    # From a GPU's index and a capture's id: whether memory that is freed in that capture stays the
    # graph's. If not, aicf gives the graph a workspace of its own.
    graph_owns_allocations: Callable[[int, int], bool] | None = None
    to_host: Callable[[Any], Any] = lambda array: array
    # From what `to_host` may give, to the device of another array.
    to_device_of: Callable[[Any, Any], Any] = lambda array, _other: array


@functools.cache
def dtype_name(dtype: object) -> str:
    """aicf's name for "bf16", "bfloat16", torch.bfloat16, numpy.float32 and the like."""
    from aicf import _native  # which imports this module as it loads

    return _native.dtype_name(getattr(dtype, "__name__", None) or str(dtype))


def numpy_dtype(name: str, framework: str) -> object:
    try:
        return sys.modules["numpy"].dtype(LONG_NAMES[name])
    except TypeError:
        raise ValueError(f"the output is {name}, which {framework} does not have") from None


@functools.cache
def numpy_framework() -> Framework:
    numpy = sys.modules["numpy"]
    # Only DLPack 1 can say that an array is read-only. Before it, NumPy refuses to export one.
    options = (
        {"max_version": (1, 0)} if numpy.lib.NumpyVersion(numpy.__version__) >= "2.1.0" else {}
    )

    def export(array: Any) -> object:
        if type(array) is not numpy.ndarray and hasattr(array, "mask"):
            raise BufferError("its mask would be lost")
        return array.__dlpack__(**options)

    def empty(shape: Lengths, _strides: Lengths, dtype: str, _gpu: int | None) -> object:
        return numpy.empty(shape, numpy_dtype(dtype, "NumPy"))

    return Framework("NumPy", export, empty)


@functools.cache
def cupy_framework() -> Framework:
    cupy = sys.modules["cupy"]

    def empty(shape: Lengths, _strides: Lengths, dtype: str, gpu: int | None) -> object:
        with cupy.cuda.Device(gpu):
            return cupy.empty(shape, numpy_dtype(dtype, "CuPy"))

    def to_device_of(array: Any, other: Any) -> Any:
        with other.device:
            return cupy.asarray(array)

    return Framework(
        "CuPy",
        export=lambda array: array.__dlpack__(stream=-1),
        empty=empty,
        current_stream=lambda gpu: int(cupy.cuda.get_current_stream(gpu).ptr),
        to_host=cupy.asnumpy,
        to_device_of=to_device_of,
    )


def torch_allocator(torch: Any) -> Callable[[Lengths, Lengths, str, int | None], object]:
    """Makes ordinary tensors. DLPack's own allocator makes ones that `record_stream` ignores."""
    dtypes = {name: getattr(torch, long_name, None) for name, long_name in LONG_NAMES.items()}

    def empty(shape: Lengths, _strides: Lengths, dtype: str, gpu: int | None) -> object:
        device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
        if dtypes[dtype] is None:
            raise ValueError(f"the output is {dtype}, which PyTorch does not have")
        return torch.empty(shape, dtype=dtypes[dtype], device=device)

    # The code that torch.compile writes allocates through these, in half the time.
    try:
        guards = torch._C._dynamo.guards
        on_cpu, on_current_gpu = guards._empty_strided_cpu, guards._empty_strided_cuda
    except AttributeError:
        return empty
    current_gpu = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)

    def quick_empty(shape: Lengths, strides: Lengths, dtype: str, gpu: int | None) -> object:
        known = dtypes[dtype]
        if known is None or (gpu is not None and gpu != current_gpu()):
            return empty(shape, strides, dtype, gpu)
        return (on_cpu if gpu is None else on_current_gpu)(shape, strides, known)

    return quick_empty


@functools.cache
def torch_framework() -> Framework:
    torch = sys.modules["torch"]

    forward_ad, is_grad_enabled = torch.autograd.forward_ad, torch.is_grad_enabled
    is_deterministic, is_jit_tracing = torch._C._get_deterministic_algorithms, torch._C._is_tracing
    dispatch_modes, function_modes = (
        torch._C._len_torch_dispatch_stack,
        torch._C._is_torch_function_mode_enabled,
    )

    def mode() -> int:
        bits = DETERMINISTIC if is_deterministic() else 0
        if is_grad_enabled():
            bits |= RECORDS_GRADIENTS
        if (
            is_jit_tracing()
            or dispatch_modes()
            or function_modes()
            or forward_ad._current_level >= 0
        ):
            return bits | WATCHED
        return bits

    def is_traced() -> bool:
        key = torch._C._TorchDispatchModeKey.PROXY
        return bool(
            is_jit_tracing()
            or torch._C._get_dispatch_mode(key)
            or torch._ops._get_dispatch_mode_pre_dispatch(key)
        )

    def require_plain(tensor: Any, name: str) -> None:
        if is_traced():
            raise ValueError(
                f"{name} is being traced, and the trace would not see this call; use aicf.torch"
            )
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
            raise ValueError(f"{name} has a tangent, which this call would lose; use aicf.torch")
        if tensor.is_neg():
            raise ValueError(f"{name} is negated lazily; pass its resolve_neg()")
        if tensor.data_ptr() == tensor.storage_offset() * tensor.itemsize and tensor.numel():
            raise ValueError(f"{name} has no memory: it is fake, or its storage was freed")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{name} requires grad, which this call would lose; "
                "use aicf.torch, torch.no_grad() or detach()"
            )

    # Only in its own captures does PyTorch allocate from a graph's pool, and it does not say which
    # those are. So this looks at where an allocation lands.
    @functools.lru_cache(maxsize=64)
    def graph_owns_allocations(gpu: int, _capture: int) -> bool:
        if in_graph_pool.get():
            return True
        if torch.cuda.get_allocator_backend() != "native":
            return False
        address = torch.empty(1, device=torch.device("cuda", gpu)).data_ptr()
        return any(
            0 <= address - segment["address"] < segment["total_size"]
            for segment in torch.cuda.memory_snapshot()
            if any(segment["segment_pool_id"])
        )

    return Framework(
        "PyTorch",
        export=torch.utils.dlpack.to_dlpack,
        empty=torch_allocator(torch),
        current_stream=lambda gpu: int(torch.cuda.current_stream(gpu).cuda_stream),
        exchange_api=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
        mode=mode,
        require_plain=require_plain,
        # So that autograd notices when a tensor that it saved is overwritten.
        mark_written=torch.autograd.graph.increment_version,
        graph_owns_allocations=graph_owns_allocations,
        to_host=lambda tensor: tensor.detach().cpu(),
        to_device_of=lambda tensor, other: tensor.to(other.device),
    )


def pytorch_is_capturing() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def framework_of(array_type: type) -> Framework | None:
    for module, base, make in (
        ("torch", "Tensor", torch_framework),
        ("numpy", "ndarray", numpy_framework),
        ("cupy", "ndarray", cupy_framework),
    ):
        if issubclass(array_type, getattr(sys.modules.get(module), base, ())):
            return make()
    return None
