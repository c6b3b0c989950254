// One rank's view of a test: its device, its communicator, and a barrier that
// does not depend on the plugin.
#ifndef COTERIE_TESTS_SUPPORT_RANK_H_
#define COTERIE_TESTS_SUPPORT_RANK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/arena.h"
#include "tests/support/channel.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {

// What the ranks of one process share.
struct Process {
  Target target;
  std::string store_directory;
  client::Client client;
  client::Clique clique;
};

// For the rank's own thread only. Every rank must call the members that are
// marked collective.
class Rank {
 public:
  Rank(Process& process, int index, const Channel& channel);

  int index() const { return index_; }
  int size() const { return target().num_ranks; }
  const Target& target() const { return process_.target; }

  int device_ordinal() const { return device_ordinal_; }
  client::Device& device() const { return *device_; }
  Coterie_Client* client() const { return process_.client.get(); }
  Coterie_Clique* clique() const { return process_.clique.get(); }
  Coterie_Communicator* communicator() const { return communicator_.get(); }

  // Whether the clique has the backend `name` among its working paths.
  bool HasPath(std::string_view name) const;

  // Whether NCCL is the clique's only path, and so gives its kernel arguments.
  bool HasOnlyNccl() const;

  // How the latest call was carried out, such as "host/one_shot".
  std::string LastAlgorithm() const;

  // Collective.
  void Barrier() const;

  // Collective. Replaces the client and the clique, for the rest of this test,
  // by ones with further options. A test that poisons its clique starts here.
  void Rejoin(const client::Options& options = {},
              Coterie_FailureCallback on_failure = nullptr);

  // A client of this rank's own, which can meet the other ranks' such clients.
  client::Client MakeClient(client::Options options = {},
                            Coterie_FailureCallback on_failure = nullptr) const;

  // One of two streams of the plugin's. CUDA deals out its hardware queues in
  // turn, so these are made along with the devices' streams: a later one might
  // share a queue with another rank's, and wait behind a spinning kernel.
  // Only targets of up to 8 ranks have them.
  Coterie_Stream* side_stream(int index = 0) const {
    REQUIRE(side_streams_.at(index) != nullptr);
    return side_streams_.at(index).get();
  }

  // Collective, since making a stream may wait for the whole device.
  client::Stream MakeStream() const;

  // Memory from an arena: plain malloc's or cuMemAlloc's, unless a
  // SymmetricArena is in force.
  client::Device::Memory Allocate(size_t size) {
    return arena_->Allocate(size);
  }
  size_t arena_size() const { return arena_size_; }
  bool arena_is_symmetric() const { return arena_ != &plain_arena_; }

  // A new seed at each call, in the same sequence on every rank.
  uint64_t NextSeed();

  // Collective. Runs `body` on a healthy clique with the target's options.
  void RunTest(std::string_view name, void (*body)(Rank&));

 private:
  friend class SymmetricArena;

  client::Options WithTargetOptions(client::Options options) const;

  Process& process_;
  const int index_;
  const Channel& channel_;
  const int device_ordinal_;
  const std::unique_ptr<client::Device> device_;

  std::array<client::Stream, 2> side_streams_;
  const size_t arena_size_;
  const client::Device::Memory plain_memory_;
  Arena plain_arena_;
  Arena* arena_ = &plain_arena_;

  client::Communicator communicator_;
  int64_t cliques_joined_ = 0;
  bool clique_is_reusable_ = false;
  uint64_t seed_ = 0;
};

// While it lives, the rank allocates from `range`, which the caller registers.
class SymmetricArena {
 public:
  SymmetricArena(Rank& rank, Coterie_Buffer range)
      : rank_(rank), arena_(range) {
    rank_.arena_ = &arena_;
  }
  ~SymmetricArena() { rank_.arena_ = &rank_.plain_arena_; }

 private:
  Rank& rank_;
  Arena arena_;
};

// A further clique of the same ranks, whose handles are all this rank's own.
struct OwnClique {
  // Collective.
  explicit OwnClique(const Rank& rank);

  client::Client client;
  client::Clique clique;
  client::Communicator communicator;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_RANK_H_
