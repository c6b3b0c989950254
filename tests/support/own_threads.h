// Counts this process's threads, and how often they have been woken.
#ifndef COTERIE_TESTS_SUPPORT_OWN_THREADS_H_
#define COTERIE_TESTS_SUPPORT_OWN_THREADS_H_

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace coterie::test {

struct OwnThreads {
  // Takes the threads whose names start with `prefix`.
  explicit OwnThreads(std::string_view prefix) {
    for (const auto& task :
         std::filesystem::directory_iterator("/proc/self/task")) {
      std::ifstream status(task.path() / "status");
      std::string word;
      // The first word is "Name:".
      if (!(status >> word >> word) || !word.starts_with(prefix)) continue;
      ++count;
      while (status >> word && word != "voluntary_ctxt_switches:") {
      }
      if (int64_t switches = 0; status >> switches) num_wake_ups += switches;
    }
  }

  int count = 0;
  int64_t num_wake_ups = 0;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_OWN_THREADS_H_
