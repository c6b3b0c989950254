// One rank's part in a case: its inputs, its call, and the check of its output.
#ifndef COTERIE_CLIENTS_CLI_BENCH_WORKLOAD_H_
#define COTERIE_CLIENTS_CLI_BENCH_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "clients/cli/bench/case.h"
#include "clients/cli/support/pattern.h"
#include "clients/common/device.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

// A rank's buffers. They are allocated once for all cases, because a rank may
// not allocate while collectives are in flight (see client::Device).
struct Buffers {
  // Allocates ordinary device memory.
  Buffers(client::Device& device, size_t capacity);
  // Allocates from the plugin, whose memory can be registered as symmetric
  // memory across processes too.
  Buffers(const client::Client& client, int device_ordinal, size_t capacity);
  // Refers to memory that stays the caller's.
  Buffers(std::byte* send_data, std::byte* recv_data);

  client::Device::Memory send;
  client::Device::Memory recv;
  // What put_signal needs: the registration of `recv`, and one signal.
  Coterie_SymmetricMemory* recv_memory = nullptr;
  Coterie_Signals* signals = nullptr;
};

// Not thread-safe. The device and the buffers' memory must outlive the
// workload.
class Workload {
 public:
  static constexpr int kRoot = 0;

  Workload(const Case& spec, int rank, client::Device& device,
           const Buffers& buffers);

  // Writes the inputs of `round`, and fills the output with the complement of
  // the right result. Each round has other inputs, so a stale result counts as
  // wrong.
  void Load(int round);

  // Makes the call on the device's stream. Collective. The root is rank 0;
  // permutes, sends and puts go to the next rank of a ring.
  void Enqueue(Coterie_Communicator* communicator) const;

  // Waits for the stream, and counts the output's elements that differ from the
  // result of the round last loaded.
  uint64_t CountWrong() const;

  const Case& spec() const { return spec_; }
  const Coterie_Buffer& input() const { return input_; }
  const Coterie_Buffer& output() const { return output_; }
  // The number of elements in each block. The blocks are contiguous.
  const std::vector<uint64_t>& input_counts() const { return input_counts_; }
  const std::vector<uint64_t>& output_counts() const { return output_counts_; }

 private:
  // Fills `out` with the right result from the start of a block.
  void Predict(int block, std::span<std::byte> out) const;
  // Uploads what `fill` writes to the start of `range`, and repeats it to the
  // end.
  void Repeat(Coterie_Buffer range,
              absl::FunctionRef<void(std::span<std::byte>)> fill);
  void EnqueueUneven(Coterie_Communicator* communicator) const;
  int SourceOfBlock(int block) const;

  Case spec_;
  int rank_;
  int32_t previous_rank_;
  int32_t next_rank_;
  client::Device& device_;
  Coterie_SymmetricMemory* recv_memory_;
  Coterie_Signals* signals_;
  Coterie_Launch launch_;
  Pattern pattern_;
  uint64_t first_position_ = 0;
  Coterie_Buffer input_;
  Coterie_Buffer output_;
  std::vector<uint64_t> input_counts_;
  std::vector<uint64_t> output_counts_;
  std::vector<Coterie_ConstBuffer> input_blocks_;
  std::vector<Coterie_Buffer> output_blocks_;
};

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_WORKLOAD_H_
