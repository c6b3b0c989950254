#include "tests/clients/cli/recorded_job.h"

#include <chrono>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace coterie::cli {
namespace {

void MakeHostCall(RecordedJob::HostCall host_call,
                  Coterie_Communicator* communicator, Coterie_Buffer range) {
  const Coterie_DeviceRequirements requirements = {
      .struct_size = Coterie_DeviceRequirements_STRUCT_SIZE};
  if (host_call == RecordedJob::HostCall::kSymmetricMemory) {
    client::SymmetricMemory_Create(
        {.communicator = communicator, .range = range});
  } else {
    client::DeviceCommunicator_Create(
        {.communicator = communicator, .requirements = &requirements});
  }
}

}  // namespace

RecordedJob::RecordedJob(int num_ranks, const std::string& timeout)
    : ranks_(num_ranks) {
  setenv("COTERIE_PLUGIN", PLUGIN_PATH, 1);
  client_ = client::MakeClient({{"backend", "host"},
                                {"timeout", timeout},
                                {"flight_record_directory", folder()}});
  clique_ = client::MakeClique(client_, num_ranks);
  for (int rank = 0; rank < num_ranks; ++rank) {
    ranks_[rank].stream = client::MakeStream(client_);
    ranks_[rank].communicator = client::GetCommunicator(clique_, rank);
  }
}

void RecordedJob::AllReduce(const std::vector<int>& ranks, uint64_t count) {
  for (const int rank : ranks) {
    auto& [data, stream, communicator] = ranks_[rank];
    client::Communicator_AllReduce({.communicator = communicator.get(),
                                    .send = {data.data(), sizeof data},
                                    .recv = {data.data(), sizeof data},
                                    .count = count,
                                    .element_type = COTERIE_TYPE_F32,
                                    .launch = {.stream = stream.get()}});
  }
}

void RecordedJob::Send(int rank, int peer, uint64_t count) {
  auto& [data, stream, communicator] = ranks_[rank];
  client::Communicator_Send({.communicator = communicator.get(),
                             .send = {data.data(), sizeof data},
                             .count = count,
                             .element_type = COTERIE_TYPE_F32,
                             .peer = peer,
                             .launch = {.stream = stream.get()}});
}

void RecordedJob::Recv(int rank, int peer, uint64_t count) {
  auto& [data, stream, communicator] = ranks_[rank];
  client::Communicator_Recv({.communicator = communicator.get(),
                             .recv = {data.data(), sizeof data},
                             .count = count,
                             .element_type = COTERIE_TYPE_F32,
                             .peer = peer,
                             .launch = {.stream = stream.get()}});
}

void RecordedJob::StartHostCall(int rank, HostCall host_call) {
  // Other ranks' calls change the record too, so this looks only at meetings.
  const auto count_meetings = [&] {
    const std::string record = Snapshot();
    return std::vector<std::string>(absl::StrSplit(record, "_Create")).size();
  };
  const size_t before = count_meetings();
  host_calls_.emplace_back([&own = ranks_[rank], host_call] {
    EXPECT_THROW(MakeHostCall(host_call, own.communicator.get(),
                              {own.data.data(), sizeof own.data}),
                 client::Error);
  });
  while (count_meetings() == before) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void RecordedJob::Finish() {
  host_calls_.clear();
  for (const Rank& rank : ranks_) {
    client::Stream_Synchronize({.stream = rank.stream.get()});
  }
}

void RecordedJob::Cancel() {
  client::Clique_Cancel({.clique = clique_.get()});
  Finish();
}

std::string RecordedJob::Snapshot() const {
  const auto record = client::Clique_GetFlightRecord({.clique = clique_.get()});
  const client::Blob owner(record.blob);
  return {record.json, record.json_size};
}

std::filesystem::path RecordedJob::FileOf(int rank) const {
  return absl::StrCat(folder(), "/coterie-",
                      client::Clique_GetInfo({.clique = clique_.get()}).id,
                      "-rank", rank, ".json");
}

}  // namespace coterie::cli
