// The harness proves something only if it objects to wrong kernels. Each of these has one mistake.

#include "cuda/on_cuda.h"
#include "ir/text.h"
#include "runtime/cuda_driver.h"
#include "tilewright/cuda.h"

namespace tilewright::test {
namespace {

struct Case {
  const char* body;
  /// Empty for a kernel that is right.
  const char* complaint;
};

constexpr Case kCases[] = {
    {"tile[t] = t; ptx::barrier(); data[t] = tile[63 - t];", ""},
    {"tile[t] = t; data[t] = tile[63 - t];", "data race in shared memory"},
    {"u32 x = tile[63 - t]; tile[t] = x;", "data race in shared memory"},
    {"data[t] = 1; tile[t] = data[63 - t];", "data race in global memory"},
    {"data[t + 1] = 1;", "outside every allocation"},
    {"tile[t + 1] = 1;", "outside shared memory"},
    {"u32 run[4]; ptx::load_words<4>(run, data + 2);", "misaligned"},
    {"if (t < 32) ptx::barrier();", "wait for others"},
    {"if (t % 2 == 0) ptx::shuffle_xor(1, 1);", "wait for others"},
    {"u32 words[4]; ptx::load_matrices<false>(words, data);", "wrong kind of memory"},
    {"ptx::copy_async<4>(tile + t, data + t, 4); ptx::commit_copies();", "copy under way"},
    {"ptx::copy_async<4>(tile + t, data + t, 4); ptx::commit_copies(); ptx::barrier();"
     "ptx::wait_copies<0>(); u32 x = tile[63 - t];",
     "data race in shared memory"},
};

using Harness = OnHarness;

TEST_F(Harness, ObjectsToRacesStrayAccessesAndDivergence) {
  std::string source = "#include \"cuda/kernel.h\"\nnamespace tw {";
  for (std::size_t i = 0; i < std::size(kCases); ++i) {
    source += cat("\nextern \"C\" __global__ void __launch_bounds__(64) k", i, "(u32* data) {",
                  "const int t = ptx::thread_index(); u32* tile = (u32*)ptx::shared_memory();",
                  kCases[i].body, '}');
  }
  const std::string cubin = cuda::cubin(source + '}', 80);
  const cuda::Session session({});
  for (std::size_t i = 0; i < std::size(kCases); ++i) {
    const std::shared_ptr<void> memory = session.allocate(256);
    void* data = memory.get();
    void* arguments[] = {&data};
    session.launch(session.load(cubin, cat('k', i), 256), 1, 64, 256, arguments);
    if (*kCases[i].complaint == '\0') {
      EXPECT_NO_THROW(session.synchronize());
    } else {
      EXPECT_TRUE(throws<KernelError>([&] { session.synchronize(); }, {kCases[i].complaint}))
          << kCases[i].body;
    }
  }
}

}  // namespace
}  // namespace tilewright::test
