// Finds, through the C ABI, the exact sizes at which the default algorithm of
// each operation changes. On GPUs the calls are only captured, and never run.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iostream>
#include <latch>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/common/device.h"
#include "clients/common/temporary_directory.h"
#include "tests/protocol/record_protocol.h"

namespace coterie::test {
namespace {

struct Setting {
  const char* name;
  const char* backend;
  bool has_separate_gpus = false;
  bool is_reproducible = false;
  // Multicast does not reduce bytes, so this type shows the rules without it.
  bool uses_bytes = false;
  // If set, it gives the machine of each rank.
  int (*machine_of)(int rank, int num_ranks) = nullptr;
};

constexpr Setting kSettings[] = {
    {"host", "host"},
    {"peer, one GPU", "peer"},
    {"cuda, one GPU", "cuda"},
    {"peer", "peer", true},
    {"nccl", "nccl", true},
    {"cuda", "cuda", true},
    {"cuda, reproducible", "cuda", true, true},
    {"cuda, bytes", "cuda", true, false, true},
    {.name = "host, two machines",
     .backend = "host",
     .machine_of = [](int rank,
                      int num_ranks) { return 2 * rank / num_ranks; }},
    {.name = "host, interleaved machines",
     .backend = "host",
     .machine_of = [](int rank, int) { return rank % 2; }}};

// One rank's means to make a call of any operation and size.
struct Caller {
  // Makes a call of each operation, with `count` elements in each block.
  std::map<std::string, std::function<void(uint64_t count)>> Operations() const;

  template <typename Args>
  void Call(Args (*function)(Args), Args args) const {
    args.communicator = communicator;
    args.element_type = type;
    args.launch = launch;
    function(args);
  }

  template <typename Buffer>
  std::vector<Buffer> Blocks(std::byte* data, uint64_t count) const {
    std::vector<Buffer> blocks(num_ranks);
    for (size_t i = 0; i < num_ranks; ++i)
      blocks[i] = {data + i * count * element_size, count * element_size};
    return blocks;
  }

  Coterie_Communicator* communicator;
  Coterie_Launch launch;
  int32_t rank;
  size_t num_ranks;
  Coterie_ElementType type;
  size_t element_size;
  std::byte* input;
  std::byte* output;
};

std::map<std::string, std::function<void(uint64_t)>> Caller::Operations()
    const {
  const auto send = [this](uint64_t count) {
    return Coterie_ConstBuffer{input, count * element_size};
  };
  const auto recv = [this](uint64_t count) {
    return Coterie_Buffer{output, count * element_size};
  };
  const auto sends = [this](uint64_t n) {
    return Blocks<Coterie_ConstBuffer>(input, n);
  };
  const auto recvs = [this](uint64_t n) {
    return Blocks<Coterie_Buffer>(output, n);
  };
  const auto counts = [this](uint64_t n) { return std::vector(num_ranks, n); };

  std::map<std::string, std::function<void(uint64_t)>> calls;
  calls["all_reduce"] = [=, this](uint64_t n) {
    Call(client::Communicator_AllReduce,
         {.send = send(n), .recv = recv(n), .count = n});
  };
  // Rows of one element, in place. The output's start serves as the weight.
  if (type == COTERIE_TYPE_F32) {
    calls["all_reduce_rms_norm"] = [=, this](uint64_t n) {
      Call(client::Communicator_AllReduceRmsNorm,
           {.send = send(n),
            .weight = {output, element_size},
            .normed = {input, n * element_size},
            .residual_out = {output + element_size, n * element_size},
            .num_tokens = n,
            .hidden_size = 1});
    };
  }
  calls["broadcast"] = [=, this](uint64_t n) {
    Call(client::Communicator_Broadcast,
         {.send = send(n), .recv = recv(n), .count = n});
  };
  calls["reduce"] = [=, this](uint64_t n) {
    Call(client::Communicator_Reduce,
         {.send = send(n), .recv = recv(n), .count = n});
  };
  calls["all_gather"] = [=, this](uint64_t n) {
    Call(client::Communicator_AllGather,
         {.send = send(n), .recv = recv(n * num_ranks), .count = n});
  };
  calls["reduce_scatter"] = [=, this](uint64_t n) {
    Call(client::Communicator_ReduceScatter,
         {.send = send(n * num_ranks), .recv = recv(n), .count = n});
  };
  calls["all_to_all"] = [=, this](uint64_t n) {
    Call(client::Communicator_AllToAll, {.send = sends(n).data(),
                                         .recv = recvs(n).data(),
                                         .num_blocks = num_ranks,
                                         .count = n});
  };
  calls["gather"] = [=, this](uint64_t n) {
    Call(client::Communicator_Gather, {.send = send(n),
                                       .recv = recvs(n).data(),
                                       .num_blocks = num_ranks,
                                       .count = n});
  };
  calls["scatter"] = [=, this](uint64_t n) {
    Call(client::Communicator_Scatter, {.send = sends(n).data(),
                                        .recv = recv(n),
                                        .num_blocks = num_ranks,
                                        .count = n});
  };
  calls["all_gather_v"] = [=, this](uint64_t n) {
    Call(client::Communicator_AllGatherV, {.send = send(n),
                                           .recv = recvs(n).data(),
                                           .counts = counts(n).data(),
                                           .num_blocks = num_ranks});
  };
  calls["reduce_scatter_v"] = [=, this](uint64_t n) {
    Call(client::Communicator_ReduceScatterV, {.send = sends(n).data(),
                                               .recv = recv(n),
                                               .counts = counts(n).data(),
                                               .num_blocks = num_ranks});
  };
  calls["all_to_all_v"] = [=, this](uint64_t n) {
    Call(client::Communicator_AllToAllV, {.send = sends(n).data(),
                                          .send_counts = counts(n).data(),
                                          .recv = recvs(n).data(),
                                          .recv_counts = counts(n).data(),
                                          .num_blocks = num_ranks});
  };
  calls["permute"] = [=, this](uint64_t n) {
    const auto target = static_cast<int32_t>((rank + 1) % num_ranks);
    const auto source =
        static_cast<int32_t>((rank + num_ranks - 1) % num_ranks);
    Call(client::Communicator_Permute, {.send = send(n),
                                        .recv = recv(n),
                                        .count = n,
                                        .source = &source,
                                        .targets = &target,
                                        .num_targets = 1});
  };
  return calls;
}

// Returns a text such as "a, from 513 b, from 4097 c". It tries each power of
// two, and bisects where two neighbours differ. All ranks get the same answers,
// and so make the same calls.
std::string FindThresholds(
    const std::function<std::string(uint64_t)>& choice_for,
    uint64_t max_count) {
  std::string current = choice_for(1);
  std::string text = current;
  for (uint64_t low = 1, probe = 2; probe <= max_count;
       low = probe, probe *= 2) {
    for (const std::string last = choice_for(probe); current != last;) {
      uint64_t high = probe;
      while (high - low > 1) {
        const uint64_t middle = std::midpoint(low, high);
        (choice_for(middle) == current ? low : high) = middle;
      }
      low = high;
      current = choice_for(high);
      absl::StrAppend(&text, ", from ", high, " ", current);
    }
  }
  return text;
}

void PrintChoicesOf(const Setting& setting, int num_ranks) {
  const bool is_host = setting.backend == std::string("host");
  // Well past the largest threshold.
  const size_t on_many_cpus = num_ranks == 3 ? 2 << 20 : 256 << 10;
  const bool spans_machines = setting.machine_of != nullptr;
  size_t max_block_size = is_host && num_ranks > 2 ? on_many_cpus : 16 << 20;
  if (spans_machines) max_block_size = num_ranks == 2 ? 512 << 10 : 256 << 10;
  const size_t buffer_size = max_block_size * num_ranks;

  std::vector<int32_t> ranks(num_ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  const std::vector<int32_t> ordinals =
      setting.has_separate_gpus ? ranks : std::vector<int32_t>(num_ranks);
  const client::TemporaryDirectory store;
  std::vector<client::Client> clients(spans_machines ? num_ranks : 1);
  std::vector<client::Clique> cliques(clients.size());
  ForEachRank(std::ssize(clients), [&](int index) {
    client::Options options = {
        {"backend", setting.backend},
        {"reproducible", setting.is_reproducible ? "true" : "false"}};
    if (spans_machines) {
      options.insert(
          options.end(),
          {{"machine_name", absl::StrCat(setting.machine_of(index, num_ranks))},
           {"store_directory", store.path()}});
    }
    clients[index] = client::MakeClient(options);
    cliques[index] =
        spans_machines
            ? client::MakeClique(clients[index], num_ranks, {index})
            : MakeCliqueOn(clients[index], num_ranks, ranks, ordinals);
  });

  std::latch finished(num_ranks);
  ForEachRank(num_ranks, [&](int rank) {
    const client::Client& client = clients[spans_machines ? rank : 0];
    const client::Communicator communicator =
        client::GetCommunicator(cliques[spans_machines ? rank : 0], rank);
    const auto device = client::MakeDevice(setting.backend, ordinals[rank]);
    const auto allocated =
        client::Allocation_Create({.client = client.get(),
                                   .size = 2 * buffer_size,
                                   .device_ordinal = ordinals[rank]});
    const client::Allocation allocation(allocated.allocation);
    auto* data = static_cast<std::byte*>(allocated.data);
    const Caller caller = {
        .communicator = communicator.get(),
        .launch = device->launch(),
        .rank = rank,
        .num_ranks = ranks.size(),
        .type = setting.uses_bytes ? COTERIE_TYPE_U8 : COTERIE_TYPE_F32,
        .element_size = setting.uses_bytes ? 1 : sizeof(float),
        .input = data,
        .output = data + buffer_size};

    const auto sweep = [&](const char* buffers) {
      std::map<std::string, std::vector<std::string>> operations_by_choices;
      for (const auto& operation : caller.Operations()) {
        const auto choice_for = [&](uint64_t count) -> std::string {
          const client::Device::Graph graph =
              device->Capture([&] { operation.second(count); });
          if (is_host) graph();
          return client::Communicator_GetInfo(
                     {.communicator = communicator.get()})
              .last_algorithm;
        };
        operations_by_choices[FindThresholds(
                                  choice_for,
                                  max_block_size / caller.element_size)]
            .push_back(operation.first);
      }
      if (rank != 0) return;
      for (const auto& [choices, operations] : operations_by_choices) {
        std::cout << "choice " << setting.name << ", " << num_ranks
                  << " ranks, " << buffers << " "
                  << absl::StrJoin(operations, " ") << ": " << choices << "\n";
      }
    };
    sweep("ordinary");
    // Across machines, symmetric memory changes no choice.
    if (spans_machines) return finished.arrive_and_wait();
    const client::SymmetricMemory memory(
        client::SymmetricMemory_Create({.communicator = communicator.get(),
                                        .range = {data, 2 * buffer_size}})
            .symmetric_memory);
    sweep("symmetric");
    finished.arrive_and_wait();
  });
}

}  // namespace

void PrintAlgorithmChoices() {
  for (const Setting& setting : kSettings) {
    for (const int num_ranks : {2, 3, 8}) PrintChoicesOf(setting, num_ranks);
  }
}

}  // namespace coterie::test
