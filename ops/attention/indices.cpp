#include "ops/attention/indices.hpp"

#include <cmath>

namespace aicf::ops::attention {
namespace {

using sdk::Call;

void put(const TensorDesc& indices, int64_t position, int64_t value) {
  sdk::store(indices, position, static_cast<double>(std::min<int64_t>(value, INT32_MAX)));
}

/// The ends of the range come up often, since that is where kernels go wrong.
int64_t test_length(sdk::Random& random, int64_t least, int64_t most) {
  switch (random.below(8)) {
    case 0: return std::min(least + random.below(2), most);
    case 1:
    case 2: return most;
    case 3: return std::max(most - 1, least);
    default: return random.between(least, most);
  }
}

/// Live pages are shuffled, and distinct while the pool lasts. For testing, the others are wrong.
void fill_page_table(const Call& call, const Indices& indices, sdk::Random& random) {
  const TensorDesc& table = call.input(AICF_ATTENTION_PAGE_TABLE);
  const int64_t* pool = call.input(AICF_ATTENTION_K).shape;
  std::vector<int64_t> pages(static_cast<size_t>(pool[0]));
  std::iota(pages.begin(), pages.end(), 0);
  for (size_t i = pages.size(); i > 1; --i) std::swap(pages[i - 1], pages[random.below(i)]);
  size_t taken = 0;
  for (int64_t index = 0; index < indices.sequences(); ++index) {
    const Sequence sequence = indices.sequence(index);
    for (int64_t page = 0; page < table.shape[1]; ++page) {
      const bool is_live = std::max(page * pool[2], sequence.first_key) <
                           std::min((page + 1) * pool[2], sequence.key_end);
      const int64_t unused = sdk::wants_typical_data(call) ? 0 : random.one_in(2) ? -1 : pool[0];
      put(table, index * table.shape[1] + page, is_live ? pages[taken++ % pages.size()] : unused);
    }
  }
}

void fill_offsets(const Call& call, const Indices& indices, sdk::Random& random) {
  const int64_t total = call.input(AICF_ATTENTION_Q).shape[2];
  std::vector<int64_t> offsets{0};
  for (int64_t index = 0; index < indices.sequences(); ++index) {
    const bool is_last = index + 1 == indices.sequences();
    offsets.push_back(sdk::wants_typical_data(call)  ? total * (index + 1) / indices.sequences()
                      : is_last && !random.one_in(4) ? total
                                                     : random.between(0, total));
  }
  std::ranges::sort(offsets);
  for (int64_t i = 0; i < std::ssize(offsets); ++i)
    put(call.input(AICF_ATTENTION_Q_OFFSETS), i, offsets[i]);
}

/// The sum of min(x, window) over x from 1 to `count`: the keys that so many causal queries see.
double triangle(int64_t count, int64_t window) {
  const auto rising = static_cast<double>(std::clamp<int64_t>(count, 0, window));
  const auto level = static_cast<double>(count > window ? count - window : 0);
  return rising * (rising + 1) / 2 + level * rising;
}

}  // namespace

Indices::Indices(const Call& call)
    : call_(call),
      is_ragged_(call.optional_input(AICF_ATTENTION_Q_OFFSETS) != nullptr),
      is_paged_(call.optional_input(AICF_ATTENTION_PAGE_TABLE) != nullptr),
      sequences_(call.input(is_paged_ ? AICF_ATTENTION_PAGE_TABLE : AICF_ATTENTION_K).shape[0]),
      keys_(call.input(AICF_ATTENTION_K).shape[2] *
            (is_paged_ ? call.input(AICF_ATTENTION_PAGE_TABLE).shape[1] : 1)) {}

int64_t Indices::read(uint32_t input, int64_t index, int64_t least, int64_t most,
                      int64_t typical) const {
  const TensorDesc* tensor = sdk::input_with_data(call_, input);
  if (tensor == nullptr) return typical;
  const auto value = static_cast<int64_t>(sdk::load(*tensor, index));
  if (value >= least && value <= most) return value;
  constexpr std::array kNames{"k_starts", "k_lengths", "page_table", "q_offsets"};
  base::reject("element ", index, " of ", kNames[input - AICF_ATTENTION_K_STARTS], " is ", value,
               ", but must be from ", least, " to ", most);
}

Sequence Indices::sequence(int64_t index) const {
  const int64_t queries = call_.input(AICF_ATTENTION_Q).shape[2];
  Sequence result{0, queries, read(AICF_ATTENTION_K_STARTS, index, 0, keys_, 0),
                  read(AICF_ATTENTION_K_LENGTHS, index, 0, keys_, keys_)};
  result.first_key = std::min(result.first_key, result.key_end);
  if (!is_ragged_) return result;
  const auto even = [&](int64_t part) {
    return static_cast<int64_t>(static_cast<double>(queries) * static_cast<double>(part) /
                                static_cast<double>(sequences_));
  };
  result.first_query = read(AICF_ATTENTION_Q_OFFSETS, index, 0, queries, even(index));
  result.query_end =
      read(AICF_ATTENTION_Q_OFFSETS, index + 1, result.first_query, queries, even(index + 1));
  return result;
}

std::pair<int64_t, int64_t> Indices::place_of(int64_t sequence, int64_t key) const {
  if (!is_paged_) return {sequence, key};
  const int64_t* pool = call_.input(AICF_ATTENTION_K).shape;
  const int64_t entry = (sequence * keys_ + key) / pool[2];
  return {read(AICF_ATTENTION_PAGE_TABLE, entry, 0, pool[0] - 1, 0), key % pool[2]};
}

void fill_indices(const Call& call, uint32_t input, uint64_t seed) {
  // The input that is being filled has no values yet.
  std::vector<const TensorDesc*> inputs(call.raw().inputs,
                                        call.raw().inputs + call.raw().num_inputs);
  TensorDesc empty = call.input(input);
  empty.data = nullptr;
  inputs[input] = &empty;
  AicfCall so_far = call.raw();
  so_far.inputs = inputs.data();
  const Indices indices{Call(so_far)};

  sdk::Random random(seed);
  if (input == AICF_ATTENTION_PAGE_TABLE) return fill_page_table(call, indices, random);
  if (input == AICF_ATTENTION_Q_OFFSETS) return fill_offsets(call, indices, random);
  const bool typical = sdk::wants_typical_data(call);
  for (int64_t index = 0; index < indices.sequences(); ++index) {
    const Sequence known = indices.sequence(index);
    if (input == AICF_ATTENTION_K_STARTS) {
      put(call.input(input), index,
          typical || random.one_in(4) ? 0 : random.between(0, known.key_end * 2 / 3));
    } else {
      put(call.input(input), index,
          typical ? indices.keys() : test_length(random, known.first_key, indices.keys()));
    }
  }
}

void poison_dead_keys(const Call& call) {
  const Indices indices(call);
  const int64_t* shape = call.input(AICF_ATTENTION_K).shape;
  std::vector<bool> is_live(static_cast<size_t>(shape[0] * shape[2]));
  for (int64_t index = 0; index < indices.sequences(); ++index) {
    const Sequence sequence = indices.sequence(index);
    for (int64_t key = sequence.first_key; key < sequence.key_end; ++key) {
      const auto [outer, slot] = indices.place_of(index, key);
      is_live[outer * shape[2] + slot] = true;
    }
  }
  for (const uint32_t input : {AICF_ATTENTION_K, AICF_ATTENTION_V}) {
    const TensorDesc& cache = call.input(input);
    const int64_t* stride = cache.stride;
    // Where places repeat, a dead one is a live one too.
    if ((shape[0] > 1 && stride[0] == 0) || (shape[2] > 1 && stride[2] == 0)) continue;
    for (int64_t place = 0; place < std::ssize(is_live); ++place) {
      for (int64_t head = 0; head < shape[1] && !is_live[place]; ++head) {
        const int64_t row =
            place / shape[2] * stride[0] + head * stride[1] + place % shape[2] * stride[2];
        for (int64_t i = 0; i < cache.shape[3]; ++i) {
          sdk::store_element(cache.dtype, cache.data, row + i * stride[3], NAN);
        }
      }
    }
  }
}

void count_cost(const Call& call, sdk::Inference& result) {
  const Indices indices(call);
  const auto attr = call.attr<AicfAttentionAttr>(AICF_ATTENTION_ATTR_INIT);
  const int64_t window = attr.window > 0 ? std::min(attr.window, indices.keys()) : indices.keys();
  const bool differ = sdk::input_with_data(call, AICF_ATTENTION_K_STARTS) != nullptr ||
                      sdk::input_with_data(call, AICF_ATTENTION_K_LENGTHS) != nullptr ||
                      sdk::input_with_data(call, AICF_ATTENTION_Q_OFFSETS) != nullptr;
  const auto alike = static_cast<double>(differ ? 1 : indices.sequences());
  double pairs = 0;
  double live_keys = 0;
  for (int64_t index = differ ? 0 : std::max<int64_t>(indices.sequences() - 1, 0);
       index < indices.sequences(); ++index) {
    const Sequence sequence = indices.sequence(index);
    const int64_t queries = sequence.query_end - sequence.first_query;
    const int64_t keys = queries == 0 ? 0 : sequence.key_end - sequence.first_key;
    pairs += alike * (attr.causal != 0 || attr.window > 0
                          ? triangle(keys, window) - triangle(keys - queries, window)
                          : static_cast<double>(queries) * static_cast<double>(keys));
    live_keys += alike * std::min(static_cast<double>(keys),
                                  static_cast<double>(window) + static_cast<double>(queries - 1));
  }

  const TensorDesc& q = call.input(AICF_ATTENTION_Q);
  const TensorDesc& v = call.input(AICF_ATTENTION_V);
  const auto bytes_of = [](const TensorDesc* tensor) {
    return tensor != nullptr
               ? static_cast<double>(sdk::element_count(*tensor)) * sdk::dtype_size(tensor->dtype)
               : 0;
  };
  const double cache = bytes_of(&call.input(AICF_ATTENTION_K)) + bytes_of(&v);
  const double slots = static_cast<double>(v.shape[0]) * static_cast<double>(v.shape[2]);
  result.set_flops(2 * pairs, {q.shape[1], q.shape[3] + v.shape[3]});
  result.set_bytes(bytes_of(&q) + bytes_of(&call.output()) +
                       bytes_of(call.optional_input(AICF_ATTENTION_MASK)) +
                       (live_keys < slots ? cache * live_keys / slots : cache),
                   {});
}

}  // namespace aicf::ops::attention
