// Tests whose body runs on every rank of a clique:
//
//   RANK_TEST(SumsTwoRanks, target.num_ranks == 2) {
//     Check(rank, {.operation = Operation::kAllReduce, .count = 100});
//   }
//
// This makes one GoogleTest test for each `target` (target.h) that meets the
// condition, such as peer_processes_2.SumsTwoRanks. The body sees its `rank`
// (rank.h), and fails or skips by throwing (require.h). The tests of one target
// share their threads or processes and their clique.
#ifndef COTERIE_TESTS_SUPPORT_RANK_TEST_H_
#define COTERIE_TESTS_SUPPORT_RANK_TEST_H_

#include <set>
#include <string>
#include <vector>

#include "tests/support/rank.h"
#include "tests/support/target.h"

#define RANK_TEST(name, ...)                                        \
  void name(::coterie::test::Rank& rank);                           \
  const bool k##name##IsRegistered = ::coterie::test::Register(     \
      {#name, __FILE__, __LINE__, name,                             \
       []([[maybe_unused]] const ::coterie::test::Target& target) { \
         return __VA_ARGS__;                                        \
       }});                                                         \
  void name(::coterie::test::Rank& rank)

// Keeps all the tests of a file off the targets that span machines.
#define TESTS_NEED_ONE_MACHINE(name)   \
  const bool k##name##NeedOneMachine = \
      ::coterie::test::KeepOnOneMachine(__FILE__)

namespace coterie::test {

inline constexpr bool kEveryTarget = true;

struct RankTest {
  const char* name;
  const char* file;
  int line;
  void (*body)(Rank&);
  bool (*runs_on)(const Target&);
};

inline std::vector<RankTest>& RankTests() {
  static auto* const tests = new std::vector<RankTest>;
  return *tests;
}

inline bool Register(const RankTest& test) noexcept {
  RankTests().push_back(test);
  return true;
}

inline std::set<std::string>& FilesForOneMachine() {
  static auto* const files = new std::set<std::string>;
  return *files;
}

inline bool KeepOnOneMachine(const char* file) noexcept {
  return FilesForOneMachine().insert(file).second;
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_RANK_TEST_H_
