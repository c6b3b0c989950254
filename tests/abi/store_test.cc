// How ranks with separate clients find each other.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {
namespace {

namespace fs = std::filesystem;

// A job of three new clients that uses one key several times.
void RunJobOnStore(const client::Options& options,
                   const Coterie_Store* store = nullptr) {
  const client::Client a = HostClient(options, store);
  const client::Client b = HostClient(options, store);
  const client::Client c = HostClient(options, store);
  RequireCliqueOf({&a, &b, &c});
  RequireCliqueOf({&a, &b, &c});
  RequireCliqueOf({&c, &a, &b});
}

TEST(CallbackStore, WorksWithEveryKindOfStore) {
  for (const bool has_get : {false, true}) {
    for (const bool write_once : {false, true}) {
      for (const bool can_delete : {false, true}) {
        SCOPED_TRACE(Cat("has_get ", has_get, ", write_once ", write_once,
                         ", can_delete ", can_delete));
        const MapStore store({has_get, write_once, can_delete});
        RunJobOnStore({}, store.callbacks());
        RunJobOnStore({}, store.callbacks());
        EXPECT_EQ(MapStore::values_on_loan(), 0);
      }
    }
  }
}

TEST(CallbackStore, ARankThatRetriesARegroupingFindsTheOthers) {
  for (const auto fails : {&MapStore::puts_fail, &MapStore::gets_fail}) {
    MapStore store({});
    std::barrier together(2);
    InParallel(2, [&](int32_t rank) {
      const client::Client client = HostClient({}, store.callbacks());
      const Coterie_CliqueKey key = {
          .struct_size = Coterie_CliqueKey_STRUCT_SIZE, .num_devices = 2};
      const client::Clique old(client::Clique_Create({.client = client.get(),
                                                      .key = &key,
                                                      .local_ranks = &rank,
                                                      .num_local_ranks = 1})
                                   .clique);
      const auto regroup = [&] {
        return client::Clique(
            client::Clique_Regroup({.clique = old.get()}).new_clique);
      };
      together.arrive_and_wait();
      if (rank == 1) {
        store.*fails = true;
        RequireError(COTERIE_CODE_UNAVAILABLE, {MapStore::kOutage}, regroup);
        store.*fails = false;
      }
      together.arrive_and_wait();
      const client::Clique fresh = regroup();
      RequireEqual(
          client::Clique_GetInfo({.clique = fresh.get()}).key->num_devices, 2U);
      together.arrive_and_wait();
    });
  }
}

TEST(CallbackStore, BeatsTheDirectory) {
  const MapStore store({});
  const client::TemporaryDirectory directory;
  RunJobOnStore({{"store_directory", directory.path()}}, store.callbacks());
  EXPECT_TRUE(fs::is_empty(directory.path()));
}

TEST(CallbackStore, PassesOnItsErrorsAndRecovers) {
  for (const auto fails : {&MapStore::puts_fail, &MapStore::gets_fail}) {
    MapStore store({});
    const client::Client client = HostClient({}, store.callbacks());
    store.*fails = true;
    RequireError(COTERIE_CODE_UNAVAILABLE, {MapStore::kOutage},
                 [&] { client::MakeClique(client, 2, {0}); });
    store.*fails = false;
    RequireCliqueOf({&client, &client});
  }
}

TEST(CallbackStore, WaitsEndAtTheDeadline) {
  for (const bool has_get : {false, true}) {
    const MapStore store({.has_get = has_get});
    const client::Client client =
        HostClient({{"timeout", "100ms"}}, store.callbacks());
    for (const int rank : {0, 1}) {
      const auto create = [&] { client::MakeClique(client, 2, {rank}, rank); };
      RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, create),
                   {1 - rank});
    }
  }
}

TEST(CallbackStore, NeedsItsSizeAndTwoCallbacks) {
  const MapStore store({});
  const auto refuses = [](const char* field, const Coterie_Store& callbacks) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {field},
                 [&] { HostClient({}, &callbacks); });
  };
  Coterie_Store bad = *store.callbacks();
  bad.put = nullptr;
  refuses("put", bad);
  bad = *store.callbacks();
  bad.try_get = nullptr;
  refuses("try_get", bad);
  bad = *store.callbacks();
  bad.struct_size = COTERIE_SIZE_THROUGH(Coterie_Store, get) - 1;
  refuses("struct_size", bad);
}

TEST(CallbackStore, FromTheFirstReleaseIsNeverAskedToDelete) {
  const MapStore store({});
  Coterie_Store old = *store.callbacks();
  old.struct_size = COTERIE_SIZE_THROUGH(Coterie_Store, get);
  old.delete_key = [](Coterie_Store_Delete_Args*) -> Coterie_Error* {
    std::abort();
  };
  RunJobOnStore({}, &old);
}

TEST(DirectoryStore, IsNotMisledByAnEarlierJob) {
  const client::TemporaryDirectory directory;
  RunJobOnStore({{"store_directory", directory.path()}});
  RunJobOnStore({{"store_directory", directory.path()}});
}

bool HoldsAFile(const std::string& directory) {
  std::error_code changed_meanwhile;
  for (fs::recursive_directory_iterator entry(directory, changed_meanwhile),
       end;
       !changed_meanwhile && entry != end; entry.increment(changed_meanwhile)) {
    if (entry->is_regular_file(changed_meanwhile)) return true;
  }
  return false;
}

TEST(DirectoryStore, IsNotMisledByAKilledJob) {
  // Threads of earlier cases may still be running.
  if (kSanitized)
    GTEST_SKIP()
        << "a sanitizer cannot follow a fork of a process with threads";
  for (const int rank : {0, 2}) {
    const client::TemporaryDirectory directory;
    const client::Options options = {{"store_directory", directory.path()}};
    const pid_t job = fork();
    if (job == 0) {
      [&]() noexcept { client::MakeClique(HostClient(options), 3, {rank}); }();
      std::abort();
    }
    while (!HoldsAFile(directory.path())) {
      ASSERT_EQ(waitpid(job, nullptr, WNOHANG), 0) << "the job ended by itself";
      std::this_thread::yield();
    }
    kill(job, SIGKILL);
    waitpid(job, nullptr, 0);
    RunJobOnStore(options);
  }
}

TEST(DirectoryStore, MakesItsFolderWhateverTheName) {
  const client::TemporaryDirectory parent;
  const std::string path =
      Cat(parent.path(), "/Ünï code/%s $HOME*?'\"\\/", std::string(200, 'X'));
  RunJobOnStore({{"store_directory", path + "/"}});
  EXPECT_TRUE(fs::is_directory(path));
}

TEST(DirectoryStore, NamesAPathThatCannotBeAFolder) {
  const client::TemporaryDirectory parent;
  const std::string file = parent.path() + "/file";
  std::ofstream(file) << "in the way";
  try {
    RunJobOnStore({{"store_directory", file}});
    ADD_FAILURE() << "a file was taken for a folder";
  } catch (const client::Error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, file, error.what());
  }
}

}  // namespace
}  // namespace coterie::test
