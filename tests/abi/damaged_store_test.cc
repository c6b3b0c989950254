// Stores that give back something other than what the plugin put.
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

namespace fs = std::filesystem;

constexpr int kNumRanks = 2;
constexpr size_t kLargestValue = size_t{64} << 20;

// So that only the damage can end a wait.
const client::Options kLongTimeout = {{"timeout", "1000m"}};

// Each step puts values of its own kinds.
void TakePart(const client::Client& client, int rank) {
  const client::Clique clique = client::MakeClique(client, kNumRanks, {rank});
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank);
  int32_t word = 0;
  const client::SymmetricMemory memory(
      client::SymmetricMemory_Create(
          {.communicator = communicator.get(), .range = {&word, sizeof word}})
          .symmetric_memory);
  const client::Clique regrouped(
      client::Clique_Regroup({.clique = clique.get()}).new_clique);
  RequireSums(regrouped, rank);
}

// Returns the ranks' errors.
std::vector<client::Error> RunJob(const client::Options& options,
                                  const Coterie_Store* store) {
  std::mutex mutex;
  std::vector<client::Error> errors;
  InParallel(kNumRanks, [&](int rank) {
    try {
      TakePart(HostClient(options, store), rank);
    } catch (const client::Error& error) {
      const std::scoped_lock lock(mutex);
      errors.push_back(error);
    }
  });
  return errors;
}

// These keys only tell who is present and how the store behaves. A clique can
// form even if their values are damaged.
bool IsAdvisory(const std::string& key) {
  return std::ranges::any_of(
      std::array{"/opened/", "/waiting/", "/probe/", "/round/", "/sizes/"},
      [&](const char* kind) { return key.find(kind) != std::string::npos; });
}

using Damage = std::function<void(std::string& value)>;

// Damages each of a job's values in turn, in a job of its own.
void ExpectEachIsNoticed(const Damage& damage) {
  for (int victim = 0;; ++victim) {
    std::atomic<int> num_values = 0;
    std::string damaged_key;
    MapStore store({});
    store.on_put = [&](const std::string& key, std::string& value) {
      if (IsAdvisory(key) || num_values++ != victim) return;
      damaged_key = key;
      damage(value);
    };
    const std::vector<client::Error> errors =
        RunJob(kLongTimeout, store.callbacks());
    ASSERT_EQ(MapStore::values_on_loan(), 0);
    if (damaged_key.empty()) {
      EXPECT_TRUE(errors.empty());
      EXPECT_GT(victim, 20);
      return;
    }
    SCOPED_TRACE(damaged_key);
    ASSERT_EQ(errors.size(), size_t{kNumRanks});
    for (const client::Error& error : errors)
      ASSERT_PRED_FORMAT2(testing::IsSubstring, "store", error.what());
  }
}

TEST(DamagedStore, AnEmptyValueIsAnError) {
  ExpectEachIsNoticed([](std::string& value) { value.clear(); });
}

TEST(DamagedStore, ATruncatedValueIsAnError) {
  ExpectEachIsNoticed([](std::string& value) { value.pop_back(); });
}

TEST(DamagedStore, AValueWithMoreAfterItIsAnError) {
  ExpectEachIsNoticed([](std::string& value) { value += '\0'; });
}

TEST(DamagedStore, AFlippedBitIsAnError) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeats.
  for (int round = 0; round < 3; ++round) {
    ExpectEachIsNoticed([&](std::string& value) {
      const size_t bit = random() % (8 * value.size());
      value[bit / 8] ^= 1 << bit % 8;
    });
  }
}

TEST(DamagedStore, AnEndlessLengthIsAnError) {
  // Keeps the magic number, the version and the number of ranks.
  constexpr size_t kKept = 24;
  ExpectEachIsNoticed([](std::string& value) {
    value.resize(kKept);
    value.append(64, '\x7f');
  });
}

TEST(DamagedStore, AnotherKeysValueIsAnError) {
  std::mutex mutex;
  std::string answer;
  MapStore store({});
  store.on_put = [&](const std::string& key, std::string& value) {
    const std::scoped_lock lock(mutex);
    if (key.ends_with("/answer/1")) answer = value;
    // Well formed, but it says that rank 1 is alone.
    if (key.ends_with("/verdict")) value = answer;
  };
  const std::vector<client::Error> errors =
      RunJob(kLongTimeout, store.callbacks());
  ASSERT_EQ(errors.size(), size_t{kNumRanks});
  for (const client::Error& error : errors)
    EXPECT_EQ(error.code(), COTERIE_CODE_DATA_LOSS) << error.what();
}

TEST(DamagedStore, AnOversizedValueIsAnError) {
  for (const char* ending : {"/answer/1", "/verdict", "/result"}) {
    MapStore store({});
    store.on_put = [&](const std::string& key, std::string& value) {
      if (key.ends_with(ending)) value.resize(kLargestValue + 1);
    };
    const std::vector<client::Error> errors =
        RunJob(kLongTimeout, store.callbacks());
    ASSERT_EQ(errors.size(), size_t{kNumRanks}) << ending;
    for (const client::Error& error : errors) {
      EXPECT_EQ(error.code(), COTERIE_CODE_DATA_LOSS);
      EXPECT_PRED_FORMAT2(testing::IsSubstring, "the limit is", error.what());
    }
    EXPECT_EQ(MapStore::values_on_loan(), 0);
  }
}

TEST(DamagedStore, AJobRunsThoughItsAdvisoryValuesAreDamaged) {
  MapStore store({});
  store.on_put = [](const std::string& key, std::string& value) {
    if (IsAdvisory(key) && key.find("/round/") == std::string::npos)
      value = "garbage";
  };
  for (const client::Error& error : RunJob(kLongTimeout, store.callbacks()))
    ADD_FAILURE() << error.what();
}

// The files with which a job began, as a later job with its key will find them.
class DamagedDirectory : public testing::Test {
 protected:
  DamagedDirectory() {
    MapStore store({});
    std::mutex mutex;
    store.on_put = [&](const std::string& key, const std::string& /*value*/) {
      std::string name = key;
      std::ranges::replace(name, '/', '.');
      const std::scoped_lock lock(mutex);
      for (const char* kind : {"opened", "waiting", "answer", "verdict"}) {
        if (key.find(kind) != std::string::npos) names_.try_emplace(kind, name);
      }
    };
    REQUIRE(RunJob(kLongTimeout, store.callbacks()).empty());

    const client::TemporaryDirectory directory;
    const client::Client client =
        HostClient({{"store_directory", directory.path()}});
    std::array<client::Clique, kNumRanks> cliques;
    InParallel(kNumRanks, [&](int rank) {
      cliques[rank] = client::MakeClique(client, kNumRanks, {rank});
    });
    subfolder_ = fs::directory_iterator(directory.path())->path().filename();
  }

  // Runs a job in a new folder, where `plant` has made the files of `kinds`.
  std::vector<client::Error> RunAmong(
      const std::vector<std::string>& kinds,
      const std::function<void(const fs::path&)>& plant) const {
    const client::TemporaryDirectory directory;
    const fs::path subfolder = directory.path() / subfolder_;
    fs::create_directories(subfolder / "leases");
    // Without a recent lease, the job would remove the files unread.
    std::ofstream(subfolder / "leases/another-machine").close();
    for (const std::string& kind : kinds) plant(subfolder / names_.at(kind));
    client::Options options = kLongTimeout;
    options.emplace_back("store_directory", directory.path());
    return RunJob(options, nullptr);
  }

 private:
  std::map<std::string, std::string> names_;
  fs::path subfolder_;
};

TEST_F(DamagedDirectory, LeftoversThatAreGarbageAreSteppedOver) {
  const std::function<void(const fs::path&)> plants[] = {
      [](const fs::path& path) { std::ofstream(path).close(); },
      [](const fs::path& path) { std::ofstream(path) << "garbage"; },
      [](const fs::path& path) { REQUIRE(mkfifo(path.c_str(), 0600) == 0); }};
  const std::vector<std::string> leftovers[] = {
      {"waiting"},
      {"opened"},
      {"opened", "waiting", "answer"},
      {"opened", "waiting", "answer", "verdict"}};
  for (const auto& plant : plants) {
    for (const std::vector<std::string>& kinds : leftovers) {
      for (const client::Error& error : RunAmong(kinds, plant))
        ADD_FAILURE() << "up to " << kinds.back() << ": " << error.what();
    }
  }
}

TEST_F(DamagedDirectory, AHugeFileIsRefusedUnread) {
  for (const char* kind : {"opened", "verdict"}) {
    const std::vector<client::Error> errors =
        RunAmong({kind}, [](const fs::path& path) {
          std::ofstream(path).close();
          fs::resize_file(path, size_t{1} << 40);  // It has no blocks.
        });
    ASSERT_EQ(errors.size(), size_t{kNumRanks}) << kind;
    for (const client::Error& error : errors) {
      EXPECT_EQ(error.code(), COTERIE_CODE_DATA_LOSS);
      EXPECT_PRED_FORMAT2(testing::IsSubstring, kind, error.what());
    }
  }
}

}  // namespace
}  // namespace coterie::test
