#include "runtime/cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "runtime/sha256.h"
#include "support/testing.h"
#include "targets/cpu/toolchain.h"

namespace tilewright::test {
namespace {

namespace fs = std::filesystem;

TEST(Sha256, MatchesTheStandardsExamples) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

/// An empty cache at an awkward path, and a compiler that counts its runs.
class Cache : public testing::Test {
 protected:
  Cache() { use_compiler(""); }

  /// `prelude` is shell code that runs before the real compiler.
  void use_compiler(const std::string& prelude) {
    fs::remove(script_);
    std::string command;
    for (const std::string& word : real_compiler_) command += "'" + word + "' ";
    write_file(script_, "#!/bin/sh\nprintf x >> '" + runs_.string() + "'\n" + prelude + "\nexec " +
                            command + "\"$@\"\n");
    chmod(script_.c_str(), 0700);
  }

  static std::unique_ptr<Library> load(int answer, const cpu::Isa& isa = {}) {
    return cpu::load_source("extern \"C\" int answer() { return " + std::to_string(answer) + "; }",
                            isa);
  }
  static int ask(int answer) {
    return reinterpret_cast<int (*)()>(load(answer)->symbol("answer"))();
  }

  [[nodiscard]] std::size_t compilations() const { return read_file(runs_).size(); }
  [[nodiscard]] std::vector<Path> entries() const {
    std::vector<Path> all;
    for (const auto& entry : fs::recursive_directory_iterator(kernels_)) {
      if (entry.is_regular_file()) all.push_back(entry.path());
    }
    return all;
  }
  static void age(const Path& path, int hours) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(hours));
  }

  std::vector<std::string> real_compiler_ = cpu::find_compiler();
  TemporaryFolder scratch_{fs::temp_directory_path()};
  Path root_ = scratch_.path() / "my cache 缓存" / "$deep";
  Path kernels_ = root_ / "kernels";
  Path script_ = scratch_.path() / "a compiler";
  Path runs_ = scratch_.path() / "runs";
  ScopedVariable cache_{"TILEWRIGHT_CACHE_DIR", root_.string()};
  ScopedVariable compiler_{"CXX", script_.string()};
};

TEST_F(Cache, IsKeyedBySourceInstructionsAndCompiler) {
  for (const int answer : {1, 2, 1, 2}) EXPECT_EQ(ask(answer), answer);
  EXPECT_EQ(compilations(), 2);
  load(1, {cpu::Family::sse2});
  EXPECT_EQ(compilations(), 3);
  use_compiler("# another version");
  EXPECT_EQ(ask(1), 1);
  EXPECT_EQ(compilations(), 4);
  EXPECT_EQ(entries().size(), 4);
}

TEST_F(Cache, RepairsADamagedEntry) {
  ask(2);
  const std::string other = read_file(entries()[0]);
  fs::remove(entries()[0]);
  ask(1);
  const Path entry = entries()[0];
  std::string flipped = read_file(entry);
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged : {std::string(), flipped.substr(0, 3000), flipped, other}) {
    std::ofstream(entry, std::ios::binary) << damaged;
    const std::size_t before = compilations();
    EXPECT_EQ(ask(1), 1);
    EXPECT_EQ(ask(1), 1);
    EXPECT_EQ(compilations(), before + 1);
  }
}

TEST_F(Cache, ServesEightProcessesThatCompileAtOnce) {
  std::vector<Child> children;
  children.reserve(8);
  for (int i = 0; i < 8; ++i) children.emplace_back([i] { return ask(i % 2) == i % 2; });
  for (const Child& child : children) EXPECT_TRUE(child.succeeded());
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(Cache, SurvivesAndCleansUpAfterAKilledProcess) {
  use_compiler("kill -9 $PPID; exit 1");
  EXPECT_FALSE(Child([] { return ask(1) == 1; }).succeeded());
  EXPECT_FALSE(entries().empty());
  for (const auto& left : fs::directory_iterator(kernels_ / "builds")) age(left, 24);
  use_compiler("");
  EXPECT_EQ(ask(1), 1);
  EXPECT_EQ(entries().size(), 1);
}

TEST_F(Cache, IsPrivateAndLoadsNothingThatOthersCouldHaveWritten) {
  ask(1);
  for (const Path& folder : {root_, kernels_}) {
    EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  }
  for (const Path& opened : {entries()[0], kernels_, root_}) {
    const std::size_t before = compilations();
    chmod(opened.c_str(), 0777);
    EXPECT_EQ(ask(1), 1);
    EXPECT_EQ(compilations(), before + 1) << opened;
    chmod(opened.c_str(), 0700);
  }
}

TEST_F(Cache, KernelsRunWhenItIsReadOnly) {
  ask(1);
  fs::remove(kernels_ / "builds");
  chmod(kernels_.c_str(), 0500);
  EXPECT_EQ(ask(1), 1);
  EXPECT_EQ(compilations(), 1);
  EXPECT_EQ(ask(2), 2);
  chmod(kernels_.c_str(), 0700);
}

TEST_F(Cache, KernelsRunWhenItIsFull) {
  use_compiler("case \"$*\" in *builds*) echo 'No space left on device'; exit 1;; esac");
  EXPECT_EQ(ask(1), 1);
  EXPECT_TRUE(entries().empty());
}

TEST_F(Cache, KernelsRunWhenItCannotBeMade) {
  EXPECT_TRUE(describe_host().cache_writable);
  const ScopedVariable under_a_file("TILEWRIGHT_CACHE_DIR", (script_ / "cache").string());
  EXPECT_EQ(ask(1), 1);
  EXPECT_FALSE(describe_host().cache_writable);
  EXPECT_TRUE(holds_all(describe_host().cache_problem, {script_.string()}));
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedAndNothingElse) {
  ask(1);
  const Path first = entries()[0];
  ask(2);
  for (const Path& entry : entries()) age(entry, entry == first ? 2 : 1);
  ask(1);
  write_file(root_ / "winners", "kept");
  const double entry_mb = static_cast<double>(fs::file_size(first)) / (1 << 20);
  const ScopedVariable limit("TILEWRIGHT_CACHE_LIMIT_MB", std::to_string(2.5 * entry_mb));
  ask(3);
  EXPECT_EQ(entries().size(), 2);
  EXPECT_TRUE(fs::exists(first));
  EXPECT_EQ(read_file(root_ / "winners"), "kept");
}

TEST_F(Cache, ALibraryIsUnloadedWithTheLastKernel) {
  const auto loaded = [&] {
    return read_file("/proc/self/maps").find(kernels_) != std::string::npos;
  };
  Builder b("increment");
  build_increment(b);
  std::optional<Kernel> kernel = compile(b.finish(), {{1}});
  kernel->prepare();
  std::optional<Kernel> copy = kernel;
  kernel.reset();
  EXPECT_TRUE(loaded());
  copy.reset();
  EXPECT_FALSE(loaded());
}

TEST_F(Cache, CxxMayHoldArguments) {
  const ScopedVariable with_flag("CXX", "\"" + script_.string() + "\" -Danswer=renamed");
  EXPECT_EQ(reinterpret_cast<int (*)()>(load(5)->symbol("renamed"))(), 5);
}

TEST_F(Cache, AFailingCompilerShowsItsOutput) {
  use_compiler("echo 'no such luck' >&2; exit 1");
  EXPECT_TRUE(throws<CompileError>([] { ask(1); }, {"no such luck", "a compiler"}));
  EXPECT_TRUE(entries().empty());
}

TEST_F(Cache, AMissingCompilerSaysWhatToInstall) {
  const ScopedVariable wrong("CXX", "no-such-compiler -O1");
  EXPECT_TRUE(throws<CompileError>([] { ask(1); }, {"no-such-compiler", "apt install g++"}));
  const ScopedVariable unset("CXX", std::nullopt);
  const ScopedVariable path("PATH", scratch_.path().string());
  EXPECT_TRUE(throws<CompileError>([] { ask(1); }, {"no C++ compiler", "apt install g++"}));
  EXPECT_TRUE(holds_all(describe_host().compiler_problem, {"apt install g++"}));
}

TEST(CacheDirectory, FollowsTheEnvironment) {
  const ScopedVariable home("HOME", "/home/ada");
  const ScopedVariable unset("TILEWRIGHT_CACHE_DIR", std::nullopt);
  const ScopedVariable no_xdg("XDG_CACHE_HOME", std::nullopt);
  EXPECT_EQ(cache_directory(), "/home/ada/.cache/tilewright");
  const ScopedVariable xdg("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(cache_directory(), "/xdg/tilewright");
  const ScopedVariable chosen("TILEWRIGHT_CACHE_DIR", "/chosen");
  EXPECT_EQ(cache_directory(), "/chosen");
}

TEST(HostIsa, IsCappedByTheEnvironment) {
  const ScopedVariable avx2("TILEWRIGHT_CPU_ISA", "avx2");
  EXPECT_LE(cpu::host_isa().lanes(), 8);
  const ScopedVariable baseline("TILEWRIGHT_CPU_ISA", "baseline");
  EXPECT_EQ(cpu::host_isa().lanes(), 4);
  const ScopedVariable unknown("TILEWRIGHT_CPU_ISA", "mmx");
  EXPECT_TRUE(throws<ValueError>([] { cpu::host_isa(); }, {"'mmx'", "baseline"}));
}

}  // namespace
}  // namespace tilewright::test
