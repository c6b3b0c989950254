// Two frameworks in one process, each with a copy of the plugin. Each test runs
// in a child, so that this process never loads it.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.h"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/require.h"

#define CALL(api, name, ...)                                            \
  [&] {                                                                 \
    Coterie_##name##_Args args = {                                      \
        .struct_size = Coterie_##name##_Args_STRUCT_SIZE, __VA_ARGS__}; \
    REQUIRE((api)->name(&args) == nullptr);                             \
    return args;                                                        \
  }()

namespace coterie::test {
namespace {

const Coterie_Api* ApiOf(void* library) {
  if (library == nullptr) Fail(dlerror());
  return reinterpret_cast<const Coterie_Api* (*)()>(
      dlsym(library, "GetCoterieApi"))();
}

// Leaves its handles alive.
void SumAsRank(const Coterie_Api* api, int32_t rank, const std::string& store) {
  const Coterie_Option options[] = {{"backend", "host"},
                                    {"store_directory", store.c_str()}};
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = 2};
  Coterie_Client* client =
      CALL(api, Client_Create, .options = options, .num_options = 2).client;
  Coterie_Clique* clique =
      CALL(api, Clique_Create, .client = client, .key = &key,
           .local_ranks = &rank, .num_local_ranks = 1)
          .clique;
  Coterie_Communicator* communicator =
      CALL(api, Clique_GetCommunicator, .clique = clique, .rank = rank)
          .communicator;
  int32_t bits = 1 << rank;
  CALL(api, Communicator_AllReduce, .communicator = communicator,
       .send = {&bits, sizeof bits}, .recv = {&bits, sizeof bits}, .count = 1,
       .element_type = COTERIE_TYPE_S32);
  RequireEqual(bits, 3);
}

TEST(LoadOrder, TwoCopiesKeepApartAndCanFormOneClique) {
  const client::TemporaryDirectory folder;
  const char* original = std::getenv("COTERIE_PLUGIN");
  ASSERT_NE(original, nullptr);
  const std::string copy = folder.path() + "/libcoterie.so";
  std::filesystem::copy_file(original, copy);

  for (const int first_scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
    for (const int second_scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
      const client::TemporaryDirectory store;
      ChildProcess process([&] {
        const std::array libraries = {
            dlopen(original, RTLD_NOW | first_scope),
            dlopen(copy.c_str(), RTLD_LAZY | second_scope)};
        const std::array apis = {ApiOf(libraries[0]), ApiOf(libraries[1])};
        REQUIRE(apis[0]->Client_Create != apis[1]->Client_Create);
        const auto sum = [&](int rank) {
          SumAsRank(apis[rank], rank, store.path());
        };
        InParallel(2, sum);
        // The plugin's threads are still running its code.
        for (void* library : libraries) RequireEqual(dlclose(library), 0);
        InParallel(2, sum);
        std::exit(0);
      });
      EXPECT_EQ(process.Wait(), 0) << first_scope << ", " << second_scope;
    }
  }
}

}  // namespace
}  // namespace coterie::test
