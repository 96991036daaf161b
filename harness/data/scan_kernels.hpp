// Two small kernels that examine a result where it lies. They are PTX, which the driver compiles,
// so that the harness builds without a CUDA toolkit. Both take any grid.
#pragma once

namespace aicf::harness {

constexpr const char* kScanKernels = R"ptx(
.version 6.0
.target sm_50
.address_size 64

.func (.reg .u64 index) index_in_grid() {
  .reg .u32 block, threads;
  mov.u32 block, %ctaid.x;
  mov.u32 threads, %ntid.x;
  cvt.u64.u32 index, %tid.x;
  mad.wide.u32 index, block, threads, index;
  ret;
}

.func (.reg .u64 count) threads_in_grid() {
  .reg .u32 blocks, threads;
  mov.u32 blocks, %nctaid.x;
  mov.u32 threads, %ntid.x;
  mul.wide.u32 count, blocks, threads;
  ret;
}

// *total += the number of the `count` elements of `size` bytes that have every bit set.
.visible .entry count_poison(.param .u64 elements_, .param .u64 count_, .param .u64 size_,
                             .param .u64 total_) {
  .reg .u64 elements, count, size, total, index, step, address, found;
  .reg .s64 value;
  .reg .pred size1, size2, size4, size8, test;
  ld.param.u64 elements, [elements_];
  ld.param.u64 count, [count_];
  ld.param.u64 size, [size_];
  ld.param.u64 total, [total_];
  call (index), index_in_grid;
  call (step), threads_in_grid;
  setp.eq.u64 size1, size, 1;
  setp.eq.u64 size2, size, 2;
  setp.eq.u64 size4, size, 4;
  setp.eq.u64 size8, size, 8;
  mov.u64 found, 0;
  mov.s64 value, 0;
next:
  setp.ge.u64 test, index, count;
  @test bra done;
  mad.lo.u64 address, index, size, elements;
  @size1 ld.global.s8 value, [address];   // sign extension makes poison -1 at every size
  @size2 ld.global.s16 value, [address];
  @size4 ld.global.s32 value, [address];
  @size8 ld.global.s64 value, [address];
  setp.eq.s64 test, value, -1;
  @test add.u64 found, found, 1;
  add.u64 index, index, step;
  bra next;
done:
  setp.ne.u64 test, found, 0;
  @test red.global.add.u64 [total], found;
  ret;
}

// For each of `count` bytes: gathered[i] = base[offsets[i / size] + i % size].
.visible .entry gather(.param .u64 base_, .param .u64 offsets_, .param .u64 count_,
                       .param .u64 size_, .param .u64 gathered_) {
  .reg .u32 value;
  .reg .u64 base, offsets, count, size, gathered, index, step, element, part, address;
  .reg .pred test;
  ld.param.u64 base, [base_];
  ld.param.u64 offsets, [offsets_];
  ld.param.u64 count, [count_];
  ld.param.u64 size, [size_];
  ld.param.u64 gathered, [gathered_];
  call (index), index_in_grid;
  call (step), threads_in_grid;
next:
  setp.ge.u64 test, index, count;
  @test ret;
  div.u64 element, index, size;
  rem.u64 part, index, size;
  mad.lo.u64 address, element, 8, offsets;
  ld.global.u64 address, [address];
  add.u64 address, address, base;
  add.u64 address, address, part;
  ld.global.u8 value, [address];
  add.u64 address, gathered, index;
  st.global.u8 [address], value;
  add.u64 index, index, step;
  bra next;
}
)ptx";

}  // namespace aicf::harness
