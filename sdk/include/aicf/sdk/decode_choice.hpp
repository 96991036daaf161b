// The ops of a decode step that choose experts and tokens, in the manner of decode_step.hpp.
#pragma once

#include <aicf/sdk/decode_step.hpp>

namespace aicf::sdk::decode {

/// The `top` largest logits of each row in descending order, and their shares of its softmax.
struct Route {
  static constexpr const char* kOp = "aicf.route";
  static constexpr const char* kFeatures = "top normalize";
  enum Input : uint8_t { kLogits };
  struct Attr {
    uint32_t struct_size = sizeof(Attr);
    int64_t top = 1;
    int32_t normalize = 0;
  };

  Matrix logits, indices, weights;
  bool normalize;  // the softmax is over the chosen ones alone

  static Route of(const Call& call) {
    return {matrix_of(call, kLogits), Matrix::of(call.output(0)), Matrix::of(call.output(1)),
            call.attr<Attr>().normalize != 0};
  }
};

struct NextToken {
  static constexpr const char* kOp = "aicf.next_token";
  static constexpr const char* kFeatures = "seen noise penalty temperature top_k top_p";
  enum Input : uint8_t { kLogits, kSeen, kNoise };
  struct Attr {
    uint32_t struct_size = sizeof(Attr);
    double penalty = 1;
    double temperature = 1;
    int64_t top_k = 0;
    double top_p = 1;

    /// These are read at each launch, which therefore calls this too.
    void check() const {
      if (!(penalty > 0)) base::reject("penalty must be above 0");
      if (!(temperature > 0)) base::reject("temperature must be above 0");
      if (top_k < 0) base::reject("top_k is ", top_k, ", but must be 0 or more");
      if (!(top_p >= 0 && top_p <= 1)) base::reject("top_p must be from 0 to 1");
    }
  };

  Matrix logits, seen, noise;
  Matrix token;  // one row
  Attr attr;     // without noise only the penalty is kept, and a top_k of all tokens is 0

  static NextToken of(const Call& call) {
    Attr attr = call.attr<Attr>();
    attr.check();
    if (call.optional_input(kNoise) == nullptr) attr = {.penalty = attr.penalty};
    if (attr.top_k >= call.input(kLogits).shape[1]) attr.top_k = 0;
    return {matrix_of(call, kLogits), matrix_of(call, kSeen), matrix_of(call, kNoise),
            Matrix::of(call.output()), attr};
  }
};

/// The bookkeeping between two steps, and the next one's embedding.
struct Advance {
  static constexpr const char* kOp = "aicf.advance";
  static constexpr const char* kFeatures = "ends finished seen pad scale";
  enum Input : uint8_t { kToken, kTable, kTokens, kPositions, kLengths, kEnds, kFinished, kSeen };
  struct Attr {
    uint32_t struct_size = sizeof(Attr);
    int64_t pad = 0;
    double scale = 1;
  };

  Matrix token, table, tokens, positions, lengths, ends, finished, seen, x;
  int64_t pad;
  float scale;

  static Advance of(const Call& call) {
    const auto attr = call.attr<Attr>();
    return {matrix_of(call, kToken),       matrix_of(call, kTable),
            matrix_of(call, kTokens),      matrix_of(call, kPositions),
            matrix_of(call, kLengths),     matrix_of(call, kEnds),
            matrix_of(call, kFinished),    matrix_of(call, kSeen),
            Matrix::of(call.output()),     attr.pad,
            static_cast<float>(attr.scale)};
  }
};

}  // namespace aicf::sdk::decode
