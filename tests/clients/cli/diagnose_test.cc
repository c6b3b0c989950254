// `coterie diagnose`, on records that the real plugin has written.
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"
#include "tests/clients/cli/recorded_job.h"

namespace coterie::cli {
namespace {

namespace fs = std::filesystem;

using HostCall = RecordedJob::HostCall;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

// The command must work where there is no plugin.
Outcome Diagnose(const std::string& folder, const char* json = "no") {
  return Process(
             {COMMAND_PATH, "diagnose", folder},
             {{"COTERIE_PLUGIN", "/no/such/plugin.so"}, {"COTERIE_JSON", json}})
      .Wait();
}

std::string Report(const RecordedJob& job) {
  const Outcome outcome = Diagnose(job.folder());
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_EQ(outcome.err, "");
  return outcome.out;
}

std::string Read(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

void Write(const fs::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

// In a job of three ranks.
void LetRankOneDiverge(RecordedJob& job, int num_good_calls = 2) {
  for (int i = 0; i < num_good_calls; ++i) job.AllReduce({0, 1, 2});
  job.AllReduce({0, 2}, 4);
  job.AllReduce({1}, 8);
  job.Finish();
}

TEST(Diagnose, NamesTheRankWithADifferentCollective) {
  RecordedJob job(3);
  LetRankOneDiverge(job);
  EXPECT_THAT(Report(job),
              AllOf(HasSubstr(": rank 1 diverged at collective 3: ranks 0, 2 "
                              "made all_reduce(f32, count 4, sum); rank 1 made "
                              "all_reduce(f32, count 8, sum).\n"),
                    HasSubstr("It failed with FAILED_PRECONDITION"),
                    Not(HasSubstr("last 256"))));
}

TEST(Diagnose, TakesNoSideWithoutAMajority) {
  RecordedJob job(2);
  job.AllReduce({0}, 4);
  job.AllReduce({1}, 8);
  job.Finish();
  EXPECT_THAT(Report(job), HasSubstr("ranks 0, 1 disagree about collective 1"));
}

TEST(Diagnose, ShowsGathersScattersAndBitwiseReductions) {
  RecordedJob job(3);
  const auto call = [&]<typename Args>(int rank, Args (*function)(Args),
                                       Args args) {
    args.communicator = job.communicator(rank);
    args.launch = job.launch(rank);
    function(args);
  };
  call(0, client::Communicator_Gather,
       {.element_type = COTERIE_TYPE_F8E8M0FNU, .root = 2});
  call(1, client::Communicator_Scatter,
       {.element_type = COTERIE_TYPE_F4E2M1FNX2});
  call(2, client::Communicator_AllReduce,
       {.element_type = COTERIE_TYPE_BOOL, .reduction = COTERIE_REDUCTION_XOR});
  job.Finish();
  EXPECT_THAT(Report(job),
              AllOf(HasSubstr("made gather(f8e8m0fnu, count 0, root 2)"),
                    HasSubstr("made scatter(f4e2m1fnx2, count 0, root 0)"),
                    HasSubstr("made all_reduce(bool, count 0, xor)")));
}

TEST(Diagnose, TellsNormsApartByTheirRowLength) {
  RecordedJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    client::Communicator_AllReduceRmsNorm(
        {.communicator = job.communicator(rank),
         .hidden_size = rank == 1 ? 8U : 4U,
         .element_type = COTERIE_TYPE_F32,
         .launch = job.launch(rank)});
  }
  job.Finish();
  EXPECT_THAT(
      Report(job),
      AllOf(HasSubstr(": rank 1 diverged at collective 1"),
            HasSubstr("all_reduce_rms_norm(f32, count 0 in rows of 8, sum)")));
}

TEST(Diagnose, NamesTheRankThatStoppedShort) {
  RecordedJob job(3);
  job.AllReduce({0, 1, 2});
  job.AllReduce({0, 1}, 8);
  job.Cancel();
  EXPECT_THAT(Report(job),
              HasSubstr(": rank 2 stopped short of collective 2, "
                        "all_reduce(f32, count 8, sum), which ranks 0, 1 made; "
                        "it last made collective 1, all_reduce(f32, count 4"));
}

TEST(Diagnose, NamesOnlyTheBlamedOfThoseThatStoppedShort) {
  RecordedJob job(3);
  job.AllReduce({0});
  job.Cancel();
  for (int rank = 0; rank < 3; ++rank) {
    Write(job.FileOf(rank), absl::StrReplaceAll(Read(job.FileOf(rank)),
                                                {{R"("ranks_at_fault":[0,1,2])",
                                                  R"("ranks_at_fault":[2])"}}));
  }
  EXPECT_THAT(Report(job), HasSubstr(": rank 2 stopped short of collective 1"));
}

TEST(Diagnose, DoesNotBlameARankThatIsHeldUpInTurn) {
  RecordedJob job(3);
  job.AllReduce({0});
  job.Recv(1, 2);
  job.Cancel();
  EXPECT_THAT(Report(job), HasSubstr(": rank 2 stopped short of collective 1"));
}

// By their calls alone, the three would seem to wait for each other.
TEST(Diagnose, DoesNotTakeASendThatHasEndedForAWait) {
  RecordedJob job(3, "500ms");
  job.Send(2, 0);
  job.Finish();
  job.AllReduce({0});
  job.Recv(1, 2);
  job.Finish();
  EXPECT_THAT(Report(job), HasSubstr(": rank 2 stopped short of collective 1"));
}

TEST(Diagnose, AgreesWithTheErrorAboutADeadlock) {
  RecordedJob job(3, "500ms");
  job.Recv(0, 1);
  job.Recv(1, 0);
  job.AllReduce({2});
  job.Finish();
  EXPECT_THAT(
      Report(job),
      AllOf(HasSubstr(": ranks 0, 1 wait for each other: rank 0 in receive 1"),
            HasSubstr("ranks 0, 1 are in a deadlock")));
}

TEST(Diagnose, NamesADeviceOfAnotherCliqueThatHeldTheRanksUp) {
  RecordedJob job(2);
  job.AllReduce({0});
  job.Cancel();
  for (int rank = 0; rank < 2; ++rank) {
    auto record = nlohmann::json::parse(Read(job.FileOf(rank)));
    record["failure"]["ranks_at_fault"].clear();
    record["failure"]["devices_at_fault"] = {7};
    Write(job.FileOf(rank), record.dump());
  }
  EXPECT_THAT(Report(job), HasSubstr("held up in another clique, by device 7"));
}

TEST(Diagnose, NamesAKilledProcess) {
  const client::TemporaryDirectory folder;
  ASSERT_THAT(Process({REGROUP_EXAMPLE_PATH},
                      {{"COTERIE_PLUGIN", PLUGIN_PATH},
                       {"COTERIE_FLIGHT_RECORD_DIRECTORY", folder.path()}})
                  .Wait(),
              Succeeded());
  EXPECT_THAT(Diagnose(folder.path()).out,
              HasSubstr(": rank 2 died; it last made collective 3, "));
}

TEST(Diagnose, FindsASendWithNoReceive) {
  RecordedJob job(2);
  job.Send(0, 1);
  job.Recv(1, 0);
  job.Send(0, 1, 8);
  job.Cancel();
  EXPECT_THAT(Report(job),
              HasSubstr(": rank 1 stopped without matching send 2 to rank 1 "
                        "(f32, count 8), which rank 0 made"));
}

TEST(Diagnose, FindsASendWithADifferentReceive) {
  RecordedJob job(3);
  job.Send(2, 1, 4);
  job.Recv(1, 2, 8);
  job.Finish();
  EXPECT_THAT(Report(job),
              HasSubstr(": ranks 1, 2 disagree about transfer 1: rank 2 sends "
                        "(f32, count 4); rank 1 receives (f32, count 8)."));
}

TEST(Diagnose, FindsADifferentMeeting) {
  RecordedJob job(3);
  job.StartHostCall(0, HostCall::kDeviceCommunicator);
  job.StartHostCall(1, HostCall::kSymmetricMemory);
  job.StartHostCall(2, HostCall::kSymmetricMemory);
  job.Finish();
  EXPECT_THAT(Report(job),
              HasSubstr(": rank 0 diverged at meeting 1: ranks 1, 2 made "
                        "SymmetricMemory_Create; rank 0 made "
                        "DeviceCommunicator_Create."));
}

TEST(Diagnose, FindsRanksThatWaitForEachOther) {
  RecordedJob job(2);
  job.AllReduce({0});
  job.StartHostCall(1, HostCall::kSymmetricMemory);
  job.Cancel();
  EXPECT_THAT(
      Report(job),
      HasSubstr(": ranks 0, 1 wait for each other: rank 0 in collective "
                "1, all_reduce(f32, count 4, sum); rank 1 in meeting "
                "1, SymmetricMemory_Create."));
}

TEST(Diagnose, CountsCallsThatHaveLeftTheRing) {
  RecordedJob job(3);
  LetRankOneDiverge(job, 260);
  EXPECT_THAT(Report(job),
              AllOf(HasSubstr("rank 1 diverged at collective 261"),
                    HasSubstr("Only the last 256 calls of ranks 0, 1, 2")));
}

TEST(Diagnose, FindsARankThatIsMoreThanARingBehind) {
  RecordedJob job(2);
  job.AllReduce({1});
  job.AllReduce(std::vector(300, 0));
  job.Cancel();
  EXPECT_THAT(Report(job), HasSubstr(": rank 1 stopped short of collective 2, "
                                     "which rank 0 made"));
}

TEST(Diagnose, DoesNotMissAReceiveThatHasLeftTheRing) {
  RecordedJob job(3);
  job.Send(0, 1);
  job.Recv(1, 0);
  for (int i = 0; i < 260; ++i) {
    job.Send(1, 2);
    job.Recv(2, 1);
  }
  job.Cancel();
  EXPECT_THAT(Report(job), HasSubstr(": no rank diverged"));
}

// In a job of two ranks. Rank 1 raises a signal on rank 0 `count` times.
void LetRankOneSignal(RecordedJob& job, int count) {
  std::array<client::Signals, 2> signals;
  const auto create = [&](int rank) {
    signals[rank].reset(
        client::Signals_Create(
            {.communicator = job.communicator(rank), .num_signals = 3})
            .signals);
  };
  std::jthread other(create, 0);
  create(1);
  other.join();
  for (int i = 0; i < count; ++i) {
    client::Communicator_Signal({.communicator = job.communicator(1),
                                 .signals = signals[1].get(),
                                 .signal = 2,
                                 .launch = job.launch(1)});
  }
  job.Finish();
}

TEST(Diagnose, DoesNotMissAReceiveThatSignalsHavePushedOutOfTheRing) {
  RecordedJob job(2);
  job.Send(0, 1);
  job.Recv(1, 0);
  job.Finish();
  LetRankOneSignal(job, 260);
  job.Cancel();
  EXPECT_THAT(Report(job),
              AllOf(HasSubstr(": no rank diverged"),
                    HasSubstr("Only the last 256 calls of rank 1")));
}

TEST(Diagnose, ShowsASignalOnlyIfItWasTheLastCall) {
  for (const bool is_last : {true, false}) {
    RecordedJob job(2);
    LetRankOneSignal(job, 1);
    if (!is_last) job.AllReduce({0, 1});
    job.AllReduce({0});
    job.Cancel();
    EXPECT_THAT(Report(job),
                HasSubstr(is_last ? "it last made signal to rank 0 (signal 2)"
                                  : "it last made collective 1"));
  }
}

TEST(Diagnose, SaysWhichRecordsAreMissing) {
  RecordedJob job(3);
  LetRankOneDiverge(job);
  fs::remove(job.FileOf(0));
  EXPECT_THAT(Report(job), AllOf(HasSubstr("disagree about collective 3"),
                                 HasSubstr("There is no record of rank 0.")));
  fs::remove(job.FileOf(1));
  EXPECT_THAT(Report(job),
              HasSubstr(": rank 1, which the failure blames, left no record."));
}

TEST(Diagnose, KeepsCliquesApartAndPrefersARanksLaterRecord) {
  RecordedJob first(3);
  RecordedJob second(2);
  const fs::path folder = first.folder();
  second.AllReduce({0});
  Write(folder / "stale", second.Snapshot());
  second.AllReduce({1, 1});
  Write(folder / "fresh", second.Snapshot());
  second.Cancel();
  LetRankOneDiverge(first);

  std::vector<std::string> findings;
  for (const auto& line : Diagnose(folder, "yes").JsonLines()) {
    findings.push_back(line.at("kind").dump() + line.at("ranks").dump());
  }
  EXPECT_THAT(findings, UnorderedElementsAre(R"("different_collective"[1])",
                                             R"("stopped_short"[0])"));
}

TEST(Diagnose, ExplainsEachUnusableFileAndUsesTheRest) {
  RecordedJob job(3);
  LetRankOneDiverge(job);
  const std::string report = Report(job);
  const fs::path folder = job.folder();
  const std::string good = Read(job.FileOf(0));
  const auto with = [&](const char* from, const char* to) {
    return absl::StrReplaceAll(good, {{from, to}});
  };
  // Each file is named for the complaint that it should get.
  const std::map<std::string, std::string> files = {
      {"it is empty", ""},
      {"it is truncated", good.substr(0, good.size() / 2)},
      {"it is not JSON", "\177ELF"},
      {"it is not a flight record", "[1, 2]"},
      {"it nests more than 16 deep", std::string(100'000, '[')},
      {"it holds a number that is too large", "1e999"},
      {"it has version 2", with(R"("version":1)", R"("version":2)")},
      {"it gives the clique 4", with(R"("num_ranks":3)", R"("num_ranks":4)")},
      {R"(its "rank")", with(R"("rank":0)", R"("rank":3)")},
      {R"(its "count")", with(R"("count":4)", R"("count":-4)")},
      {R"(its "calls")", with(R"("calls")", R"("cells")")},
      {"it is larger than the limit, 16 MiB", good}};
  for (const auto& [name, bytes] : files) Write(folder / name, bytes);
  fs::resize_file(folder / "it is larger than the limit, 16 MiB", 1 << 30);
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), S_IRWXU), 0);
  fs::create_symlink("nowhere", folder / "link");

  const Outcome outcome = Diagnose(folder);
  EXPECT_EQ(outcome.out, report);
  for (const auto& [name, bytes] : files) {
    EXPECT_THAT(outcome.err, HasSubstr((name + ": ").append(name)));
  }
  EXPECT_THAT(outcome, Exited(0, "skipped pipe: it is not a regular file"));
  EXPECT_THAT(outcome, Exited(0, "skipped link: No such file"));
}

TEST(Diagnose, DoesNotBlameTheBracketsOfABinaryFile) {
  const client::TemporaryDirectory folder;
  for (const std::string& start :
       {std::string("\177ELF"), std::string("[\xFF"), std::string("{}\0", 3)}) {
    Write(fs::path(folder.path()) / "core", start + std::string(100, '['));
    EXPECT_THAT(Diagnose(folder.path()), Exited(1, "core: it is not JSON"));
  }
}

TEST(Diagnose, ReadsWhatAnotherSystemsEditorHasSaved) {
  RecordedJob job(3);
  LetRankOneDiverge(job);
  const std::string report = Report(job);
  const auto with_crlf = [&](int rank) {
    const auto record = nlohmann::json::parse(Read(job.FileOf(rank)));
    return absl::StrReplaceAll(record.dump(2) + "\n", {{"\n", "\r\n"}});
  };
  Write(job.FileOf(0), "\xEF\xBB\xBF" + with_crlf(0));
  std::string utf16 = "\xFF\xFE";
  for (const char letter : with_crlf(1)) utf16 += {letter, '\0'};
  Write(job.FileOf(1), utf16);
  EXPECT_EQ(Report(job), report);
  EXPECT_THAT(Column<std::string>(Diagnose(job.folder(), "yes"), "kind"),
              ElementsAre("different_collective"));
}

TEST(Diagnose, SaysWhatToDoWithoutRecords) {
  const client::TemporaryDirectory empty;
  EXPECT_THAT(Diagnose(empty.path()), Exited(1, "flight_record_directory"));
  EXPECT_THAT(Diagnose(empty.path() + "/typo"), Exited(2, "No such file"));
  EXPECT_THAT(RunCoterie("diagnose"), Exited(2, "FOLDER is required"));
  EXPECT_THAT(RunCoterie("diagnose one two"), Exited(2, "two"));
}

}  // namespace
}  // namespace coterie::cli
