// What a clique across machines does to its process, and how it is set up. The
// machines are threads with different machine_names, on loopback. Each case
// runs in a child process, in which UCX has not been loaded.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/support/child_process.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {
namespace {

// A clique of two machines with `num_each` consecutive ranks on each.
struct TwoMachines {
  explicit TwoMachines(const client::Options& options = {},
                       int its_num_each = 1)
      : num_each(its_num_each) {
    const auto join = [&](int machine) {
      client::Options all = options;
      all.insert(all.end(), {{"backend", "host"},
                             {"log_level", "error"},
                             {"machine_name", Cat(machine)},
                             {"store_directory", store.path()}});
      std::vector<int32_t> ranks(num_each);
      std::iota(ranks.begin(), ranks.end(), machine * num_each);
      return client::MakeClique(client::MakeClient(all), 2 * num_each, ranks);
    };
    auto second = std::async(std::launch::async, join, 1);
    cliques[0] = join(0);
    cliques[1] = second.get();
  }

  // Every rank but `absent` adds its number. Throws a rank's failure.
  void Sum(int absent = -1, size_t count = 1) const {
    std::vector<std::future<void>> calls;
    for (int rank = 0; rank < 2 * num_each; ++rank) {
      if (rank == absent) continue;
      calls.push_back(std::async(std::launch::async, [=, this] {
        std::vector<int32_t> sums(count, rank);
        const size_t size = count * sizeof(int32_t);
        client::Communicator_AllReduce(
            {.communicator =
                 client::GetCommunicator(cliques[rank / num_each], rank).get(),
             .send = {sums.data(), size},
             .recv = {sums.data(), size},
             .count = count,
             .element_type = COTERIE_TYPE_S32});
        REQUIRE(sums ==
                std::vector<int32_t>(count, num_each * (2 * num_each - 1)));
      }));
    }
    for (auto& call : calls) call.get();
  }

  int num_each;
  client::TemporaryDirectory store;
  client::Clique cliques[2];
};

// The local addresses of this process's listening TCP sockets, in the form of
// /proc/net/tcp.
std::vector<std::string> FindListeners() {
  std::set<std::string> own;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    own.insert(std::filesystem::read_symlink(entry, ignored));
  }
  std::vector<std::string> addresses;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
      std::istringstream words(line);
      std::vector<std::string> fields(10);
      for (std::string& field : fields) words >> field;
      if (fields[3] == "0A" && own.contains(Cat("socket:[", fields[9], "]")))
        addresses.push_back(fields[1]);
    }
  }
  return addresses;
}

// The signal handlers, the environment, and the start of the code of mmap.
std::string DescribeProcess() {
  std::ostringstream text;
  for (int number = 1; number < 32; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    text << reinterpret_cast<void*>(action.sa_handler) << " ";
  }
  for (char** variable = environ; *variable != nullptr; ++variable)
    text << *variable << "\n";
  text.write(static_cast<const char*>(dlsym(RTLD_DEFAULT, "mmap")), 16);
  return text.str();
}

bool IsUcxLoaded() {
  std::ostringstream mappings;
  mappings << std::ifstream("/proc/self/maps").rdbuf();
  return mappings.str().find("libucp") != std::string::npos;
}

void InChild(const std::function<void()>& body) {
  EXPECT_EQ(ChildProcess(body).Wait(), 0);
}

TEST(NetworkProcess, LoadsUcxAndListensOnlyWhileACliqueSpansMachines) {
  InChild([] {
    const client::Client client = client::MakeClient({{"backend", "host"}});
    const client::Clique local = client::MakeClique(client, 2);
    REQUIRE(!IsUcxLoaded() && FindListeners().empty());
    const std::string before = DescribeProcess();
    {
      const TwoMachines machines;
      machines.Sum();
      REQUIRE(IsUcxLoaded() && DescribeProcess() == before);
      RequireEqual(FindListeners().size(), size_t{2});
      for (const std::string& address : FindListeners())
        REQUIRE(address.starts_with("0100007F:"));
    }
    REQUIRE(FindListeners().empty());
  });
}

TEST(NetworkProcess, SaysWhatToInstallWithoutUcx) {
  InChild([] {
    RequireError(
        COTERIE_CODE_FAILED_PRECONDITION,
        {"/no/libucp.so.0", "libucx0", "coterie[ucx]"}, [] {
          TwoMachines(client::Options{{"ucx_library", "/no/libucp.so.0"}});
        });
    RequireError(
        COTERIE_CODE_FAILED_PRECONDITION, {"has no ucp_get_version"},
        [] { TwoMachines(client::Options{{"ucx_library", "libm.so.6"}}); });
  });
}

TEST(NetworkProcess, TakesAnInterfaceAsPeopleTypeIt) {
  InChild([] {
    const TwoMachines machines(
        client::Options{{"Network-Interface", " LO ,\r\n"}});
    machines.Sum();
    const auto info =
        client::Clique_GetInfo({.clique = machines.cliques[0].get()});
    RequireEqual(std::string(info.topology), "cpu_machines");
    REQUIRE(std::strstr(info.paths[0].detail, " on lo,") != nullptr);
    RequireError(
        COTERIE_CODE_INVALID_ARGUMENT,
        {"network_interface", "\"eth77\"", "are lo"}, [] {
          TwoMachines(client::Options{{"network_interface", "lo,eth77"}});
        });
  });
}

TEST(NetworkProcess, RefusesToUseUcxInAForkedChild) {
  if (kSanitized)
    GTEST_SKIP() << "sanitizers do not allow threads after such a fork";
  InChild([] {
    const TwoMachines machines;
    InChild([] {
      RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"was forked"},
                   [] { TwoMachines(); });
    });
    REQUIRE(!testing::Test::HasFailure());
    machines.Sum();
  });
}

// A mask of 64 bits does not hold these ranks.
TEST(NetworkProcess, SumsAndBlamesBeyondRank63) {
  InChild([] {
    const TwoMachines machines(client::Options(), 34);
    machines.Sum();
    machines.Sum(/*absent=*/-1, /*count=*/50'000);
    client::Clique_SetTimeout(
        {.clique = machines.cliques[0].get(), .timeout_ms = 1000});
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                              [&] { machines.Sum(/*absent=*/66); }),
                 {66});
  });
}

}  // namespace
}  // namespace coterie::test
