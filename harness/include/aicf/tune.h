/* Tuning as a call. It is in libaicf_harness (the CMake target aicf::harness), so that a program
 * which only dispatches carries no timer. Failures are explained by aicf_last_error(). */
#ifndef AICF_TUNE_H
#define AICF_TUNE_H

#include <aicf/aicf.h>

#if defined(_WIN32) && !defined(aicf_harness_EXPORTS)
#define AICF_HARNESS_API __declspec(dllimport)
#else
#define AICF_HARNESS_API AICF_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { AICF_TUNE_AGAIN = 1 /* also retime variants whose stored times are current */ };

typedef struct AicfTuneOptions {
  uint32_t struct_size;
  uint32_t flags; /* AICF_TUNE_* */
  double seconds; /* of timed rounds for each problem, at most 3600; 0: the default, 0.1 */
} AicfTuneOptions;
#define AICF_TUNE_OPTIONS_SIZE AICF_SIZE_THROUGH(AicfTuneOptions, seconds)

/* Races the variants on the request's problem, and stores the fastest right one in the context's
 * tuning cache, from where the next call takes it. It works in buffers and a stream of its own:
 * addresses count as in aicf_plan_create, and no data is read or written. `options` may be null.
 *
 * It waits for the device, so it refuses a request whose stream is capturing. If the cache's file
 * cannot be written, there is a warning and the winner serves this context alone. */
AICF_HARNESS_API AicfStatus AICF_CALL aicf_tune(AicfContext* context, const AicfRequest* request,
                                                const AicfTuneOptions* options);

#ifdef __cplusplus
}
#endif

#endif
