// Each rank's last calls, as JSON through the ABI and in files.
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/map_store.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Json RecordOf(Coterie_Clique* clique) {
  const auto record = client::Clique_GetFlightRecord({.clique = clique});
  const client::Blob owner(record.blob);
  return Json::parse(std::string_view(record.json, record.json_size));
}

Json WithoutTimes(Json calls) {
  for (Json& call : calls) {
    REQUIRE(call.at("unix_time_ms") > 0);
    call.erase("unix_time_ms");
  }
  return calls;
}

RANK_TEST(TheFlightRecordSaysWhereARanksWaitsEnd,
          target.Name() == "host_processes_3") {
  rank.Rejoin(Patient());
  if (rank.index() == 2) {
    const auto awaited_by = [&](int waiter) {
      return RecordOf(rank.clique())
          .at("ranks")
          .at(waiter)
          .at("awaited_devices");
    };
    for (int i = 0; i < 200 && awaited_by(0) != Json::array({2}); ++i)
      LetAWaitBegin();
    RequireEqual(awaited_by(0), Json::array({2}));
    RequireEqual(awaited_by(2), Json::array());
    client::Clique_Cancel({.clique = rank.clique()});
    return;
  }
  RequireError(COTERIE_CODE_CANCELLED, {}, [&] {
    client::Communicator_Recv({.communicator = rank.communicator(),
                               .element_type = COTERIE_TYPE_U8,
                               .peer = rank.index() + 1});
  });
}

RANK_TEST(TheFlightRecordListsEveryRanksCalls,
          HasThreeRanks(target) && !target.spans_machines()) {
  rank.Rejoin();
  Check(rank, {.type = COTERIE_TYPE_S32,
               .reduction = COTERIE_REDUCTION_MAX,
               .count = 7});
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {}, [&] {
    Submit(rank, {.count = 1}, {}, {}, rank.device().launch());
  });
  Json expected = Json::parse(R"([
      {"kind": "collective", "sequence": 1, "op": "all_reduce",
       "dtype": "s32", "count": 7, "reduction": "max"}])");
  Check(rank, {.operation = Operation::kBroadcast, .count = 8, .root = 2});
  Check(rank, {.operation = Operation::kSendRecv, .count = 9});
  const Json more = Json::parse(R"([
        {"kind": "collective", "sequence": 2, "op": "broadcast",
         "dtype": "f32", "count": 8, "root": 2},
        {"kind": "transfer", "sequence": 1, "op": "send",
         "dtype": "f32", "count": 9, "peer": 2},
        {"kind": "transfer", "sequence": 1, "op": "recv",
         "dtype": "f32", "count": 9, "peer": 0}])");
  expected.insert(expected.end(), more.begin(), more.end());
  rank.Barrier();

  const Json record = RecordOf(rank.clique());
  RequireEqual(record.at("format"), "coterie.flight_record");
  RequireEqual(record.at("clique").at("id"),
               client::Clique_GetInfo({.clique = rank.clique()}).id);
  REQUIRE(record.at("failure").is_null());
  RequireEqual(record.at("ranks").size(), 3U);
  const Json& middle = record.at("ranks").at(1);
  RequireEqual(middle.at("rank"), 1);
  RequireEqual(middle.at("state"), "alive");
  RequireEqual(WithoutTimes(middle.at("calls")), expected);
  rank.Barrier();
}

// Another thread reads all the while, and must never see a torn entry.
RANK_TEST(TheFlightRecordKeepsTheLast256Calls,
          target.num_ranks == 1 && !target.reproducible) {
  constexpr size_t kNumCalls = 600;
  rank.Rejoin();
  const auto calls = [&] {
    Json listed = RecordOf(rank.clique()).at("ranks").at(0).at("calls");
    for (const Json& call : listed)
      RequireEqual(call.at("count"), call.at("sequence"));
    return listed;
  };
  auto reader = std::async(std::launch::async, [&] {
    for (int i = 0; i < 3; ++i) calls();
  });
  const client::Device::Memory memory = rank.Allocate(kNumCalls);
  for (size_t count = 1; count <= kNumCalls; ++count) {
    Submit(rank, {.type = COTERIE_TYPE_U8, .count = count},
           {memory.get(), count}, {memory.get(), count},
           rank.device().launch());
  }
  reader.get();
  size_t sequence = kNumCalls - 256;
  for (const Json& call : calls())
    RequireEqual(call.at("sequence"), ++sequence);
  RequireEqual(sequence, kNumCalls);
  rank.device().Synchronize();
}

RANK_TEST(AFailureWritesTheFlightRecords, HasThreeRanks(target)) {
  const client::TemporaryDirectory parent;
  const fs::path folder = parent.path() + "/new \"%s\" Ünï";
  const client::Client client =
      rank.MakeClient({{"flight_record_directory", folder}});
  const client::Clique clique = Form(rank, client);
  RequireSums(rank, clique);
  REQUIRE(fs::is_empty(folder));
  // With nowhere to write, a rank still learns of the failure.
  if (rank.index() == 2) fs::remove(folder);
  rank.Barrier();
  if (rank.index() == 1) client::Clique_Abort({.clique = clique.get()});
  rank.Barrier();
  const client::Error error = RequireError(COTERIE_CODE_ABORTED, {},
                                           [&] { AwaitFailure(clique.get()); });
  if (rank.index() == 2) return;

  std::set<int> written;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const fs::path& file = entry.path();
    const Json record = Json::parse(std::ifstream(file));
    RequireEqual(record.at("failure"),
                 Json{{"code", "ABORTED"},
                      {"message", error.what()},
                      {"ranks_at_fault", Json::array({1})},
                      {"devices_at_fault", Json::array({1})},
                      {"is_deadlock", false}});
    const Json& about = record.at("ranks").at(0);
    RequireEqual(about.at("calls").size(), 1U);
    RequireEqual(file.filename(), Cat("coterie-", IdOf(clique), "-rank",
                                      about.at("rank"), ".json"));
    written.insert(about.at("rank").get<int>());
  }
  // The rank at fault might have been unable to write its own. Only its
  // machine has its calls.
  const bool is_apart = rank.target().machines.starts_with("ab");
  REQUIRE(written == std::set{rank.index(), is_apart ? rank.index() : 1});
}

RANK_TEST(HostileTextInAFlightRecordStaysText,
          target.Name() == "host_threads_1") {
  const std::string hostile = "\"}, \"ranks\": [] \\ \n\x01\x1b[2J %n ";
  MapStore store({});
  store.outage_message = hostile + "\xff";
  const client::Client client = client::MakeClient(
      {{"backend", rank.target().backend}}, store.callbacks());
  auto other = std::async(std::launch::async,
                          [&] { return client::MakeClique(client, 2, {0}); });
  const client::Clique clique = client::MakeClique(client, 2, {1});
  other.wait();
  store.puts_fail = true;
  RequireError(COTERIE_CODE_UNAVAILABLE, {store.outage_message},
               [&] { Split(clique.get(), {}); });

  const Json record = RecordOf(clique.get());
  const auto message = record.at("failure").at("message").get<std::string>();
  REQUIRE(message.find(hostile + "\uFFFD") != std::string::npos);
  RequireEqual(WithoutTimes(record.at("ranks").at(1).at("calls")),
               Json::parse(R"([
                   {"kind": "meeting", "sequence": 1, "op": "Clique_Split"}])"));
}

}  // namespace
}  // namespace coterie::test
