// A clique of the real plugin that leaves flight records in a temporary folder.
#ifndef COTERIE_TESTS_CLIENTS_CLI_RECORDED_JOB_H_
#define COTERIE_TESTS_CLIENTS_CLI_RECORDED_JOB_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

// Each rank has a stream, so calls return at once and few tests need a
// deadline.
class RecordedJob {
 public:
  enum class HostCall { kSymmetricMemory, kDeviceCommunicator };

  explicit RecordedJob(int num_ranks, const std::string& timeout = "1m");

  void AllReduce(const std::vector<int>& ranks, uint64_t count = 4);
  void Send(int rank, int peer, uint64_t count = 4);
  void Recv(int rank, int peer, uint64_t count = 4);
  Coterie_Communicator* communicator(int rank) const {
    return ranks_[rank].communicator.get();
  }
  Coterie_Launch launch(int rank) const {
    return {.stream = ranks_[rank].stream.get()};
  }
  // For a host call that will fail. Returns once the rank has entered it.
  void StartHostCall(int rank, HostCall host_call);

  // Waits for all the calls so far, so they must be able to end or fail.
  void Finish();
  // Poisons the clique, which writes the records.
  void Cancel();

  // What Clique_GetFlightRecord gives.
  std::string Snapshot() const;
  const std::string& folder() const { return folder_.path(); }
  std::filesystem::path FileOf(int rank) const;

 private:
  struct Rank {
    std::array<float, 8> data = {};
    client::Stream stream;
    client::Communicator communicator;
  };

  client::TemporaryDirectory folder_;
  client::Client client_;
  client::Clique clique_;
  std::vector<Rank> ranks_;
  std::vector<std::jthread> host_calls_;
};

}  // namespace coterie::cli

#endif  // COTERIE_TESTS_CLIENTS_CLI_RECORDED_JOB_H_
