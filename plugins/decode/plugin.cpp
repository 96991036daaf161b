#include "plugin.hpp"

namespace aicf::decode {
namespace {

void define(sdk::Plugin& plugin) {
  add_norm(plugin);
  add_store_qkv(plugin);
  add_fused_ops(plugin);
  add_route(plugin);
  add_next_token(plugin);
  add_advance(plugin);
#ifdef AICF_DECODE_GPU
  add_layer_kernels(plugin);
  add_next_token_kernels(plugin);
#endif
}

}  // namespace
}  // namespace aicf::decode

AICF_DEFINE_PLUGIN("decode", "The steps of decoding a token", aicf::decode::define)
