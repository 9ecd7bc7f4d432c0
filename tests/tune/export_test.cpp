#include "targets/cpu/export.h"

#include <cstdlib>

#include "ir/text.h"
#include "runtime/files.h"
#include "support/testing.h"
#include "targets/cpu/toolchain.h"
#include "targets/embedded_tiles.h"

namespace tilewright::test {
namespace {

constexpr const char* kCaller = R"(
int main() {
  const float x[] = {1, 0, 2, 0, 3, 0};
  const tw::i64 stride = 2;
  float y[] = {0, 0, 0, 9};
  const char* failure = tw::increment::run(x, &stride, y, 3);
  return failure == nullptr && y[0] == 6 && y[1] == 7 && y[2] == 8 && y[3] == 9 ? 0 : 1;
})";

TEST(Export, AnyProgramRunsWithoutTheLibrary) {
  Builder builder("increment");
  build_increment(builder, 5);
  const cpu::Isa isa = cpu::host_isa();
  const cpu::ExportedFunction function = cpu::export_function(
      builder.finish(), {Contiguity::none, Contiguity::dense}, "increment", isa);
  ASSERT_EQ(function.parameters.size(), 4);
  EXPECT_EQ(function.parameters[1], "x_strides");
  EXPECT_EQ(function.source.find("#line"), std::string::npos);

  const TemporaryFolder folder(testing::TempDir());
  for (const EmbeddedTiles* tiles : {&kCpuTiles, &kStandaloneTiles}) {
    for (const auto& [path, text] : tiles->files) {
      make_private_folders((folder.path() / path).parent_path());
      write_file(folder.path() / path, text);
    }
  }
  write_file(folder.path() / "main.cpp", function.source + kCaller);
  const std::string command = cat(
      "cd ", folder.path(), " && ", join(cpu::find_compiler(), std::identity(), " "), ' ',
      join(cpu::code_flags(isa), std::identity(), " "), " -std=c++20 -fopenmp main.cpp && ./a.out");
  EXPECT_EQ(std::system(command.c_str()), 0);
}

}  // namespace
}  // namespace tilewright::test
