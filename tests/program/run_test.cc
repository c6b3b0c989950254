#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "tests/program/random_spec.h"
#include "tests/program/runner.h"
#include "tests/support/call.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

constexpr Coterie_MemorySpace kShared = COTERIE_MEMORY_COLLECTIVE;

Step Gather(const Rank& rank) {
  return Collective(COTERIE_THUNK_ALL_GATHER, Words(0, 0, 100, kShared),
                    Words(1, 0, 100 * rank.size(), kShared));
}

Step SumStep() {
  return Collective(COTERIE_THUNK_ALL_REDUCE, Words(1, 0, 100, kShared),
                    Words(1, 0, 100, kShared));
}

ProgramSpec RandomSpecFor(Rank& rank, int num_steps) {
  return MakeRandomSpec({.seed = rank.NextSeed(),
                         .num_devices = rank.size(),
                         .num_steps = num_steps,
                         .may_have_metadata = !rank.target().spans_machines()})
      .spec;
}

// NCCL takes long to make each clique.
int NumRandomPrograms(const Target& target) {
  if (kSanitized || (target.may_use_nccl() && target.on_real_gpu())) return 2;
  if (IsSet("COTERIE_TEST_EXHAUSTIVE")) return 25;
  return target.on_gpu() ? 3 : 10;
}

RANK_TEST(RandomProgramsMatchTheInterpreter,
          IsRepresentative(target) ||
              (target.num_ranks % 2 == 0 && target.num_ranks <= 8 &&
               !target.may_use_nccl() && !target.processes)) {
  for (int left = NumRandomPrograms(rank.target()); left > 0; --left) {
    rank.Rejoin();  // Lets go of the last program's cliques.
    const ProgramSpec spec = RandomSpecFor(rank, 16);
    const Buffers first(rank, spec);
    const Buffers second(rank, spec);
    const Runner runner(rank, spec);
    runner.Check(first, rank.NextSeed());
    runner.Check(first, rank.NextSeed());
    runner.Check(second, rank.NextSeed());
    // Only one rank's buffers move, but all must learn of it.
    runner.Check(rank.index() == 0 ? first : second, rank.NextSeed());
  }
}

RANK_TEST(RandomProgramsRunInAGraphThatOutlivesThem,
          HasThreeRanks(target) && target.on_gpu()) {
  for (int left = NumRandomPrograms(rank.target()); left > 0; --left) {
    rank.Rejoin();
    const ProgramSpec spec = RandomSpecFor(rank, 12);
    const Buffers buffers(rank, spec);
    Runner runner(rank, spec);
    // Every other program is captured at its very first run.
    if (left % 2 == 0) runner.Check(buffers, rank.NextSeed());
    const client::Device::Graph replay = rank.device().Capture(
        [&] { runner.Launch(buffers, rank.device().launch()); });
    runner.Destroy();
    rank.Barrier();
    for (int round = 0; round < 3; ++round) {
      const Memory expected = buffers.Fill(rank.NextSeed());
      replay();
      buffers.RequireHold(expected);
    }
    rank.Barrier();
  }
}

RANK_TEST(WorkOnAHostStreamOutlivesItsExecutor,
          HasThreeRanks(target) && !target.on_gpu()) {
  const ProgramSpec spec = RandomSpecFor(rank, 30);
  const Buffers buffers(rank, spec);
  Runner runner(rank, spec);
  const Memory expected = buffers.Fill(rank.NextSeed());
  Coterie_Event* event = nullptr;
  runner.Launch(buffers, {.stream = rank.side_stream(1), .event = &event});
  runner.Destroy();
  client::Event_Await({.event = client::Event(event).get()});
  buffers.RequireHold(expected);
  rank.Barrier();
}

// The other ranks start their gather only after rank 0 has seen the end of
// later work on its main stream. That would never come if it waited for the
// gather.
RANK_TEST(AnAsynchronousGatherOverlapsTheMainStream, HasThreeRanks(target)) {
  for (const bool uses_peer_copies : {false, true}) {
    Step gather = Start(Gather(rank));
    gather.p2p_memcpy_enabled = uses_peer_copies;
    const std::vector<Coterie_BufferUse> uses = {{Words(0, 0, 100), false},
                                                 {Words(0, 500, 100), true}};
    const ProgramSpec spec = SpecFor(
        rank, {CallOf("gate", uses), gather, CallOf("work", uses), Done(0)});
    bool is_warm =
        false;  // NCCL's first launch waits for all ranks on the host.
    const auto gate = [&](const Coterie_Callback_Args& /*call*/) {
      if (is_warm && rank.index() != 0) rank.Barrier();
    };
    const auto work = [&](const Coterie_Callback_Args& call) {
      RequireEqual(call.cuda_stream, rank.device().launch().cuda_stream);
      rank.device().Copy(call.buffers[1].data, call.buffers[0].data,
                         call.buffers[0].size);
      if (!is_warm || rank.index() != 0) return;
      rank.device().Synchronize();
      rank.Barrier();
    };
    const Buffers buffers(rank, spec);
    const Runner runner(rank, spec, {{"gate", gate}, {"work", work}});
    runner.Check(buffers, rank.NextSeed());
    is_warm = true;
    runner.Check(buffers, rank.NextSeed());
  }
}

RANK_TEST(AReceiveMayComeBeforeItsSend, HasThreeRanks(target)) {
  Step receive =
      Collective(COTERIE_THUNK_RECV, Words(0, 0, 100), Words(1, 0, 100));
  receive.sources = {0, 1};
  receive.targets = {1, 2};
  Step send = receive;
  send.kind = COTERIE_THUNK_SEND;
  const ProgramSpec same_result = SpecFor(rank, {send, receive});
  Runner(rank, SpecFor(rank, {receive, send}))
      .Check(Buffers(rank, same_result), rank.NextSeed());
}

RANK_TEST(MetadataLeadsToEachRunsBuffersOnEveryRank,
          HasThreeRanks(target) && !target.spans_machines()) {
  constexpr size_t kHeaderWords = 3;
  const size_t num_words = kHeaderWords + 2 * rank.size();
  const ProgramSpec spec =
      SpecFor(rank, {{.kind = COTERIE_THUNK_METADATA,
                      .parameters = {Words(0, 0, 0), Words(0, 16, 64, kShared)},
                      .result = Words(1, 2, 2 * num_words)}});
  const Runner runner(rank, spec);
  for (int run = 0; run < 2; ++run) {
    const Buffers buffers(rank, spec);
    runner.Finish(buffers);
    auto* const block = static_cast<void**>(buffers.list()[1].data) + 1;
    std::vector<void*> words(num_words);
    rank.device().Download(words.data(), block, num_words * sizeof(void*));
    RequireEqual(reinterpret_cast<intptr_t>(words[0]), rank.index());
    RequireEqual(words[1], block + kHeaderWords);
    REQUIRE(words[kHeaderWords] == nullptr);
    RequireReach(rank, PartOf(buffers.list()[0], 64, 256),
                 &words[kHeaderWords + rank.size()]);
    rank.Barrier();
  }
}

// The program's clique is the one that this finds in the client's cache.
std::string FlightRecordOf(const Rank& rank) {
  std::vector<int64_t> devices(rank.size());
  std::iota(devices.begin(), devices.end(), 0);
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = devices.size()};
  const Coterie_CliqueRequest request = {
      .struct_size = Coterie_CliqueRequest_STRUCT_SIZE, .key = &key};
  const Coterie_CliqueRequest* requests[] = {&request};
  Coterie_Clique* clique = nullptr;
  const client::CliqueLock lock(
      client::Client_AcquireCliques(
          {.client = rank.client(),
           .device = rank.index(),
           .local_devices = devices.data(),
           .num_local_devices = rank.target().processes ? 0 : devices.size(),
           .requests = requests,
           .num_requests = 1,
           .device_ordinal = rank.device_ordinal(),
           .cliques = &clique})
          .lock);
  const auto record =
      client::Clique_GetFlightRecord({.clique = client::Clique(clique).get()});
  const client::Blob owner(record.blob);
  return record.json;
}

bool Has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

RANK_TEST(TheFlightRecordShowsThunksAndWhatTheFlagsDo, HasThreeRanks(target)) {
  const auto record_of = [&](const Step& step) {
    rank.Rejoin();
    const ProgramSpec spec = SpecFor(rank, {step});
    Runner(rank, spec).Check(Buffers(rank, spec), rank.NextSeed());
    return FlightRecordOf(rank);
  };
  Step gather = Gather(rank);
  const std::string plain = record_of(gather);
  REQUIRE(Has(plain, R"("thunk":{"id":100,"annotation":"step 0"})"));
  REQUIRE(Has(plain, R"("count":100)") && !Has(plain, "window"));

  gather.p2p_memcpy_enabled = true;
  RequireEqual(Has(record_of(gather), R"("count":100)"),
               rank.target().processes);

  Step sum = SumStep();
  sum.use_symmetric_buffer = true;
  REQUIRE(Has(record_of(sum), "window") ||
          (rank.HasOnlyNccl() && rank.target().on_real_gpu()));
}

// With a clique, rank 0 would wait for the others.
RANK_TEST(ADeviceAloneInItsGroupCopies,
          HasThreeRanks(target) && target.processes) {
  ProgramSpec spec = SpecFor(rank, {Gather(rank), SumStep()});
  spec.groupings = {{{{0}, {1}, {2}}}};
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec);
  if (rank.index() != 0) return;
  const Memory expected = buffers.Fill(0);
  runner.Finish(buffers);
  buffers.RequireHold(expected);
}

}  // namespace

}  // namespace coterie::test
