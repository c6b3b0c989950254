// The default rules for each class of topology. All ranks must choose alike, so
// whoever changes a rule must raise the protocol's version
// (docs/releasing.md).
#include "runtime/tuning/default_tuning.h"

#include <algorithm>

namespace coterie {
namespace {

using Rules = std::vector<DefaultRule>;

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;

// Converts a limit on the bytes that a rank receives in a one-shot algorithm
// into a limit on the message size. In an all-reduce or a reduce, a rank
// receives the whole message from every rank.
uint64_t SizeAt(uint64_t traffic, uint64_t num_ranks, Operation operation) {
  return ReducesWholeInputs(operation) ? traffic / num_ranks : traffic;
}

// Staging never loses here. Every rank reads each staged block while it is
// still in the cache, where `direct` would read it from memory.
bool IsAllGather(Operation operation) {
  return Gathers(operation) && !Scatters(operation);
}

// Measured on an AMD EPYC. Two ranks swap their slots, so their staging moves
// each cache line between the cores only once. `direct` moves it twice, since
// the owner takes the line back to write its next input. Where the cores share
// no cache, that costs more than the copy that it saves.
Rules ForTwoCpus(Operation operation) {
  if (HasRoot(operation)) return {{"eager", 32 * kKiB}};
  if (IsAllGather(operation)) return {};
  if (!ReducesToAll(operation)) return {{"one_shot", 16 * kMiB}, {"direct"}};
  return {{"one_shot", 16 * kKiB},
          {"two_shot", 4 * kMiB},
          {"direct"},
          {"two_shot"}};
}

// Up to this size staging beats `direct`, as measured among 8 processes on a
// Xeon.
uint64_t LongestStagedAmongCpus(Operation operation) {
  if (IsAllGather(operation)) return kAnySize;
  if (ReducesToAll(operation)) return 4 * kKiB;
  return operation == Operation::kBroadcast ? kMiB : 256 * kKiB;
}

Rules ForCpu(uint64_t num_ranks, Operation operation) {
  if (num_ranks == 1) return {};
  if (num_ranks == 2) return ForTwoCpus(operation);
  const uint64_t short_size = SizeAt(32 * kKiB, num_ranks, operation);
  const uint64_t staged_size = LongestStagedAmongCpus(operation);
  return {{"eager", short_size},
          {"one_shot", short_size},
          {"two_shot", staged_size},
          {"one_shot", staged_size},
          {"direct"},
          {"two_shot"}};
}

// Checked only over TCP, between two emulated machines of up to 4 ranks each.
Rules ForCpuMachines(uint64_t num_ranks, bool has_consecutive_ranks,
                     Operation operation) {
  if (IsPairwise(operation)) return {{"channel"}};
  // `one_shot` gives every rank the whole input of every rank.
  const bool has_one_input =
      !Reduces(operation) && !(Scatters(operation) && !HasRoot(operation));
  const uint64_t traffic = num_ranks == 2 ? 256 * kKiB : 128 * kKiB;
  Rules rules = {{"one_shot", has_one_input ? traffic : traffic / num_ranks}};
  // `two_shot` needs a connection to every rank, and sends each rank's input
  // over the network. `chain` sums the inputs of consecutive ranks first.
  if (has_consecutive_ranks || num_ranks > 256) rules.push_back({"chain"});
  for (const char* name : {"two_shot", "ring", "channel"})
    rules.push_back({name});
  return rules;
}

// Measured on an H200, where another rank's memory is as fast as a rank's own.
Rules ForOneGpu(uint64_t num_ranks, int max_blocks, Operation operation) {
  if (num_ranks > 2 && ReducesToAll(operation)) {
    return {{"packets", 32 * kKiB},
            {"two_shot_packets", 128 * kKiB},
            {"direct"},
            {"two_shot_packets", 512 * kKiB},
            {"one_shot", 8 * kMiB / num_ranks},
            {"two_shot"}};
  }
  // `packets` wins while it needs only one round, in which a thread block
  // exchanges 16 KiB with each peer. The GPU has about 128 blocks to share.
  uint64_t num_blocks = 128 / num_ranks;
  if (max_blocks != 0) num_blocks = std::min<uint64_t>(num_blocks, max_blocks);
  const bool has_block_per_rank = Scatters(operation) || Gathers(operation);
  const uint64_t one_round =
      16 * kKiB * num_blocks * (has_block_per_rank ? num_ranks : 1);
  // Two ranks that both send have kernels for which a second round still pays.
  const uint64_t num_rounds = num_ranks == 2 && !HasRoot(operation) ? 2 : 1;
  const uint64_t short_size = std::min(
      num_rounds * one_round, SizeAt(512 * kKiB, num_ranks, operation));
  // A reduce-scatter with `direct` only reads, and so needs no fence.
  const bool only_reads =
      num_ranks > 2 && Reduces(operation) && Scatters(operation);
  Rules rules;
  if (only_reads)
    rules = {{"packets", std::min(short_size, 128 * kKiB)}, {"direct"}};
  rules.push_back({"packets", short_size});
  // With `direct`, only the root's thread blocks work, and they are too few to
  // saturate the GPU's memory.
  if (num_ranks <= 2 || (!HasRoot(operation) && !only_reads)) {
    rules.push_back({"direct"});
  } else if (HasRoot(operation) && Reduces(operation)) {
    rules.push_back({"direct", 512 * kKiB});
  }
  if (num_ranks == 2)
    rules.push_back({"packets", std::min(2 * one_round, kMiB)});
  rules.push_back({"one_shot", SizeAt(8 * kMiB, num_ranks, operation)});
  rules.push_back({"two_shot"});
  return rules;
}

// Derived from the results that others have published for eight H100s on
// NVLink, which docs/performance.md lists. Do not change these rules from
// measurements of ranks that share one GPU.
Rules ForNvlink(uint64_t num_ranks, Operation operation) {
  if (IsPairwise(operation)) return {{"nccl"}};
  // With Coterie's own algorithms, the root transfers the message once for each
  // rank. NCCL passes it along a chain of ranks, so its root transfers it only
  // once.
  const bool has_bottleneck = HasRoot(operation) && num_ranks > 2;
  return {{"packets", SizeAt(256 * kKiB, num_ranks, operation)},
          {"two_shot_packets", 64 * kKiB},
          {"multimem"},
          {"direct", has_bottleneck ? 1 * kMiB : kAnySize},
          {"two_shot_packets", 1 * kMiB},
          {"two_shot", has_bottleneck ? 1 * kMiB : 8 * kMiB},
          {"one_shot", has_bottleneck ? 1 * kMiB : 8 * kMiB},
          {"nccl"},
          {"direct"},
          {"two_shot"}};
}

// NCCL gets a call over PCIe unless others have found that kernels like
// Coterie's are faster. vLLM keeps its own all-reduce for two such GPUs, up to
// 8 MiB, and drops it for more. NCCL itself uses no peer access through a host
// bridge (its graph/paths.cc).
Rules ForPcie(uint64_t num_ranks, LinkKind worst_link, Operation operation) {
  Rules rules;
  if (worst_link >= LinkKind::kPcieSwitches) {
    // `peer` compares the ranks' calls anyway, and a barrier needs no more.
    if (MovesNoData(operation)) return {{"packets"}};
    if (num_ranks == 2 && ReducesToAll(operation)) {
      rules = {
          {"packets", 16 * kKiB}, {"direct", 8 * kMiB}, {"one_shot", 8 * kMiB}};
    }
  }
  rules.push_back({"nccl"});
  // These rules take the calls that NCCL cannot.
  for (const DefaultRule& rule : ForNvlink(num_ranks, operation))
    rules.push_back(rule);
  return rules;
}

// NCCL would only move the data of these calls, so `peer` keeps them at any
// size. The limits were measured with ranks that share one GPU.
Rules ForNormOnGpus(TopologyClass topology, uint64_t num_ranks,
                    uint64_t max_blocks) {
  // A rank has about 128 multiprocessors, or its share of them.
  const bool is_shared = topology == TopologyClass::kOneGpu;
  const uint64_t all_blocks = is_shared ? 128 / num_ranks : 128;
  const uint64_t default_blocks = is_shared ? all_blocks : 16;
  const uint64_t num_blocks =
      max_blocks != 0 ? std::min(max_blocks, all_blocks) : default_blocks;
  const uint64_t short_size = std::min(
      32 * kKiB * num_blocks, is_shared && num_ranks == 2 ? kMiB : 512 * kKiB);
  // A second kernel pays if it gets many more multiprocessors than the first.
  // Among many ranks it also does while the sums stay in the cache.
  const uint64_t split_size = 2 * num_blocks <= all_blocks ? kAnySize
                              : num_ranks > 4              ? 2 * kMiB
                                                           : 0;
  return {{"norm_packets", short_size},
          {"norm_direct_split", split_size},
          {"norm_direct"},
          {split_size == kAnySize ? "norm_two_shot_split" : "norm_two_shot"}};
}

// Over PCIe, `peer` keeps only the calls whose all-reduce it would keep.
Rules ForNormOnPcie(uint64_t num_ranks, LinkKind worst_link,
                    uint64_t max_blocks) {
  const Rules on_peer =
      ForNormOnGpus(TopologyClass::kSeparateGpus, num_ranks, max_blocks);
  Rules rules;
  if (worst_link >= LinkKind::kPcieSwitches && num_ranks == 2) {
    rules = on_peer;
    for (DefaultRule& rule : rules)
      rule.max_bytes = std::min(rule.max_bytes, 8 * kMiB);
  }
  rules.push_back({"nccl"});
  rules.insert(rules.end(), on_peer.begin(), on_peer.end());
  return rules;
}

}  // namespace

std::vector<DefaultRule> DefaultRules(TopologyClass topology, int num_ranks,
                                      LinkKind worst_link,
                                      bool has_consecutive_ranks,
                                      int max_blocks, Operation operation) {
  // CPUs need no rules for such a call, since they run it as all-reduces.
  if (Normalizes(operation)) {
    if (DeviceOf(topology) == Algorithm::Device::kCpu) return {};
    return topology == TopologyClass::kOneGpu || worst_link >= LinkKind::kNvlink
               ? ForNormOnGpus(topology, num_ranks, max_blocks)
               : ForNormOnPcie(num_ranks, worst_link, max_blocks);
  }
  if (topology == TopologyClass::kCpuMachines)
    return ForCpuMachines(num_ranks, has_consecutive_ranks, operation);
  Rules rules;
  if (topology == TopologyClass::kCpu) {
    rules = ForCpu(num_ranks, operation);
  } else if (topology == TopologyClass::kOneGpu) {
    rules = ForOneGpu(num_ranks, max_blocks, operation);
  } else if (worst_link >= LinkKind::kNvlink) {
    rules = ForNvlink(num_ranks, operation);
  } else {
    rules = ForPcie(num_ranks, worst_link, operation);
  }
  rules.push_back({IsPairwise(operation) ? "channel" : "one_shot"});
  return rules;
}

}  // namespace coterie
