// A store for ranks on several machines that have only the real NCCL in common.
#ifndef COTERIE_CLIENTS_NCCL_REPLICATED_STORE_H_
#define COTERIE_CLIENTS_NCCL_REPLICATED_STORE_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "clients/nccl/real_comm.h"
#include "clients/nccl/waiting.h"
#include "coterie/coterie.h"

namespace coterie::drop_in {

// Every rank has a copy of the store. The ranks exchange their puts in
// *rounds*, each of which is one all-gather of the real NCCL. All copies take
// the puts in one order, and a key keeps its first value.
//
// A round needs every rank, so the store works only while all of them are in
// Serve. At other times the plugin does without it, as when a store is down.
//
// A rank joins a round only when the plugin waits for the store. So NCCL's
// kernel never spins while the plugin sets up the GPU, which could deadlock.
class ReplicatedStore : public std::enable_shared_from_this<ReplicatedStore> {
 public:
  // For Client_Create. The callbacks fail once this object is gone.
  Coterie_Store MakeCallbacks();

  // Collective. Runs `call`, which is a collective call of the plugin, and
  // takes part in rounds until every rank's call has ended. If the rounds fail,
  // or `check` throws, it runs `cancel`, which must end the call.
  void Serve(RealComm& comm, const std::function<void()>& call,
             const std::function<void()>& cancel, const Check& check);

 private:
  void Put(const std::string& key, const std::string& value);
  std::string Get(const std::string& key, Milliseconds timeout);
  void ThrowUnlessServing() const;

  void RunRounds(RealComm& comm, const Check& check);
  std::string AwaitNextPacket(const Check& check);
  // Returns whether all ranks have finished.
  bool Receive(const std::string& packets);
  void ApplyWholePuts(std::string& incoming);
  void SetFlag(bool& flag, bool value);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
  std::multiset<std::string> awaited_keys_;
  // Each rank's puts are a stream of bytes, of which a round carries a part.
  std::string outgoing_;
  std::vector<std::string> incoming_;
  uint64_t num_bytes_put_ = 0;
  uint64_t num_bytes_sent_ = 0;
  uint64_t num_bytes_applied_ = 0;
  bool is_serving_ = false;
  bool has_call_ended_ = false;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_REPLICATED_STORE_H_
