// Records the keys that two members write while their clique is created, used
// and failed, and the shared memory that they map.
#include <cstdint>
#include <fstream>
#include <iostream>
#include <latch>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "clients/common/device.h"
#include "runtime/base/posix.h"
#include "runtime/bootstrap/contribution.h"
#include "runtime/bootstrap/messages.h"
#include "tests/protocol/record_protocol.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr int kNumMembers = 2;
constexpr size_t kValueChecksumSize = 16;

// Replaces the parts that differ between runs: random tokens, and the rank that
// reports, which depends on who notices a failure first.
std::string WithoutRandomParts(const std::string& key) {
  std::vector<std::string> parts = absl::StrSplit(key, '/');
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].size() == kRandomTokenSize || parts[i - 1] == "report")
      parts[i] = "*";
  }
  return absl::StrJoin(parts, "/");
}

// The part of a value that the schema does not describe, and that is the same
// in every run: the text that ranks compare.
std::string ComparedText(const std::string& key, absl::string_view value) {
  // These hold a value with a fixed checksum, and the digest of a launch.
  if (key.ends_with("/confirmation")) return std::string(value);
  value.remove_suffix(kValueChecksumSize);
  if (key.find("/stall/") != std::string::npos) return std::string(value);

  const Contributions parsed = ParseContributions(value, kNumMembers);
  if (!parsed.ok()) return "";
  const auto member = ParseMessage<messages::MemberInfo>(parsed->at(0).payload);
  return member.ok() ? member->shared_options() : parsed->at(0).phase;
}

// A store that prints what was written to it when it is destroyed.
class RecordingStore {
 public:
  explicit RecordingStore(std::string scenario, MapStore::Manners manners = {})
      : scenario_(std::move(scenario)), store_(manners) {
    store_.on_put = [this](const std::string& key, const std::string& value) {
      // Members compare their sizes only if one of them happens to be slow.
      if (key.starts_with("coterie/sizes/") && scenario_ != "wrong_size")
        return;
      const std::scoped_lock lock(mutex_);
      const std::string text = ComparedText(key, value);
      writes_.insert(absl::StrCat(WithoutRandomParts(key),
                                  text.empty() ? "" : " = ", text));
      if (on_stall_ != nullptr && key.find("/stall/") != std::string::npos)
        std::exchange(on_stall_, nullptr)->count_down();
    };
  }

  ~RecordingStore() {
    for (const std::string& write : writes_)
      std::cout << "store " << scenario_ << ": " << write << "\n";
  }

  client::Client MakeClient(client::Options options) const {
    options.emplace_back("job_id", "fingerprint");
    return client::MakeClient(options, store_.callbacks());
  }

  void CountDownOnStall(std::latch& latch) {
    const std::scoped_lock lock(mutex_);
    on_stall_ = &latch;
  }

 private:
  const std::string scenario_;
  MapStore store_;
  std::mutex mutex_;
  std::set<std::string> writes_;
  std::latch* on_stall_ = nullptr;
};

void RecordHealthyClique(const std::string& backend) {
  RecordingStore store(backend);
  ForEachRank(kNumMembers, [&](int rank) {
    const client::Client client = store.MakeClient({{"backend", backend}});
    const int ordinal = backend == "host" ? 0 : rank;
    const client::Clique clique =
        MakeCliqueOn(client, kNumMembers, {rank}, {ordinal});
    const client::Communicator communicator =
        client::GetCommunicator(clique, rank);

    constexpr size_t kSize = 4096;
    const auto allocated = client::Allocation_Create(
        {.client = client.get(), .size = kSize, .device_ordinal = ordinal});
    const client::Allocation allocation(allocated.allocation);
    const Coterie_Buffer range = {allocated.data, kSize};
    const client::SymmetricMemory memory(
        client::SymmetricMemory_Create(
            {.communicator = communicator.get(), .range = range})
            .symmetric_memory);
    const client::KernelMetadata metadata(
        client::KernelMetadata_Create({.communicator = communicator.get(),
                                       .parameters = &range,
                                       .num_parameters = 1})
            .metadata);

    const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                   .num_devices = kNumMembers,
                                   .communication_id = 1};
    const Coterie_CliqueKey* keys[] = {&key};
    Coterie_Clique* child = nullptr;
    client::Clique_Split({.clique = clique.get(),
                          .keys = keys,
                          .num_keys = 1,
                          .children = &child});
    const client::Clique owned_child(child);
  });
}

// On a store whose second put replaces the first, so that members have to agree
// on values.
void RecordRegroup() {
  RecordingStore store("regroup", {.write_once = false});
  ForEachRank(kNumMembers, [&](int rank) {
    const client::Client client = store.MakeClient({{"backend", "host"}});
    const client::Clique clique =
        client::MakeClique(client, kNumMembers, {rank});
    const client::Clique regrouped(
        client::Clique_Regroup({.clique = clique.get()}).new_clique);
  });
}

void RecordWrongSize() {
  RecordingStore store("wrong_size");
  ForEachRank(kNumMembers, [&](int rank) {
    const client::Client client = store.MakeClient({{"backend", "host"}});
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"size of the clique"}, [&] {
      client::MakeClique(client, kNumMembers + rank, {rank});
    });
  });
}

// Two machines make different calls. Rank 1 makes its call only once rank 0 has
// noticed the stall and written to the store, so the order is always the same.
void RecordFailureAcrossMachines() {
  RecordingStore store("failure");
  std::latch created(kNumMembers);
  std::latch stalled(1);
  std::latch failed(kNumMembers);
  ForEachRank(kNumMembers, [&](int rank) {
    const client::Client client = store.MakeClient(
        {{"backend", "nccl"}, {"machine_name", std::to_string(rank)}});
    const auto device = client::MakeCudaDevice(rank);
    const client::Device::Memory data = device->Allocate(1024);
    const client::Clique clique =
        MakeCliqueOn(client, kNumMembers, {rank}, {rank});
    const client::Communicator communicator =
        client::GetCommunicator(clique, rank);
    created.arrive_and_wait();
    rank == 0 ? store.CountDownOnStall(stalled) : stalled.wait();
    const size_t count = 1 + rank;
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"disagree"}, [&] {
      client::Communicator_AllReduce({.communicator = communicator.get(),
                                      .send = {data.get(), 4 * count},
                                      .recv = {data.get(), 4 * count},
                                      .count = count,
                                      .element_type = COTERIE_TYPE_F32,
                                      .launch = device->launch()});
      device->Synchronize();
      client::Clique_CheckHealth({.clique = clique.get()});
    });
    failed.arrive_and_wait();
  });
}

// Prints the sizes of the shared memory that a `host` clique maps. No other
// clique may exist, and the fake NCCL makes some of its own.
void PrintSharedMappings() {
  const client::Clique clique =
      client::MakeClique(client::MakeClient({{"backend", "host"}}), 3);
  std::multiset<uint64_t> sizes;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:coterie ") == std::string::npos) continue;
    uint64_t begin = 0;
    uint64_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> begin >> dash >> end;
    sizes.insert(end - begin);
  }
  std::cout << "memory mappings: " << absl::StrJoin(sizes, " ") << "\n";
}

}  // namespace

void PrintStoreUsage() {
  PrintSharedMappings();
  for (const char* backend : {"host", "peer", "nccl", "cuda"})
    RecordHealthyClique(backend);
  RecordRegroup();
  RecordWrongSize();
  RecordFailureAcrossMachines();
}

}  // namespace coterie::test
