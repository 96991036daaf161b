/* A plugin called NAME with the one variant NAME/relu, which declines everything. */
#include <aicf/abi.h>

int from_dependency(void);

static AicfPriority AICF_CALL supported(void* user_data, const AicfCall* call) {
  (void)user_data;
  (void)call;
  return AICF_UNSUPPORTED;
}

static AicfStatus AICF_CALL launch(void* user_data, const AicfCall* call) {
  (void)user_data;
  (void)call;
#if defined(FIXTURE_alpha) || defined(FIXTURE_beta) || defined(FIXTURE_openmp)
  return AICF_ERROR;
#else
  return from_dependency();
#endif
}

static const AicfKernelVariant kVariant = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                           .name = "relu",
                                           .op = "relu",
                                           .supported = supported,
                                           .launch = launch};
static const AicfKernelVariant* const kVariants[] = {&kVariant};
static const AicfInstance kInstance = {
    .struct_size = AICF_INSTANCE_SIZE, .num_variants = 1, .variants = kVariants};

static void disturb_host(void) {
#if defined(FIXTURE_unruly) || defined(FIXTURE_needs_unruly)
  from_dependency();
#endif
}

static void AICF_CALL end(const AicfInstance* instance) {
  (void)instance;
  disturb_host();
}

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* message,
                                 uint64_t message_size) {
  (void)message;
  (void)message_size;
  host->log(host->self, AICF_LOG_DEBUG, host->plugin_dir);
  disturb_host();
  *instance = &kInstance;
  return AICF_OK;
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static const AicfPlugin plugin = {.struct_size = AICF_PLUGIN_SIZE,
                                    .abi_major = AICF_ABI_MAJOR,
                                    .name = NAME,
                                    .init = init,
                                    .shutdown = end};
  return &plugin;
}
