#include <fstream>
#include <list>
#include <regex>

#include "runtime/files.h"
#include "support/testing.h"

namespace tilewright::test {
namespace {

using namespace tune;

/// As release 0.1 wrote it. Every later release must read this very text.
const std::string kFormat1 = R"(tilewright winners, format 1

problem: add(M=8)
content: 0123
machine: Some CPU; isa=avx2; threads=4
winner: block=4
median_ms: 1.5e-05
spread: 0.25
samples: 30
date: 2020-02-29T12:00:00Z
note: two\x0alines

problem: mul(M=8)
content: 4567
machine: Some CPU; isa=avx2; threads=4
winner: block=2
median_ms: 3
spread: 0
samples: 3
date: 2020-02-29T12:00:01Z

end
)";
const WinnerKey kAdd{"add(M=8)", "0123", "Some CPU; isa=avx2; threads=4"};

std::string edited(const char* pattern, const char* replacement) {
  return std::regex_replace(kFormat1, std::regex(pattern), replacement);
}

class Winners : public testing::Test {
 protected:
  WinnerStore store() {
    return WinnerStore(path, [this](const std::string& text) { notices.push_back(text); });
  }
  static void put(const Path& file, const std::string& text) { std::ofstream(file) << text; }

  TemporaryFolder folder{testing::TempDir()};
  Path path = folder.path() / "winners.txt";
  std::vector<std::string> notices;
};

TEST_F(Winners, ReadsFormat1AsWrittenAndAsEditorsSaveIt) {
  for (const std::string& text : {kFormat1, "\xEF\xBB\xBF" + edited("\n", " \r\n"),
                                  edited("\nend\n", "end"), kFormat1 + kFormat1}) {
    put(path, text);
    EXPECT_EQ(store().all().size(), 2);
    const Winner winner = store().find(kAdd).value();
    EXPECT_EQ(winner.name, "block=4");
    EXPECT_EQ(winner.timing.median_ms, 1.5e-5);
    EXPECT_EQ(winner.timing.spread, 0.25);
    EXPECT_EQ(winner.timing.samples, 30);
    EXPECT_EQ(winner.extras.at("note"), "two\nlines");
  }
  EXPECT_TRUE(notices.empty());
}

TEST_F(Winners, KeepsOtherRecordsWholeWhenItSaves) {
  put(path, kFormat1);
  const std::string awkward(" a\\b\n\nend\n\xff\0 ", 13);
  store().save({{"z" + awkward, ""}, awkward});
  EXPECT_TRUE(read_file(path).starts_with(edited("end\n", "")));
  EXPECT_EQ(store().find({"z" + awkward, ""}).value().name, awkward);
  EXPECT_THROW(store().save({.extras = {{"Not a name", ""}}}), ValueError);
}

TEST_F(Winners, HoldsAWinnerOnlyForItsProblemAndMachine) {
  store().save({{"add", "1"}, "old"});
  store().save({{"add", "1"}, "new"});
  EXPECT_EQ(store().find({"add", "1"}).value().name, "new");
  EXPECT_FALSE(store().find({"mul", "1"}));
  EXPECT_FALSE(store().find({"add", "2"}));
  EXPECT_FALSE(store().find({"add", "1", "another machine"}));
}

TEST_F(Winners, SetsADamagedFileAsideAndKeepsItsIntactRecords) {
  int count = 0;
  for (const std::string& text :
       {edited("samples: 3\n", ""), edited("median_ms: 3", "median_ms: 3,5"),
        edited("block=2", "block=2\nwinner: block=3"), edited("00:01Z", "0"),
        edited("block=2", "block\\2"), kFormat1.substr(0, kFormat1.size() - 6)}) {
    put(path, text);
    EXPECT_EQ(store().all().size(), 1);
    EXPECT_TRUE(store().find(kAdd));
    const std::string aside = "winners.txt.damaged-" + std::to_string(++count);
    ASSERT_EQ(notices.size(), count);
    EXPECT_TRUE(holds_all(notices.back(), {"damaged at line", aside}));
    EXPECT_EQ(read_file(folder.path() / aside), text);
  }
}

TEST_F(Winners, LeavesAFileOfALaterFormatUntouched) {
  const std::string later = "tilewright winners, format 2\n{anything}";
  put(path, later);
  WinnerStore winners = store();
  EXPECT_FALSE(winners.find(kAdd));
  winners.save({kAdd, "ours"});
  EXPECT_EQ(winners.find(kAdd).value().name, "ours");
  EXPECT_EQ(read_file(path), later);
  ASSERT_EQ(notices.size(), 1);
  EXPECT_TRUE(holds_all(notices[0], {"format 2", "upgrade"}));
}

TEST_F(Winners, RemembersWhatItCannotWrite) {
  put(path, "a file where the folder should be");
  path /= "winners.txt";
  WinnerStore winners = store();
  winners.save({kAdd, "ours"});
  EXPECT_EQ(winners.find(kAdd).value().name, "ours");
  ASSERT_EQ(notices.size(), 1);
  EXPECT_TRUE(holds_all(notices[0], {"cannot keep winners", path}));
}

TEST_F(Winners, MergesByKeepingTheLaterWinnerOfEachKey) {
  const Path other = folder.path() / "other.txt";
  put(other, kFormat1);
  store().save({kAdd, "ours"});
  EXPECT_EQ(store().merge(other), 1);
  EXPECT_EQ(store().merge(other), 0);
  EXPECT_EQ(store().find(kAdd).value().name, "ours");
  put(other, edited("2020", "2999"));
  EXPECT_EQ(store().merge(other), 2);
  EXPECT_EQ(store().find(kAdd).value().name, "block=4");

  put(other, edited("spread: 0\n", "spread\n"));
  EXPECT_TRUE(throws<ValueError>([&] { store().merge(other); }, {"other.txt", "line 18"}));
  EXPECT_THROW(store().merge(folder.path() / "missing"), ValueError);
}

TEST_F(Winners, LosesNothingWhenProcessesSaveAtOnce) {
  std::list<Child> children;
  for (int child = 0; child < 4; ++child) {
    children.emplace_back([&] {
      for (int i = 0; i < 10; ++i) store().save({{std::to_string(child), std::to_string(i)}, "x"});
      return store().all().size() >= 10 && notices.empty();
    });
  }
  for (const Child& child : children) EXPECT_TRUE(child.succeeded());
  EXPECT_EQ(store().all().size(), 40);
}

}  // namespace
}  // namespace tilewright::test
