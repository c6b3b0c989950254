// One rank's end of the clique that serves a communicator.
#ifndef COTERIE_CLIENTS_NCCL_SERVED_COMM_H_
#define COTERIE_CLIENTS_NCCL_SERVED_COMM_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "clients/nccl/call.h"
#include "clients/nccl/gpu.h"
#include "clients/nccl/launcher.h"
#include "clients/nccl/real_comm.h"
#include "clients/nccl/replicated_store.h"
#include "clients/nccl/stream_gate.h"
#include "clients/nccl/waiting.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {

// It has a client of its own, so that its creation can be cancelled alone.
// Thread-safe, but only calls that are under way may overlap Close.
class ServedComm {
 public:
  struct Setup {
    Gpu gpu;
    int rank;
    std::vector<int64_t> device_ids;  // One for each rank.
    client::Options options;
    Milliseconds timeout;
    // If set, the ranks bootstrap through this communicator, which must outlast
    // every call of MakeSymmetric. Otherwise `options` names a folder.
    RealComm* store_carrier;
  };

  // Collective. Creates the clique.
  ServedComm(const Setup& setup, const Check& check);

  // Throws the clique's failure.
  void CheckHealth() const;
  bool has_failed() const;

  // The operators of pre-multiplied sums.
  ncclRedOp_t AddFactor(const Factor& factor);
  void RemoveFactor(ncclRedOp_t reduction);
  // If the call names such an operator, gives it the factor in its place.
  void ResolveReduction(Call& call);

  // A launch has three steps. Gather returns the stream for Launch, and makes
  // it wait for the streams that the calls name. Scatter then makes those wait
  // for the launch. Both must run on the program's own thread.
  CUstream GatherStreams(std::span<const Call> calls);
  void Launch(std::span<Call> calls, CUstream stream);
  void ScatterStreams(std::span<const Call> calls, CUstream stream) const;

  // Collective. Makes a range symmetric. Returns null on all ranks if the
  // plugin cannot, and calls then treat the range as any other memory.
  client::SymmetricMemory MakeSymmetric(void* data, size_t size,
                                        const Check& check);

  // Waits for the work that has been launched, and throws if any has failed.
  void Flush();
  // Fails the clique on all ranks, and so ends its work.
  void Stop();
  // Like Stop, if this rank has work that does not end at once. Programs also
  // abort a communicator just to be rid of it, while other ranks still finish
  // their last call. Wait for the result, which is ready once the work has
  // ended, before freeing anything of the clique.
  [[nodiscard]] std::shared_future<void> StopUnlessIdle();
  // Frees the plugin's handles. Later calls are refused.
  void Close();

 private:
  std::unique_lock<std::mutex> LockWhileOpen();
  CUstream OwnStream();
  void AwaitWork();

  const Gpu gpu_;
  RealComm* const store_carrier_;
  const std::shared_ptr<ReplicatedStore> store_;  // Null with no carrier.
  const std::shared_ptr<StreamGate> gate_;
  client::Client client_;
  client::Clique clique_;

  // Held during the calls on the communicator, which takes one at a time.
  std::mutex mutex_;
  client::Communicator communicator_;
  std::optional<Launcher> launcher_;
  client::Stream own_stream_;  // Made when first needed.
  bool has_launched_ = false;
  std::map<int, Factor> factors_;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_SERVED_COMM_H_
