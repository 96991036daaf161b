/* The whole contract between an aicf host and its plugins. This file is the specification.
 *
 * A plugin is a shared library that exports one function, aicf_plugin_entry. The host then calls:
 *
 *   init ─► supported ─► prepare ─► query_workspace ─► launch ... ─► release ─► shutdown
 *
 * Rules that hold everywhere
 *   - Strings are UTF-8 and end with a zero byte.
 *   - What the host passes to a function is valid until that function returns, and what a plugin
 *     hands to the host is valid and unchanged until shutdown, unless a comment says otherwise.
 *   - No exception or longjmp crosses the boundary, and neither side frees the other's memory.
 *   - Any function may be called from any thread, and from several at once, unless it says not.
 *   - Loading a library has no effect: no static constructor registers anything or calls CUDA.
 *
 * How the ABI grows
 *   - A struct begins with struct_size: the offset of the end of the last field that its writer
 *     knows (the AICF_*_SIZE macros). Fields are only appended, and zero is the default of each.
 *   - A reader ignores fields that it does not know, and tests AICF_HAS_FIELD before it reads one
 *     that was added after 1.0. Such structs are reached by pointer, never embedded or in arrays.
 *   - Constants are only added. A host skips variants whose op, device kind or precision it does
 *     not know, and a variant declines dtypes that it does not know. Unknown flags are ignored.
 *   - Any minor version works with any host of the same major version, in both directions.
 */
#ifndef AICF_ABI_H
#define AICF_ABI_H

#include <stddef.h>
#include <stdint.h>

#define AICF_ABI_MAJOR 1
#define AICF_ABI_MINOR 1

#ifdef _WIN32
#define AICF_CALL __cdecl
#define AICF_EXPORT __declspec(dllexport)
#else
#define AICF_CALL
#define AICF_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
#define AICF_STATIC_ASSERT(condition) static_assert(condition, #condition)
#else
#define AICF_STATIC_ASSERT(condition) _Static_assert(condition, #condition)
#endif

/* The offset of the first byte after a field, and whether a struct's writer knew that field. */
#define AICF_SIZE_THROUGH(type, field) \
  ((uint32_t)(offsetof(type, field) + sizeof(((type*)0)->field)))
#define AICF_HAS_FIELD(type, pointer, field) \
  ((pointer)->struct_size >= AICF_SIZE_THROUGH(type, field))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status, devices and tensors ------------------------------------------------------------ */

typedef int32_t AicfStatus;
enum {
  AICF_OK = 0,
  AICF_ERROR = 1,           /* something that should have worked failed, such as a launch */
  AICF_NOT_IMPLEMENTED = 2, /* the call is valid, but no variant fits it */
  AICF_INVALID_ARGUMENT = 3 /* the call is wrong; nothing was launched */
};

/* A cudaStream_t or CUstream. Null is the legacy default stream. CPU variants ignore it. */
typedef void* AicfStream;

typedef int32_t AicfDeviceKind;
enum { AICF_DEVICE_CPU = 0, AICF_DEVICE_CUDA = 1 };

/* Names a device. This struct never grows. */
typedef struct AicfDevice {
  AicfDeviceKind kind;
  int32_t index; /* the CUDA ordinal; 0 for the CPU; -1 for a GPU that is only described */
} AicfDevice;

/* All that `supported` may know of a device. A figure that does not apply is 0. For a stream of a
 * green context it describes that part of the GPU, and that context is current. */
typedef struct AicfDeviceInfo {
  uint32_t struct_size;
  int32_t compute_capability; /* 10 * major + minor: 90 on Hopper */
  AicfDevice device;
  const char* name;                /* the model, such as "NVIDIA H100 80GB HBM3" */
  int64_t sm_count;                /* for the CPU, the hardware threads */
  int64_t shared_memory_per_block; /* bytes, after opting in to the maximum */
  int64_t shared_memory_per_sm;    /* bytes */
  int64_t l2_size;                 /* bytes */
  /* Since 1.1. Both are peaks, as a datasheet gives them. */
  int64_t clock_rate;       /* of an SM, in hertz */
  int64_t memory_bandwidth; /* bytes a second */
} AicfDeviceInfo;
#define AICF_DEVICE_INFO_SIZE AICF_SIZE_THROUGH(AicfDeviceInfo, memory_bandwidth)

typedef int32_t AicfDtype;
enum {
  AICF_DTYPE_NONE = 0, /* only in attributes, where it means "not given" */
  AICF_F64 = 1,
  AICF_F32 = 2,
  AICF_F16 = 3,
  AICF_BF16 = 4,
  AICF_F8E4M3 = 5, /* no infinities; PyTorch's float8_e4m3fn */
  AICF_F8E5M2 = 6,
  AICF_I64 = 7,
  AICF_I32 = 8,
  AICF_I16 = 9,
  AICF_I8 = 10,
  AICF_U64 = 11,
  AICF_U32 = 12,
  AICF_U16 = 13,
  AICF_U8 = 14,
  AICF_BOOL = 15, /* one byte, 0 or 1 */
  /* Packed two to a byte, the first in the low bits. Shapes and strides count single values. */
  AICF_I4 = 16,
  AICF_U4 = 17,
  AICF_F4E2M1 = 18
};

/* Element (i, j, ...) lies at data + i * stride[0] + j * stride[1] + ... */
#define AICF_FORMAT_STRIDED 0
/* A length that a tracing compiler does not know yet. Only an op's `infer` ever sees it. */
#define AICF_UNKNOWN_LENGTH (-1)
/* The cap on a tensor's `alignment`, and the alignment of every workspace, in bytes. */
#define AICF_MAX_ALIGNMENT 256

/* A view of memory that the caller owns. */
typedef struct AicfTensorDesc {
  uint32_t struct_size;
  AicfDtype dtype;
  void* data;            /* element (0, 0, ...); may be null when there are no elements */
  const int64_t* shape;  /* ndim lengths; never null, even at rank 0 */
  const int64_t* stride; /* ndim steps in elements, which may be zero or negative; never null.
                            The stride of a dimension of length 1 means nothing. */
  AicfDevice device;
  int32_t ndim;
  uint32_t format; /* AICF_FORMAT_STRIDED, or an id that an op defines for pre-packed data */
  /* The host computes these two for plugins, and ignores what a caller wrote in them. */
  uint32_t contiguous; /* 1 if the elements are dense and in row-major order */
  uint32_t alignment;  /* the largest power of two, up to 256, that divides the address */
} AicfTensorDesc;
#define AICF_TENSOR_DESC_SIZE AICF_SIZE_THROUGH(AicfTensorDesc, alignment)

/* ---- Calls ---------------------------------------------------------------------------------- */

enum {
  /* One variant is being chosen for every batch size: the priority that `supported` returns must
   * not depend on the op's batch sizes. Set only for AICF_VARIANT_BATCH_INVARIANT variants. */
  AICF_CALL_ANY_BATCH = 1,
  /* Since 1.1, for `fill` alone. The data is for timing, so it is to be that which `cost` assumes
   * of indices that it is not shown. Without this flag it is for finding bugs. */
  AICF_CALL_TYPICAL_DATA = 2
};

struct AicfOpDesc;

/* One use of an op. Before a variant sees it, the op's `infer` has accepted it, the outputs have
 * the inferred dtypes and shapes, no output overlaps itself, and some operand that is written has
 * elements. An output overlaps no other operand, except as `aliased_inputs` says.
 *
 * The *problem* is a call less its data pointers, state, workspace, stream, message and constant
 * inputs, and less the values of run-time attributes: of those it holds only whether each is at its
 * default. `supported`, `prepare` and `query_workspace` depend on the problem alone. In their calls
 * a tensor's `data` must not be read or compared: use `alignment` and `aliased_inputs`. */
typedef struct AicfCall {
  uint32_t struct_size;
  uint32_t flags; /* AICF_CALL_* */
  /* The op's in and in-out operands, then its out operands, each in the op's order. An absent
   * optional operand is null. So is one past the count, which a newer plugin may know of. */
  uint32_t num_inputs;
  uint32_t num_outputs;
  const AicfTensorDesc* const* inputs;
  const AicfTensorDesc* const* outputs;
  /* The op's attribute struct with every default filled in, or null if the op has none. */
  const void* attr;
  uint64_t aliased_inputs; /* bit i: input i is the very same view as an output */
  const AicfDeviceInfo* device;
  void* state; /* what `prepare` made, or null */
  /* Device memory for this launch alone, aligned to 256 bytes, at least as large as
   * `query_workspace` asked. Its contents are arbitrary, and do not outlast the launch's work. */
  void* workspace;
  uint64_t workspace_size;
  AicfStream stream;
  /* Where a function that fails or declines says why, in plain words, cut to fit with its zero
   * byte. Never null; it holds at least 256 bytes. */
  char* message;
  uint64_t message_size;
  /* Since 1.1. */
  const struct AicfOpDesc* op; /* with every field that this header has */
  /* Bit i: no work that is queued on the stream writes input i, so a kernel may load it before the
   * previous one has finished. Only `launch` sees any, and only those that the caller has marked.
   */
  uint64_t constant_inputs;
  uint32_t tactic; /* below the variant's `num_tactics` */
} AicfCall;
#define AICF_CALL_SIZE AICF_SIZE_THROUGH(AicfCall, tactic)

/* ---- Variants ------------------------------------------------------------------------------- */

/* What `supported` returns. A band runs from its constant up to the next. Within a band, the
 * higher value is the one expected to be faster. Measured times outrank all of them. */
typedef int32_t AicfPriority;
enum {
  AICF_UNSUPPORTED = 0,
  AICF_PRIORITY_FALLBACK = 10000,   /* right on anything, with no care for speed */
  AICF_PRIORITY_GENERIC = 20000,    /* reasonably fast on a wide range of devices and shapes */
  AICF_PRIORITY_TUNED = 30000,      /* near the device's limit; vendor libraries stand here */
  AICF_PRIORITY_SPECIALISED = 40000 /* made for problems like this one, and the best at them */
};

/* The least precise arithmetic that a variant uses before it rounds to the output's dtype. */
typedef int32_t AicfPrecision;
enum {
  AICF_PRECISION_FULL = 0, /* f32, or f64 for f64 operands */
  AICF_PRECISION_TF32 = 1, /* as FULL, but rounds f32 factors to tf32 where the call allows it */
  /* These are below what the ops promise, so such a variant serves only when forced or pinned. */
  AICF_PRECISION_F16 = 2,
  AICF_PRECISION_BF16 = 3
};

enum {
  /* The same problem and inputs give the same bits on the same device model, every time. */
  AICF_VARIANT_DETERMINISTIC = 1,
  /* Deterministic, and a row's bits do not change with the op's batch sizes or with the row's
   * place in the batch. Whether the variant accepts a problem does not depend on them either. */
  AICF_VARIANT_BATCH_INVARIANT = 2,
  /* Right when `aliased_inputs` is not zero. Without this flag it is never given such a call. */
  AICF_VARIANT_IN_PLACE = 4,
  /* Since 1.1. Its states are small and in host memory, and `release` makes no CUDA call. The host
   * caches many more such states, and may release one while work that was launched with it is still
   * queued. */
  AICF_VARIANT_HOST_STATE = 8,
  /* Since 1.1. The instance keeps no CUDA object for it, such as a module or a cuBLAS handle. If
   * all its GPU variants say so, `shutdown` makes no CUDA call and may come while work is queued,
   * and the instance goes on serving after a device is reset. */
  AICF_VARIANT_HOST_INSTANCE = 16
};

/* One way to compute one op. Its id is PLUGIN/NAME. */
typedef struct AicfKernelVariant {
  uint32_t struct_size;
  uint32_t flags;      /* AICF_VARIANT_* */
  const char* name;    /* 1 to 64 of a-z, A-Z, 0-9, '_', '-' and '.'; unique in the plugin */
  const char* op;      /* the name of a built-in op, or of one that any loaded plugin defines */
  uint32_t op_version; /* must equal the op's version; 0 stands for 1 */
  AicfDeviceKind device_kind;
  AicfPrecision precision;
  uint32_t num_samples;
  /* Optional problems that it accepts, for the checker to start from. Each is a line of operands
   * in the command line's input syntax, and of attributes: "bf16:8x64 bf16:32x64.T alpha=2". */
  const char* const* samples;
  /* What it understands beyond the op's required operands and default attributes, as words between
   * spaces. The host leaves it out, unasked, of any call that uses something else. Null is none.
   *   bias                  an optional operand, or any value of an attribute that is no enum
   *   activation=relu|gelu  these values of an enum attribute
   *   format=3              tensors in this format */
  const char* understands;
  /* Optional. Whatever outside the library file decides its results or speed, such as a source
   * hash or a vendor library's version. When it changes, stored timings and verdicts go stale. */
  const char* fingerprint;
  void* user_data; /* the first argument of each function below */

  /* Required. Returns a priority, or AICF_UNSUPPORTED with the reason in call->message. It is a
   * pure and quick function of the problem: it reads no tensor data and makes no CUDA call, since
   * the device may be one that is not there. */
  AicfPriority(AICF_CALL* supported)(void* user_data, const AicfCall* call);

  /* Optional, with `release`. Makes the state for one supported problem, such as a compiled kernel,
   * with the device current. It may be slow and may allocate, but it enqueues nothing and waits for
   * nothing, since a stream may be capturing. AICF_NOT_IMPLEMENTED declines the problem for a
   * reason that `supported` could not know. AICF_INVALID_ARGUMENT says that the kernel is broken,
   * so a check that meets it bars this build. After any failure, `release` is not called. */
  AicfStatus(AICF_CALL* prepare)(void* user_data, const AicfCall* call, void** state);

  /* Frees what `prepare` made, with the device current, after all work that used it has finished
   * and every graph that captured it is gone. Since cudaFree stalls every thread, on a GPU that may
   * be much later, and after a device reset never. AICF_VARIANT_HOST_STATE lifts these rules. */
  void(AICF_CALL* release)(void* user_data, void* state);

  /* Optional. The bytes of workspace that `launch` needs for a prepared problem. */
  uint64_t(AICF_CALL* query_workspace)(void* user_data, const AicfCall* call);

  /* Required. Runs any problem that was supported and prepared. It writes every element of the
   * outputs, and nothing else but in-out operands and the workspace. It remembers nothing about the
   * data, and may run on several threads at once with one state.
   *   On a GPU the device is current, and it only enqueues on call->stream: it does not allocate or
   *   free device memory, synchronise or use another stream, and it works inside graph capture.
   *   On the CPU the work is done when it returns. Large buffers come from the workspace. */
  AicfStatus(AICF_CALL* launch)(void* user_data, const AicfCall* call);

  /* Since 1.1. How many launch configurations it offers at most, up to 16; 0 stands for 1. Tactic 0
   * is its own choice. Each other is checked and raced as a variant PLUGIN/NAME#TACTIC, and serves
   * only where it has won, or is pinned or forced. `supported` declines those that a problem lacks.
   */
  uint32_t num_tactics;
} AicfKernelVariant;
#define AICF_KERNEL_VARIANT_SIZE AICF_SIZE_THROUGH(AicfKernelVariant, num_tactics)

/* ---- Ops ------------------------------------------------------------------------------------ */

typedef int32_t AicfRole;
enum { AICF_ROLE_IN = 0, AICF_ROLE_OUT = 1, AICF_ROLE_IN_OUT = 2 };

enum {
  AICF_OPERAND_OPTIONAL = 1,  /* an input that may be absent */
  AICF_OPERAND_HOST = 2,      /* an input in host memory on any device, read during `launch` */
  AICF_OPERAND_MAY_ALIAS = 4, /* an input that may be the very same view as an output */
  AICF_OPERAND_NO_NOISE = 8,  /* an input, such as indices, whose test data the op's `fill` makes */
  /* Since 1.1, with AICF_OPERAND_NO_NOISE. Integers that decide which data the op touches. No value
   * of them causes an access outside a tensor: `launch` fails, clamps it or skips it. */
  AICF_OPERAND_INDEX = 16
};

typedef struct AicfOperandDesc {
  uint32_t struct_size;
  AicfRole role;
  const char* name; /* a C identifier, distinct among the op's operands and attributes */
  uint32_t flags;   /* AICF_OPERAND_* */
} AicfOperandDesc;
#define AICF_OPERAND_DESC_SIZE AICF_SIZE_THROUGH(AicfOperandDesc, flags)

/* The value of an integer attribute that was not given, where an op makes that its default. */
#define AICF_ABSENT INT64_MIN

/* A short array in an attribute struct. This struct never grows. */
typedef struct AicfIntList {
  int64_t count;
  int64_t values[8];
} AicfIntList;

typedef int32_t AicfAttrType;
enum {
  AICF_ATTR_INT = 0,     /* int64_t */
  AICF_ATTR_FLOAT = 1,   /* double */
  AICF_ATTR_BOOL = 2,    /* int32_t, 0 or 1 */
  AICF_ATTR_ENUM = 3,    /* int32_t, an index into enum_names */
  AICF_ATTR_DTYPE = 4,   /* AicfDtype */
  AICF_ATTR_INT_LIST = 5 /* AicfIntList */
};

enum {
  /* Read at each launch, so that a new value needs no new plan. `infer` sees only the value in the
   * first such call, so `launch` must be safe with any. */
  AICF_ATTR_RUNTIME = 1
};

/* One field of an op's attribute struct. Its default is in the op's `default_attr`. */
typedef struct AicfAttrDesc {
  uint32_t struct_size;
  AicfAttrType type;
  const char* name;
  const char* const* enum_names; /* for AICF_ATTR_ENUM; names are only ever appended */
  uint32_t num_enum_names;
  uint32_t offset;
  uint32_t flags; /* AICF_ATTR_RUNTIME */
} AicfAttrDesc;
#define AICF_ATTR_DESC_SIZE AICF_SIZE_THROUGH(AicfAttrDesc, flags)

enum { AICF_SIZE_BATCH = 1 /* varies with the batch, as a GEMM's m does */ };

/* A named size of an op, by which pins match and tuned problems are near one another. */
typedef struct AicfSizeDesc {
  uint32_t struct_size;
  uint32_t flags; /* AICF_SIZE_BATCH */
  const char* name;
} AicfSizeDesc;
#define AICF_SIZE_DESC_SIZE AICF_SIZE_THROUGH(AicfSizeDesc, name)

/* Where `infer` puts its answers. The host owns it. */
typedef struct AicfInference {
  uint32_t struct_size;
  void* self;
  /* To be called once for each output. The host copies the shape. */
  void(AICF_CALL* set_output)(void* self, uint32_t output, AicfDtype dtype, int32_t ndim,
                              const int64_t* shape);
  int64_t* sizes; /* to be filled: one value for each of the op's named sizes */
  double flops;   /* optional: the arithmetic that the call needs. It starts at 0. */
  /* Optional: the bytes that the call must move. Left at 0, it is each input read once and each
   * output written once. */
  double bytes;
} AicfInference;
#define AICF_INFERENCE_SIZE AICF_SIZE_THROUGH(AicfInference, bytes)

/* Asks `reference` for some elements of one result, so that a large problem can be sampled. */
typedef struct AicfReferenceQuery {
  uint32_t struct_size;
  uint32_t operand; /* an index into the op's `operands`: an out or in-out one */
  uint64_t count;
  const int64_t* indices; /* `count` row-major positions in that operand's shape, ascending */
  double* values;         /* to be filled: the exact results, not yet rounded to the dtype */
  /* Optional: how far from each value a correct kernel of this `precision` may be, before it rounds
   * to the dtype. Each starts negative, which asks for the host's default for a few operations. */
  double* error_bounds;
  AicfPrecision precision;
} AicfReferenceQuery;
#define AICF_REFERENCE_QUERY_SIZE AICF_SIZE_THROUGH(AicfReferenceQuery, precision)

/* Since 1.1. A layout in which one input of an op may be pre-packed. A tensor in it keeps its dtype
 * and shape, and its strides mean nothing. */
typedef struct AicfFormatDesc {
  uint32_t struct_size;
  uint32_t id; /* a tensor's `format`; not 0 */
  const char* name;
  uint32_t input;
  void* user_data;
  /* The bytes from `data` on, given the dtype and shape; 0 if such a tensor cannot be packed. */
  uint64_t(AICF_CALL* size)(void* user_data, const AicfTensorDesc* tensor);
  /* Between a strided tensor that can be packed and those bytes, all in host memory. */
  void(AICF_CALL* pack)(void* user_data, const AicfTensorDesc* strided, void* packed);
  void(AICF_CALL* unpack)(void* user_data, const AicfTensorDesc* strided, const void* packed);
} AicfFormatDesc;
#define AICF_FORMAT_DESC_SIZE AICF_SIZE_THROUGH(AicfFormatDesc, unpack)

/* An op, built in or added by a plugin. It may gain optional inputs, attributes and enum values at
 * the ends of their lists and keep its version. Any other change takes a new version. Two plugins
 * may define the same op if their operands, attributes, defaults and sizes agree. */
typedef struct AicfOpDesc {
  uint32_t struct_size;
  uint32_t version; /* from 1; 0 stands for 1 */
  const char* name; /* "vendor.op". Names without a dot are reserved for built-in ops. */
  const char* description;
  uint32_t num_operands; /* at most 64 */
  uint32_t num_attrs;
  uint32_t num_sizes;
  uint32_t num_samples;
  const AicfOperandDesc* const* operands;
  const AicfAttrDesc* const* attrs;
  const AicfSizeDesc* const* sizes;
  const char* const* samples; /* valid problems, written as a variant's samples are */
  /* The attribute struct with every field at its default, or null if there are no attributes. Like
   * every struct here, it begins with a uint32_t struct_size. */
  const void* default_attr;
  void* user_data;

  /* Required. Validates the inputs and attributes, and describes the outputs. It is pure, reads no
   * data, and ignores call->outputs and call->device. Required inputs are present. An unknown
   * length matches any other, and what follows from one is unknown too. Returns
   * AICF_INVALID_ARGUMENT with a message that gives the dtypes or shapes at fault. */
  AicfStatus(AICF_CALL* infer)(void* user_data, const AicfCall* call, AicfInference* result);

  /* Optional; without it the op's variants cannot be checked or tuned. Computes in float64. The
   * inputs are in host memory with their own dtypes and strides, in-out operands as they were
   * before the launch, and those in one of `formats` unpacked. The outputs have no data. It writes
   * to the query's arrays alone. */
  AicfStatus(AICF_CALL* reference)(void* user_data, const AicfCall* call,
                                   const AicfReferenceQuery* query);

  /* Required if an operand is AICF_OPERAND_NO_NOISE. Writes valid test data, a function of the seed
   * and the call, to that input, which is in host memory. It is called in the order of the inputs.
   * Since 1.1 it may read all of them but those that are still to be filled, whose data is null. */
  AicfStatus(AICF_CALL* fill)(void* user_data, const AicfCall* call, uint32_t input, uint64_t seed);

  /* The rest is since 1.1, and optional. The SDK reference has the two texts' grammar. */

  /* "x: T[m, k], w: T[n, k] -> out: T[m, n]". It has the op's operands and attributes, and accepts
   * all that `infer` does. From it come symbolic shapes, and the lengths that the checker varies.
   */
  const char* signature;
  /* "g = silu(gate); out = mul(g, up)": the ops, built in or its plugin's, that a fused op stands
   * for. They serve where no variant does, and are its baseline and reference, so `reference` is
   * null. */
  const char* decomposition;

  /* Sets the flops and bytes anew after `infer`, counting only what is touched. An input has data,
   * in host memory, if it is AICF_OPERAND_INDEX and the problem states its values. */
  AicfStatus(AICF_CALL* cost)(void* user_data, const AicfCall* call, AicfInference* result);

  /* Given inputs as `reference` is, writes NaN to the elements that the indices leave out, on which
   * no result may depend. */
  AicfStatus(AICF_CALL* poison_unread)(void* user_data, const AicfCall* call);

  const AicfFormatDesc* const* formats;
  uint32_t num_formats;
} AicfOpDesc;
#define AICF_OP_DESC_SIZE AICF_SIZE_THROUGH(AicfOpDesc, num_formats)

/* ---- Plugins -------------------------------------------------------------------------------- */

typedef int32_t AicfLogLevel;
enum { AICF_LOG_ERROR = 0, AICF_LOG_WARNING = 1, AICF_LOG_INFO = 2, AICF_LOG_DEBUG = 3 };

/* What the host gives one instance. It and its strings are valid until `shutdown` returns. */
typedef struct AicfHost {
  uint32_t struct_size;
  uint16_t abi_major;
  uint16_t abi_minor;
  const char*
      options_json; /* the manifest's options for this plugin: a JSON object, "{}" if none */
  /* Absolute folders, each "" if there is none. Relative paths in options start at manifest_dir.
   * cache_dir is this plugin's own and is shared between processes. It may not exist yet. */
  const char* manifest_dir;
  const char* plugin_dir;
  const char* cache_dir;
  void* self; /* the first argument of each function below */
  void(AICF_CALL* log)(void* self, AicfLogLevel level, const char* text);
  /* During `init` only. Names a file or folder that the instance was built from. When that changes,
   * a reload makes a new instance. */
  void(AICF_CALL* watch_file)(void* self, const char* path);
  /* A table of further services, or null if the host has none of that name. */
  const void*(AICF_CALL* get_extension)(void* self, const char* name);
} AicfHost;
#define AICF_HOST_SIZE AICF_SIZE_THROUGH(AicfHost, get_extension)

/* Since 1.1. What the host's `get_extension` returns for this name. An op that a plugin defines may
 * come and go, so a variant finds it in call->op. */
#define AICF_EXTENSION_OPS "aicf.ops"
typedef struct AicfBuiltinOps {
  uint32_t struct_size;
  uint32_t num_ops;
  const AicfOpDesc* const* ops;
} AicfBuiltinOps;
#define AICF_BUILTIN_OPS_SIZE AICF_SIZE_THROUGH(AicfBuiltinOps, ops)

/* What `init` made. The plugin owns it. */
typedef struct AicfInstance {
  uint32_t struct_size;
  uint32_t num_variants;
  const AicfKernelVariant* const* variants;
  const AicfOpDesc* const* ops;
  void* user_data;
  uint32_t num_ops;
} AicfInstance;
#define AICF_INSTANCE_SIZE AICF_SIZE_THROUGH(AicfInstance, num_ops)

/* A plugin's descriptor, valid while the library is loaded. Its first three fields stay where they
 * are in every major version, and a host reads no further when the major version is not its own. */
typedef struct AicfPlugin {
  uint32_t struct_size;
  uint16_t abi_major;
  uint16_t abi_minor;
  const char* name;        /* 1 to 64 of a-z, A-Z, 0-9, '_' and '-' */
  const char* description; /* optional, one line */

  /* Required. Makes an instance. Several may live at once, each with its own host and options. It
   * succeeds where there is no GPU or driver, since a host explains choices for absent devices. On
   * failure it leaves nothing behind and writes the reason, cut to fit, to `message`. */
  AicfStatus(AICF_CALL* init)(const AicfHost* host, const AicfInstance** instance, char* message,
                              uint64_t message_size);

  /* Optional. Ends an instance, after all its states were released. When the last has ended, the
   * library can be unloaded: it has no thread running and no thread-local destructor pending. A
   * process may exit without calling it. */
  void(AICF_CALL* shutdown)(const AicfInstance* instance);

  /* Optional. A table of further functions, or null if the plugin has none of that name. */
  const void*(AICF_CALL* get_extension)(const AicfInstance* instance, const char* name);
} AicfPlugin;
#define AICF_PLUGIN_SIZE AICF_SIZE_THROUGH(AicfPlugin, get_extension)

/* Since 1.1. What a plugin's `get_extension` returns for this name, if it has linked a CUDA
 * runtime. Where the driver is for an earlier major version, the host makes its GPU variants
 * unavailable. */
#define AICF_EXTENSION_CUDA_RUNTIME "aicf.cuda_runtime"
typedef struct AicfCudaRuntime {
  uint32_t struct_size;
  int32_t major_version;
} AicfCudaRuntime;
#define AICF_CUDA_RUNTIME_SIZE AICF_SIZE_THROUGH(AicfCudaRuntime, major_version)

/* The one symbol that a plugin exports. It returns the descriptor, and does nothing else. */
AICF_EXPORT const AicfPlugin* AICF_CALL aicf_plugin_entry(void);

/* aicf runs on 64-bit platforms, which all lay these structs out alike. */
AICF_STATIC_ASSERT(sizeof(void*) == 8);
AICF_STATIC_ASSERT(AICF_DEVICE_INFO_SIZE == 72);
AICF_STATIC_ASSERT(AICF_TENSOR_DESC_SIZE == 56);
AICF_STATIC_ASSERT(AICF_CALL_SIZE == 124);
AICF_STATIC_ASSERT(AICF_KERNEL_VARIANT_SIZE == 116);
AICF_STATIC_ASSERT(AICF_OPERAND_DESC_SIZE == 20);
AICF_STATIC_ASSERT(AICF_ATTR_DESC_SIZE == 36);
AICF_STATIC_ASSERT(AICF_SIZE_DESC_SIZE == 16);
AICF_STATIC_ASSERT(AICF_INFERENCE_SIZE == 48);
AICF_STATIC_ASSERT(AICF_REFERENCE_QUERY_SIZE == 44);
AICF_STATIC_ASSERT(AICF_FORMAT_DESC_SIZE == 56);
AICF_STATIC_ASSERT(AICF_OP_DESC_SIZE == 156);
AICF_STATIC_ASSERT(AICF_BUILTIN_OPS_SIZE == 16);
AICF_STATIC_ASSERT(AICF_HOST_SIZE == 72);
AICF_STATIC_ASSERT(AICF_INSTANCE_SIZE == 36);
AICF_STATIC_ASSERT(AICF_PLUGIN_SIZE == 48);
AICF_STATIC_ASSERT(AICF_CUDA_RUNTIME_SIZE == 8);

#ifdef __cplusplus
}

namespace aicf {
using KernelVariant = AicfKernelVariant;
using Status = AicfStatus;
using Stream = AicfStream;
using TensorDesc = AicfTensorDesc;
}  // namespace aicf
#endif

#endif
