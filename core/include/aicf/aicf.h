/* The caller's API of libaicf. <aicf/aicf.hpp> wraps it for C++.
 *
 * A function that returns AicfStatus leaves the reason for a failure in aicf_last_error(). Any
 * function may be called from several threads at once, unless it says not. Structs begin with
 * struct_size and grow by the rules of <aicf/abi.h>: zero is the default of every field.
 */
#ifndef AICF_AICF_H
#define AICF_AICF_H

#include <aicf/abi.h>

#if defined(_WIN32) && !defined(AICF_BUILDING_LIBRARY)
#define AICF_API __declspec(dllimport)
#else
#define AICF_API AICF_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "1.2.3". */
AICF_API const char* AICF_CALL aicf_version(void);

/* Why the last function that failed on this thread did. Valid until another one fails on it. */
AICF_API const char* AICF_CALL aicf_last_error(void);

/* ---- Contexts ------------------------------------------------------------------------------- */

/* Loaded plugins, their plans and workspace, and the tuning cache. One serves a whole program. */
typedef struct AicfContext AicfContext;

/* Serves the workspace of one-shot calls from the caller's own pool. It is copied, and `self` must
 * outlive the context and every graph that captured one of its calls. */
typedef struct AicfAllocator {
  uint32_t struct_size;
  void* self;
  /* Returns memory aligned to 256 bytes, for work on `stream` (which may be capturing), or null. */
  void*(AICF_CALL* allocate)(void* self, AicfDevice device, uint64_t size, AicfStream stream);
  /* Called on any thread, once all work that used the memory has finished, so it need not wait for
   * the device. It is not called for memory from before a device reset. */
  void(AICF_CALL* deallocate)(void* self, AicfDevice device, void* memory, uint64_t size);
} AicfAllocator;
#define AICF_ALLOCATOR_SIZE AICF_SIZE_THROUGH(AicfAllocator, deallocate)

/* The stricter of this level and the manifest's applies. */
typedef int32_t AicfDeterminism;
enum {
  AICF_DETERMINISM_OFF = 0,
  AICF_DETERMINISM_BITWISE = 1,        /* the same call gives the same bits in every run */
  AICF_DETERMINISM_BATCH_INVARIANT = 2 /* and a row's bits are the same at any batch size */
};

enum {
  AICF_CONTEXT_IGNORE_ENVIRONMENT = 1, /* read no AICF_* variable */
  AICF_CONTEXT_LIVE =
      2, /* run plugins from private copies, so that their files may be overwritten */
  AICF_CONTEXT_WATCH = 4 /* be live, and reload on a thread of its own when the files change */
};

typedef struct AicfContextOptions {
  uint32_t struct_size;
  uint32_t flags;                   /* AICF_CONTEXT_* */
  const char* manifest;             /* null: AICF_MANIFEST, or else the installed default */
  const char* cache_dir;            /* null: AICF_CACHE_DIR, or else the user's cache folder */
  const char* const* plugin_files;  /* libraries to load besides the manifest's; each must load */
  const AicfPlugin* const* plugins; /* descriptors that the program has linked in */
  uint32_t num_plugin_files;
  uint32_t num_plugins;
  uint64_t workspace_limit; /* bytes, over all devices, streams, threads and graphs; 0: none */
  const AicfAllocator* allocator; /* null: the device's own allocator */
  AicfDeterminism determinism;
  /* Receives messages of every level, unless AICF_LOG names one. Null: warnings and errors go to
   * standard error. It is called on any thread, on several at once, and never after
   * aicf_context_destroy has returned. It may list variants, but not run, reload or destroy. */
  void(AICF_CALL* log)(void* log_self, AicfLogLevel level, const char* text);
  void* log_self;
} AicfContextOptions;
#define AICF_CONTEXT_OPTIONS_SIZE AICF_SIZE_THROUGH(AicfContextOptions, log_self)

/* Loads the plugins. `options` may be null. A plugin that fails is skipped with a warning. */
AICF_API AicfStatus AICF_CALL aicf_context_create(const AicfContextOptions* options,
                                                  AicfContext** context);

/* No other thread may be using the context. Its queued work, its plans and the graphs that captured
 * its calls stay valid. It waits for the work that uses its workspace. If a plugin of yours may
 * hold CUDA objects, it also does what aicf_free_unused does. A process may exit without calling
 * this. Null is ignored. */
AICF_API void AICF_CALL aicf_context_destroy(AicfContext* context);

/* Reads the manifest, plugins and tuning caches again, and publishes them all at once. Calls on
 * other threads go on meanwhile, and each that starts after it has returned gets the new state.
 * Unchanged plugins keep their instances. Explicit plans and graphs keep the builds that they have.
 *   AICF_INVALID_ARGUMENT  the manifest is bad or a required plugin is missing; nothing has changed
 *   AICF_ERROR             a plugin failed, and its old build serves on; the rest has taken effect
 * A file that fails just as it did when the context was made is no error. */
AICF_API AicfStatus AICF_CALL aicf_reload(AicfContext* context);

/* Grows with each reload, the watcher's too. What was learnt of the context's ops and variants
 * after reading it holds until it changes. It takes no lock. 0 for a null context. */
AICF_API uint64_t AICF_CALL aicf_revision(AicfContext* context);

/* The level that is in force, and the absolute folder of the caches, which is valid as long as the
 * context. Off and "" for a null context. */
AICF_API AicfDeterminism AICF_CALL aicf_determinism(AicfContext* context);
AICF_API const char* AICF_CALL aicf_cache_dir(AicfContext* context);

/* Frees what aicf never frees in the background, since that stalls every thread's launches as
 * cudaFree does: the code of replaced GPU plugins, and dropped plans that may hold device memory,
 * of all contexts. If there are any, it waits for the GPUs. It also frees the context's idle
 * workspace. `context` may be null. */
AICF_API AicfStatus AICF_CALL aicf_free_unused(AicfContext* context);

/* ---- Calls ---------------------------------------------------------------------------------- */

/* One use of an op, on the device that its tensors are on. Nothing in it is kept after the call. */
typedef struct AicfRequest {
  uint32_t struct_size;
  const char* op;
  /* The op's in and in-out operands, then its out operands, each in the op's order. An optional
   * input is absent if it is null or past the count. */
  const AicfTensorDesc* const* inputs;
  const AicfTensorDesc* const* outputs;
  uint32_t num_inputs;
  uint32_t num_outputs;
  /* The op's attribute struct (see <aicf/builtin_ops.h>), or null for the defaults. Fields past its
   * struct_size take their defaults, and bytes past the fields that the op has must be zero. */
  const void* attr;
  AicfStream stream;
  const char* variant; /* null, or the id of the one variant that may serve */
  /* Bit i: no work that is queued on the stream writes input i, as with a weight, so a kernel may
   * load it before the previous one has finished. */
  uint64_t constant_inputs;
} AicfRequest;
#define AICF_REQUEST_SIZE AICF_SIZE_THROUGH(AicfRequest, constant_inputs)

/* Runs the best variant. On a GPU it only enqueues on the stream, which may be capturing. */
AICF_API AicfStatus AICF_CALL aicf_run(AicfContext* context, const AicfRequest* request);

/* Sets *memory to `size` bytes on the call's device, aligned to 256, for the launch that is about
 * to be enqueued, or leaves it null to let the context find them. While the stream is capturing,
 * `capture_id` is not null, and the memory must be the graph's for as long as that lives. Any other
 * status than AICF_OK ends the call with it. */
typedef AicfStatus(AICF_CALL* AicfWorkspaceLender)(void* self, uint64_t size,
                                                   const uint64_t* capture_id, void** memory);

/* As aicf_run. If the variant needs workspace, it first calls `lend` once, on this thread. That
 * suits a pool that orders reuse on the stream, which may take the memory back when this returns.
 */
AICF_API AicfStatus AICF_CALL aicf_run_borrowing(AicfContext* context, const AicfRequest* request,
                                                 AicfWorkspaceLender lend, void* self);

/* Validates the inputs and attributes, and calls `set_output` once for each output. It reads no
 * data, strides, devices or outputs, and a length may be AICF_UNKNOWN_LENGTH. */
AICF_API AicfStatus AICF_CALL aicf_infer(AicfContext* context, const AicfRequest* request,
                                         void(AICF_CALL* set_output)(void* self, uint32_t output,
                                                                     AicfDtype dtype, int32_t ndim,
                                                                     const int64_t* shape),
                                         void* self);

/* ---- Pre-packed inputs ---------------------------------------------------------------------- */

/* The bytes that the named input of an op takes, given the dtype, shape and format of `packed`. */
AICF_API AicfStatus AICF_CALL aicf_packed_size(AicfContext* context, const char* op,
                                               const char* input, const AicfTensorDesc* packed,
                                               uint64_t* size);

/* Packs or unpacks that input. The two have one dtype and shape, and lie in host memory. One is
 * strided, and the other is in one of the op's formats. The packed bytes serve on any device. */
AICF_API AicfStatus AICF_CALL aicf_pack(AicfContext* context, const char* op, const char* input,
                                        const AicfTensorDesc* from, const AicfTensorDesc* to);

/* ---- Explicit plans ------------------------------------------------------------------------- */

/* The chosen variant, prepared for one problem. It keeps its plugin loaded. */
typedef struct AicfPlan AicfPlan;

/* Of the tensors' addresses, only their alignment and which are equal count. Null stands for one
 * that is aligned to 256 bytes and equals no other. */
AICF_API AicfStatus AICF_CALL aicf_plan_create(AicfContext* context, const AicfRequest* request,
                                               AicfPlan** plan);

/* The variant's id, valid as long as the plan; "" if the outputs are empty and nothing runs. */
AICF_API const char* AICF_CALL aicf_plan_variant(const AicfPlan* plan);

AICF_API uint64_t AICF_CALL aicf_plan_workspace_size(const AicfPlan* plan);

/* Runs a request for the plan's problem, and refuses any other. The addresses may be better aligned
 * than the plan's, and a run-time attribute that was not at its default may take any value.
 * The workspace is aligned to 256 bytes. request->variant is not read. */
AICF_API AicfStatus AICF_CALL aicf_plan_launch(const AicfPlan* plan, const AicfRequest* request,
                                               void* workspace, uint64_t workspace_size);

/* Work that is queued or captured may go on using the plan. Null is ignored. */
AICF_API void AICF_CALL aicf_plan_release(AicfPlan* plan);

/* ---- Looking inside ------------------------------------------------------------------------- */

/* The descriptor and all that it points to are valid until the visitor returns. Its functions are
 * the library's to call. It has every field that the library's version of <aicf/abi.h> has. */
typedef void(AICF_CALL* AicfOpVisitor)(void* self, const AicfOpDesc* op);

/* Visits the op of that name, or for null every op that can be used, in the order of their names.
 */
AICF_API AicfStatus AICF_CALL aicf_describe(AicfContext* context, const char* op,
                                            AicfOpVisitor visit, void* self);

/* It and its strings are valid until the function that received it returns. */
typedef struct AicfVariantInfo {
  uint32_t struct_size;
  AicfDeviceKind device_kind;
  const char* id;
  const char* op;
  uint32_t flags;   /* AICF_VARIANT_* */
  uint32_t enabled; /* 0 if the manifest disables it */
  /* From aicf_explain alone: whether it serves, and in plain words by which rule, or why not. */
  const char* reason;
  uint32_t chosen;
  /* The launches under this id since the context was made, by all builds, and how many of them
   * failed. Capturing one counts, and replaying it does not. */
  uint64_t calls;
  uint64_t failures;
} AicfVariantInfo;
#define AICF_VARIANT_INFO_SIZE AICF_SIZE_THROUGH(AicfVariantInfo, failures)

typedef void(AICF_CALL* AicfVariantVisitor)(void* self, const AicfVariantInfo* variant);

/* Visits every loaded variant, in the order of their ids. */
AICF_API AicfStatus AICF_CALL aicf_list(AicfContext* context, AicfVariantVisitor visit, void* self);

/* Visits each candidate for a request, the chosen one first, and launches nothing. Addresses count
 * as in aicf_plan_create. It succeeds even if no variant is chosen. */
AICF_API AicfStatus AICF_CALL aicf_explain(AicfContext* context, const AicfRequest* request,
                                           AicfVariantVisitor visit, void* self);

#ifdef __cplusplus
}
#endif

#endif
