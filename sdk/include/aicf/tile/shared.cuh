// Tiles in shared memory, and the allocator that places them.
#pragma once

#include <aicf/tile/layout.hpp>

namespace aicf::tile {

/// The most shared memory that a block can have on sm_90.
constexpr int kMaxSharedBytes = 232448;

/// Rows × Columns elements, swizzled as TileLayout describes. Give it the order of the tensor that
/// it is loaded from: a linear layer's weights, as `b`, are column-major.
template <class T, int Rows, int Columns, Order TileOrder = Order::kRowMajor>
struct alignas(1024) SharedTile {
  using Element = T;
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr Order kOrder = TileOrder;
  static AICF_HOST_DEVICE constexpr TileLayout layout() {
    return {Rows, Columns, sizeof(T), TileOrder};
  }

  static_assert(
      layout().lines() % 8 == 0 && layout().lines() <= 256,
      "a row-major tile has 8, 16, ... 256 rows, and a column-major tile as many columns");

  /// The same memory as another kind of tile, for kernels that learn the dtype or order at run
  /// time.
  template <class Other>
  AICF_DEVICE Other& as() {
    static_assert(sizeof(Other) <= sizeof(SharedTile), "the other tile is larger than this one");
    return *reinterpret_cast<Other*>(this);
  }

  /// The same memory with rows and columns exchanged, as the keys are in q × kᵀ.
  AICF_DEVICE const auto& transposed() const {
    constexpr Order kOther = TileOrder == Order::kRowMajor ? Order::kColumnMajor : Order::kRowMajor;
    return *reinterpret_cast<const SharedTile<T, Columns, Rows, kOther>*>(this);
  }

  AICF_DEVICE T& operator()(int row, int column) {
    return *reinterpret_cast<T*>(bytes + layout().offset(row, column));
  }

  unsigned char bytes[layout().bytes()];
};

/// The 32-bit address by which PTX names a place in this block's shared memory.
AICF_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// The address of the same place in the cluster's block `rank`.
AICF_DEVICE uint32_t address_in_block(uint32_t address, uint32_t rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Lets TMA and wgmma see what this thread has written to shared memory, after the next barrier.
AICF_DEVICE void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Reads four floats from the same place, aligned to 16 bytes, in the cluster's block `rank`.
AICF_DEVICE float4 load_from_block(const float* local, uint32_t rank) {
  float4 value;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
               : "r"(address_in_block(shared_address(local), rank)));
  return value;
}

/// Hands out the block's dynamic shared memory from the front. Every thread makes the same calls.
/// The kernel must have no static shared memory, which would shift the 1024-byte alignment.
class SharedMemory {
 public:
  template <class T>
  AICF_DEVICE T* take(int count = 1) {
    const uint32_t start = sdk::round_up(used_, alignof(T));
    used_ = start + count * sizeof(T);
    return at<T>(start);
  }

  /// For barriers and the like. They share a page of 1024 bytes, and so leave no gaps between
  /// tiles.
  template <class T>
  AICF_DEVICE T* take_small(int count = 1) {
    uint32_t start = sdk::round_up(page_used_, alignof(T));
    if (start + count * sizeof(T) > page_end_) {
      start = sdk::round_up(used_, 1024);
      page_end_ = used_ = start + sdk::round_up(count * sizeof(T), 1024);
    }
    page_used_ = start + count * sizeof(T);
    return at<T>(start);
  }

  AICF_DEVICE uint32_t bytes_left() const {
    uint32_t size = 0;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    return size - used_;
  }

 private:
  template <class T>
  static AICF_DEVICE T* at(uint32_t offset) {
    extern __shared__ __align__(1024) unsigned char aicf_shared_memory[];
    return reinterpret_cast<T*>(aicf_shared_memory + offset);
  }

  uint32_t used_ = 0;
  uint32_t page_used_ = 0;
  uint32_t page_end_ = 0;
};

}  // namespace aicf::tile
