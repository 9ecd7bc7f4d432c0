// Calls on tensors that are on a device: streams, allocation, graphs, faults and driver errors.

#include <thread>

#include "cuda/harness/controls.h"
#include "cuda/on_cuda.h"
#include "tilewright/cuda.h"

namespace tilewright::test {
namespace {

using cuda::to_device;
using cuda::to_host;

Kernel increment(std::vector<int> out_idx = {}, Target target = Target::automatic) {
  Builder builder("increment");
  build_increment(builder);
  return compile(builder.finish(), {std::move(out_idx), target});
}

/// y[i] = x[picks[i]], through a workspace, for the first half of y.
Kernel lookup() {
  Builder builder("lookup");
  const Buffer x = builder.tensor("x", {8}, float32);
  const Buffer picks = builder.tensor("picks", {4}, int32);
  const Buffer y = builder.tensor("y", {8}, float32);
  const Buffer sums = builder.workspace("sums", {4}, float32);
  builder.launch(1, [&](const Expr&) {
    builder.parallel(4,
                     [&](const Expr& i) { builder.store(sums(i), Expr(sums(i)) + x(picks(i))); });
  });
  builder.launch(1, [&](const Expr&) { builder.copy(sums, y(slice(0, 4))); });
  return compile(builder.finish(), {{2}});
}

TensorView part(const Tensor& base, std::int64_t offset, std::int64_t count,
                std::int64_t step = 1) {
  TensorView view = base;
  view.data = base.data<float>() + offset;
  view.shape[0] = count;
  view.strides[0] = step;
  return view;
}

TEST(Launcher, RunsWhereTheTensorsAreAndReturnsOutputsThere) {
  const Tensor y = increment({1})(to_device(counting({3})))[0];
  EXPECT_EQ(y.view().device, Device::cuda);
  EXPECT_EQ(numbers(to_host(y)), (Numbers{1, 2, 3}));
}

TEST(Launcher, TakesEmptyTensors) {
  EXPECT_EQ(increment({1})(to_device(counting({0})))[0].view().elements(), 0);
  cuda::synchronize();
}

TEST(Launcher, TakesViewsThatAreNotAlignedForWideAccesses) {
  const Kernel kernel = increment({1});
  const Tensor x = to_device(counting({1000}));
  for (const int offset : {0, 1}) {
    const Numbers y = numbers(to_host(kernel(part(x, offset, 999))[0]));
    for (int i = 0; i < 999; ++i) ASSERT_EQ(y[i], offset + i + 1);
  }
}

TEST(Launcher, ReadsAnInputThatOverlapsTheOutputAsItWas) {
  const Tensor x = to_device(counting({1001}));
  increment()(part(x, 0, 1000), part(x, 1, 1000));
  EXPECT_EQ(numbers(to_host(x)), numbers(counting({1001})));
  increment()(part(x, 1000, 3, -2), part(x, 997, 3));
  EXPECT_EQ(numbers(to_host(part(x, 997, 4))), (Numbers{1001, 999, 997, 1000}));
}

TEST(Launcher, ReachesCellsPastTwoToThe31) {
  constexpr std::int64_t kFar = (std::int64_t{1} << 31) + 5;
  Builder builder("far");
  const Buffer bytes = builder.tensor("bytes", {2, kFar / 2}, int8);
  builder.fill(7, bytes(1, slice(kFar / 2 - 64, kFar / 2)));
  const Tensor memory(Shape{2, kFar / 2}, int8, false, {.device = Device::cuda});
  compile(builder.finish())(memory);
  TensorView end = memory;
  end.data = memory.data<char>() + kFar / 2 * 2 - 64;
  end.shape = {1, 64};
  EXPECT_EQ(numbers(to_host(end)), Numbers(64, 7));
}

TEST(Launcher, RefusesTensorsInTheWrongPlace) {
  const Tensor x = to_device(counting({3}));
  EXPECT_TRUE(throws<ValueError>([&] { increment()(x, counting({3})); },
                                 {"'y' is on the CPU", "'x' is on CUDA device 0"}));
  EXPECT_TRUE(
      throws<ValueError>([&] { increment({1}, Target::cpu)(x); }, {"'x' must be on the CPU"}));
  TensorView crooked = part(x, 0, 2);
  crooked.data = x.data<char>() + 1;
  EXPECT_TRUE(throws<ValueError>([&] { increment({1})(crooked); }, {"'x' is not aligned"}));
  EXPECT_TRUE(throws<ValueError>([&] { to_device(counting({1}), {99}); }, {"no CUDA device 99"}));
}

TEST(Launcher, ReportsAFailedCheckOnceAtItsLine) {
  const Kernel kernel = lookup();
  const Tensor x = to_device(counting({8}));
  const Tensor picks = to_device(tensor_of({4}, int32, {0, 1, 8, 3}));
  const auto call_and_wait = [&] {
    kernel(x, picks);
    cuda::synchronize();
  };
  EXPECT_TRUE(throws<KernelError>(call_and_wait, {"launcher_test.cpp:", "index 8", "of x"}));
  EXPECT_NO_THROW(cuda::synchronize());
}

using SimulatedLauncher = OnHarness;

int stream = 0;

TEST_F(SimulatedLauncher, QueuesOnTheTensorsDeviceAndStreamWithoutWaiting) {
  const Tensor x = to_device(counting({8}), {1, &stream});
  const Tensor picks = to_device(tensor_of({4}, int32, {7, 0, 7, 2}), {1, &stream});
  const int waits = harness_waits();
  const int elsewhere = harness_pending(0, nullptr);
  const Tensor y = lookup()(x, picks)[0];
  EXPECT_EQ(harness_waits(), waits);
  EXPECT_GT(harness_pending(1, &stream), 0);
  EXPECT_EQ(harness_pending(1, nullptr) + harness_pending(0, &stream), 0);
  EXPECT_EQ(harness_pending(0, nullptr), elsewhere);
  EXPECT_EQ(numbers(to_host(y)), (Numbers{7, 0, 7, 2, 0, 0, 0, 0}));
  EXPECT_TRUE(throws<ValueError>([&] { lookup()(x, to_device(counting({4}, int32))); },
                                 {"'picks' is on CUDA device 0", "'x' is on CUDA device 1"}));
}

TEST_F(SimulatedLauncher, CanBeCapturedFromItsFirstCallAndReplayedOnNewValues) {
  Builder builder("captured");
  const Buffer total = builder.tensor("total", {4}, float32);
  const Buffer ones = builder.workspace("ones", {4}, float32);
  builder.launch(1, [&](const Expr&) { builder.apply(Op::add, {ones, 1}, ones); });
  builder.launch(1, [&](const Expr&) { builder.apply(Op::add, {total, ones}, total); });
  const Kernel kernel = compile(builder.finish());
  const Tensor x = to_device(counting({4}), {0, &stream});

  harness_begin_capture(&stream);
  EXPECT_NO_THROW(kernel(x));
  // It allocates and clears the workspace, launches twice, and frees it.
  EXPECT_EQ(harness_end_capture(), 5);
  EXPECT_EQ(numbers(to_host(x)), (Numbers{0, 1, 2, 3}));
  harness_replay();
  harness_replay();
  EXPECT_EQ(numbers(to_host(x)), (Numbers{2, 3, 4, 5}));
}

TEST_F(SimulatedLauncher, TakesOutputsAndWorkspacesFromTheQueuesAllocator) {
  static int count = 0;
  CudaQueue queue;
  queue.allocate = [](const TensorView& wanted) {
    ++count;
    return to_device(Tensor::empty({wanted.elements()}, wanted.dtype)).memory();
  };
  const Tensor x = to_device(counting({8}), queue);
  const int before = count;
  const Tensor y = lookup()(x, to_device(counting({4}, int32)))[0];
  EXPECT_EQ(count, before + 2);
  EXPECT_EQ(numbers(to_host(y)), (Numbers{0, 1, 2, 3, 0, 0, 0, 0}));
}

TEST_F(SimulatedLauncher, RaisesAnEarlierFaultAtTheNextCallOnThatDevice) {
  const Tensor x = to_device(counting({8}));
  const Tensor y = lookup()(x, to_device(tensor_of({4}, int32, {0, -1, 2, 3})))[0];
  EXPECT_NO_THROW(cuda::raise_faults());
  to_host(y);
  EXPECT_NO_THROW(increment({1})(to_device(counting({8}), {1})));
  EXPECT_TRUE(throws<KernelError>([&] { increment({1})(x); }, {"index -1", "of x"}));
  EXPECT_NO_THROW(increment({1})(x));
}

TEST_F(SimulatedLauncher, NamesEachDriverCallThatFails) {
  const Tensor x = to_device(counting({8}));
  const Tensor picks = to_device(counting({4}, int32));
  for (const char* call : {"cuCtxPushCurrent_v2", "cuMemAllocAsync", "cuMemsetD8Async",
                           "cuModuleGetFunction", "cuFuncSetAttribute", "cuLaunchKernel"}) {
    const Kernel kernel = lookup();
    harness_break(call);
    EXPECT_TRUE(throws<KernelError>([&] { kernel(x, picks); }, {call, "CUDA error 999"}));
    EXPECT_EQ(numbers(to_host(kernel(x, picks)[0]))[3], 3);
  }
  harness_break("cuMemFreeAsync");
  to_device(counting({1}));
  EXPECT_TRUE(throws<KernelError>([&] { to_host(x); }, {"an earlier clean-up"}));
  EXPECT_THROW(Tensor(Shape{std::int64_t{1} << 40}, int8, false, x), std::bad_alloc);
}

TEST(Launcher, TakesCallsFromSeveralThreads) {
  const Kernel kernel = increment({1}, Target::cuda);
  std::vector<Numbers> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Numbers& result : results) {
    threads.emplace_back([&] { result = numbers(kernel(counting({2}))[0]); });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Numbers& result : results) EXPECT_EQ(result, (Numbers{1, 2}));
}

}  // namespace
}  // namespace tilewright::test
