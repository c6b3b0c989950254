// Help, `coterie info`, finding the plugin, and refusals.
#include <filesystem>
#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"

namespace coterie::cli {
namespace {

namespace fs = std::filesystem;

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Usage, HelpAndVersionNeedNoPlugin) {
  const Variables no_plugin = {{"COTERIE_PLUGIN", "/no/such/plugin.so"}};
  const std::map<std::string, std::string> expected = {
      {"--version", "^coterie [0-9]+\\.[0-9]+\\.[0-9]+\n$"},
      {"--help", "info.*bench"},
      {"bench --help", "--max-bytes.*COTERIE_MAX_BYTES"}};
  for (const auto& [line, pattern] : expected) {
    const Outcome outcome = RunCoterie(line, no_plugin);
    EXPECT_THAT(outcome, Succeeded());
    EXPECT_THAT(outcome.out, ContainsRegex(pattern));
  }
  EXPECT_THAT(RunCoterie("info", no_plugin), Exited(1, "/no/such/plugin.so"));
}

TEST(Usage, RefusalsSayWhatWouldWork) {
  const std::map<std::string, std::string> expected = {
      {"", "bench"},
      {"benchmark", "--help"},
      {"bench --sizes 4", "--sizes"},
      {"bench --ranks", "--ranks"},
      {"bench --dtype f33", "bf16, f32"},
      {"bench --op scan", "all_gather, all_to_all"},
      {"bench --launch mpi", "threads, processes"},
      {"bench --backend tpu", "host"},
      {"bench --timeout soon", "timeout"},
      {"bench --option colour=red", "store_directory"},
      {"bench --option reproducible", "NAME=VALUE"},
      {"bench --max-bytes 1Q", "--max-bytes: cannot use \"1Q\""},
      {"bench --min-bytes 2M --max-bytes 1M", "larger than --max-bytes"},
      {"bench --max-bytes 100T", "lower --max-bytes"},
      {"bench --max-bytes 100T --launch processes", "lower --max-bytes"},
      {"bench --ranks 0", "whole number"},
      {"bench --ranks 5000 --launch processes", "at most 64"},
      {"bench --step-factor 1", "from 2"},
      {"bench --iterations 0", "from 1"},
      {"bench --dtype c64 --reduction min", "no meaning for c64"},
      {"bench --reduction xor", "no meaning for f32"}};
  for (const auto& [line, message] : expected) {
    const Outcome outcome = RunCoterie(line, {{"COTERIE_BACKEND", "host"}});
    EXPECT_THAT(outcome, Exited(2, message)) << line;
    EXPECT_EQ(outcome.out, "") << line;
  }
}

TEST(Usage, ARefusalNamesTheVariableAtFault) {
  EXPECT_THAT(RunCoterie("bench", {{"COTERIE_IN_PLACE", "maybe"}}),
              Exited(2, "COTERIE_IN_PLACE: cannot use \"maybe\""));
}

TEST(Info, ShowsVersionsAndEveryBackend) {
  const Outcome outcome = RunCoterie("info");
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(outcome.out,
              AllOf(ContainsRegex("plugin +[0-9.]+, ABI [0-9.]+"),
                    ContainsRegex("backend.host +yes"),
                    HasSubstr("backend.peer"), HasSubstr("library.nccl")));
}

TEST(Info, GivesAReasonForWhatIsMissingEvenIfTheBackendNeedsIt) {
  const Outcome outcome =
      RunCoterie("info --json --option nccl_library=/no/such/libnccl.so",
                 {{"COTERIE_BACKEND", "nccl"}});
  ASSERT_THAT(outcome, Succeeded());
  const nlohmann::json info = outcome.JsonLines().at(0);
  std::map<std::string, bool> available;
  for (const auto& capability : info.at("capabilities")) {
    available[capability.at("name")] = capability.at("available");
    EXPECT_NE(capability.at("detail"), "") << capability;
  }
  EXPECT_TRUE(available.at("backend.host"));
  EXPECT_FALSE(available.at("library.nccl"));
}

TEST(Paths, ATildeIsTheHomeFolder) {
  const client::TemporaryDirectory folder;
  const fs::path home = fs::path(folder.path()) / "a $home *";
  fs::create_directories(home / "records");
  fs::create_symlink(PLUGIN_PATH, home / "plugin.so");
  fs::copy_file(LAYER_PATH, home / "$layer");
  const Variables variables = {{"HOME", home},
                               {"COTERIE_PLUGIN", "~/plugin.so"}};
  EXPECT_THAT(RunCoterie("program check ~/$layer", variables), Succeeded());
  EXPECT_THAT(RunCoterie("diagnose ~/records", variables),
              Exited(1, home / "records"));
  EXPECT_THAT(
      RunCoterie("tune ~/rules --backend host --op all_reduce -e 64 -n 1",
                 variables),
      Succeeded());
  EXPECT_TRUE(fs::exists(home / "rules"));
}

TEST(FindingThePlugin, WorksWhereverBothFilesAreMoved) {
  const std::map<std::string, std::string> layouts = {
      {"coterie", "libcoterie.so"},
      {"clients/cli/coterie", "plugin/libcoterie.so"},
      {"bin/coterie", "lib/libcoterie.so"}};
  for (const auto& [command, plugin] : layouts) {
    const client::TemporaryDirectory folder;
    const fs::path root = fs::canonical(folder.path()) / "with space";
    const auto copy = [&](const fs::path& from, const fs::path& to) {
      fs::create_directories((root / to).parent_path());
      fs::copy_file(from, root / to);
    };
    copy(COMMAND_PATH, command);
    copy(PLUGIN_PATH, plugin);
    fs::create_symlink(root / command, folder.path() + "/link");

    const Outcome outcome =
        Process({folder.path() + "/link", "info", "--json"}).Wait();
    ASSERT_THAT(outcome, Succeeded());
    EXPECT_THAT(Column<std::string>(outcome, "plugin_path"),
                ElementsAre((root / plugin).string()));
  }
}

TEST(Exec, TakesPrintEnvFromNoVariable) {
  EXPECT_THAT(RunCoterie("exec", {{"COTERIE_PRINT_ENV", "1"}}),
              Exited(2, "needs a command to run"));
}

}  // namespace
}  // namespace coterie::cli
