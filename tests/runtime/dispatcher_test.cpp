// What reaches a back end, seen through one that only takes notes.

#include "runtime/dispatcher.h"

#include <atomic>
#include <thread>

#include "support/testing.h"

namespace tilewright::test {
namespace {

std::atomic<int> builds = 0;
std::atomic<bool> hold_builds = false;
std::vector<void*> last_tensors;

struct Recorder final : Executable {
  void run(const Frame& frame) const override {
    last_tensors.assign(frame.tensors.begin(), frame.tensors.end());
  }
  [[nodiscard]] bool runs_in_place(int, int) const override { return true; }
};

const Backend kRecorder{nullptr, [](const Program&) -> std::unique_ptr<Executable> {
                          ++builds;
                          while (hold_builds) std::this_thread::yield();
                          return std::make_unique<Recorder>();
                        }};

Program increment() {
  Builder b("increment");
  build_increment(b);
  return b.finish();
}

std::vector<Tensor> call(Dispatcher& dispatcher, const std::vector<TensorView>& views) {
  return dispatcher.run(std::vector<Argument>(views.begin(), views.end()));
}

TEST(Dispatcher, BuildsOnceForEachPatternOfStrides) {
  Dispatcher dispatcher(increment(), {1}, kRecorder);
  const Tensor base = counting({100});
  builds = 0;
  dispatcher.prepare();
  for (const int size : {7, 50}) call(dispatcher, {window(base, 0, {size}, {1})});
  for (const int size : {0, 1}) call(dispatcher, {window(base, 0, {size}, {9})});
  EXPECT_EQ(builds, 1);
  for (const int stride : {2, 3, 0}) call(dispatcher, {window(base, 0, {7}, {stride})});
  EXPECT_EQ(builds, 2);
}

TEST(Dispatcher, CopiesNothingThatItCanProveSafe) {
  Dispatcher dispatcher(increment(), {}, kRecorder);
  const Tensor base = Tensor::zeros({20001}, float32);
  auto* data = base.data<float>();
  call(dispatcher, {base, base});
  EXPECT_EQ(last_tensors, (std::vector<void*>{data, data}));
  call(dispatcher, {window(base, 0, {9}, {2}), window(base, 1, {9}, {2})});
  EXPECT_EQ(last_tensors, (std::vector<void*>{data, data + 1}));
  call(dispatcher, {window(base, 0, {20000}, {1}), window(base, 1, {20000}, {1})});
  EXPECT_NE(last_tensors[0], data);
}

TEST(Dispatcher, DoesNotClearAnOutputThatWillBeCovered) {
  Dispatcher dispatcher(increment(), {1}, kRecorder);
  const Tensor x = Tensor::zeros({100001}, float32);
  *call(dispatcher, {x})[0].data<float>() = 42;
  EXPECT_EQ(*call(dispatcher, {x})[0].data<float>(), 42);
}

TEST(Dispatcher, AChildForkedDuringABuildBuildsForItself) {
  Dispatcher dispatcher(increment(), {1}, kRecorder);
  builds = 0;
  hold_builds = true;
  std::thread builder([&] { dispatcher.prepare(); });
  while (builds == 0) std::this_thread::yield();
  EXPECT_TRUE(Child([&] {
                hold_builds = false;
                return call(dispatcher, {counting({3})}).size() == 1 && builds == 2;
              }).succeeded());
  hold_builds = false;
  builder.join();
}

}  // namespace
}  // namespace tilewright::test
