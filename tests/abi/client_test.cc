// Options and variables as people type them, logging, and capabilities.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/require.h"
#include "tests/support/scoped_variable.h"

namespace coterie::test {
namespace {

int64_t TimeoutMs(const client::Options& options = {}) {
  return client::Client_GetInfo({.client = HostClient(options).get()})
      .timeout_ms;
}

std::string Backend(const client::Options& options = {}) {
  const client::Client client = client::MakeClient(options);
  return client::Client_GetInfo({.client = client.get()}).backend;
}

TEST(Options, TimeoutsAreReadAsPeopleTypeThem) {
  const std::map<std::string, int64_t> spellings = {
      {"30s", 30'000}, {"500ms", 500}, {"10m", 600'000}, {"45", 45'000},
      {"1.5", 1500},   {" 2S ", 2000}, {"250 Ms", 250},  {"\t3\n", 3000}};
  for (const auto& [text, milliseconds] : spellings) {
    EXPECT_EQ(TimeoutMs({{"timeout", text}}), milliseconds) << text;
    const ScopedVariable variable("COTERIE_TIMEOUT", text.c_str());
    EXPECT_EQ(TimeoutMs(), milliseconds) << text;
  }
}

TEST(Options, NamesAndValuesIgnoreCaseAndSpaces) {
  EXPECT_EQ(Backend({{" BackEnd ", " HOST "}}), "host");
  const ScopedVariable variable("COTERIE_BACKEND", "Host ");
  EXPECT_EQ(Backend({{"Algorithm", "Two_Shot"},
                     {"REPRODUCIBLE", " True"},
                     {"log_level", "ERROR"}}),
            "host");
}

TEST(Options, AnOptionBeatsItsVariableWhichBeatsTheDefault) {
  for (const char* unset : {static_cast<const char*>(nullptr), ""}) {
    const ScopedVariable variable("COTERIE_TIMEOUT", unset);
    EXPECT_EQ(TimeoutMs(), 600'000);
  }
  for (const char* overridden : {"7s", "nonsense"}) {
    const ScopedVariable variable("COTERIE_TIMEOUT", overridden);
    EXPECT_EQ(TimeoutMs({{"timeout", "9s"}}), 9000);
  }
}

TEST(Options, AnUnknownNameListsTheKnownOnes) {
  RequireError(kInvalid,
               {"timeuot", "backend", "timeout", "reproducible", "algorithm",
                "nccl_library", "store_directory", "log_level"},
               [] { HostClient({{"timeuot", "1s"}}); });
}

TEST(Options, ABadValueListsTheAcceptedForms) {
  struct Option {
    const char* name;
    const char* variable;
    std::vector<std::string> forms;
  };
  const std::vector<Option> options = {
      {"backend", "COTERIE_BACKEND", {"auto", "host", "peer", "nccl", "cuda"}},
      {"timeout", "COTERIE_TIMEOUT", {"ms"}},
      {"reproducible", "COTERIE_REPRODUCIBLE", {"true", "false"}},
      {"multicast", "COTERIE_MULTICAST", {"true", "false"}},
      {"run_ahead", "COTERIE_RUN_AHEAD", {"true", "false"}},
      {"algorithm",
       "COTERIE_ALGORITHM",
       {"packets", "one_shot", "two_shot", "direct", "multimem"}},
      {"log_level", "COTERIE_LOG_LEVEL", {"error", "warning", "info", "debug"}},
  };
  for (const Option& option : options) {
    const auto naming = [&](const char* source) {
      std::vector<std::string> mentions = option.forms;
      mentions.insert(mentions.end(), {source, "banana"});
      return mentions;
    };
    RequireError(kInvalid, naming(option.name),
                 [&] { Backend({{option.name, "banana"}}); });
    const ScopedVariable variable(option.variable, "banana");
    RequireError(kInvalid, naming(option.variable), [] { Backend(); });
  }
}

TEST(Options, ATimeoutIsAPositiveDuration) {
  for (const char* text : {"0", "-1s", "nan", "5 parsecs", "s"}) {
    SCOPED_TRACE(text);
    RequireError(kInvalid, {"timeout"},
                 [&] { TimeoutMs({{"timeout", text}}); });
  }
}

TEST(Options, ATildeInAPathIsTheHomeFolder) {
  const client::TemporaryDirectory folder;
  const std::filesystem::path home = folder.path();
  const ScopedVariable variable("HOME", home.c_str());
  HostClient({{"store_directory", " ~/store "},
              {"flight_record_directory", "~/records/~"}});
  EXPECT_TRUE(std::filesystem::is_directory(home / "store"));
  EXPECT_TRUE(std::filesystem::is_directory(home / "records/~"));

  std::ofstream(home / "rules")
      << R"({"format": "coterie.tuning", "version": 1, "rules": []})";
  const ScopedVariable tuning_file("COTERIE_TUNING_FILE", "~/rules");
  EXPECT_EQ(Backend({{"backend", "host"}}), "host");

  for (const char* name : {"store_directory", "nccl_library"}) {
    RequireError(kInvalid, {name, "home folder"},
                 [&] { HostClient({{name, "~no such user/path"}}); });
  }
}

TEST(Options, NullsAreRefused) {
  RequireError(kInvalid, {"options"},
               [] { client::Client_Create({.num_options = 1}); });
  for (const Coterie_Option option :
       {Coterie_Option{nullptr, "host"}, Coterie_Option{"backend", nullptr}}) {
    RequireError(kInvalid, {"options"}, [&] {
      client::Client_Create({.options = &option, .num_options = 1});
    });
  }
}

// The levels of the messages that forming and using a clique logs.
std::vector<Coterie_LogLevel> LevelsLogged(const char* log_level) {
  std::vector<Coterie_LogLevel> levels;
  const auto log = [](Coterie_LogLevel level, const char* message, void* list) {
    EXPECT_STRNE(message, "");
    static_cast<std::vector<Coterie_LogLevel>*>(list)->push_back(level);
  };
  const std::vector<Coterie_Option> options = {{"backend", "host"},
                                               {"log_level", log_level}};
  {
    const client::Client client(
        client::Client_Create({.options = options.data(),
                               .num_options = options.size(),
                               .log = log,
                               .log_user_arg = &levels})
            .client);
    RequireSums(client::MakeClique(client, 1), 0);
  }
  return levels;
}

TEST(Logging, GoesToTheCallbackAloneAndObeysTheLevel) {
  testing::internal::CaptureStderr();
  const std::vector<Coterie_LogLevel> verbose = LevelsLogged("debug");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  ASSERT_FALSE(verbose.empty());
  EXPECT_GE(std::ranges::min(verbose), COTERIE_LOG_INFO);
  EXPECT_TRUE(LevelsLogged("warning").empty());
}

TEST(Logging, GoesToStandardErrorWithoutACallback) {
  testing::internal::CaptureStderr();
  RequireSums(client::MakeClique(HostClient({{"log_level", "debug"}}), 1), 0);
  EXPECT_NE(testing::internal::GetCapturedStderr(), "");
}

TEST(Capabilities, AgreeWithWhatCanBeCreated) {
  const client::Client probe = HostClient();
  const auto found = client::Client_GetCapabilities({.client = probe.get()});
  std::map<std::string, bool> available;
  for (const Coterie_Capability& capability :
       std::span(found.capabilities, found.num_capabilities)) {
    EXPECT_STRNE(capability.detail, "") << capability.name;
    available[capability.name] = capability.is_available;
  }
  EXPECT_TRUE(available.at("simd"));
  EXPECT_LE(available.at("backend.peer"), available.at("library.cuda"));
  EXPECT_LE(available.at("backend.nccl"), available.at("library.nccl"));
  for (const std::string backend : {"host", "peer", "nccl", "cuda"}) {
    if (available.at("backend." + backend)) {
      EXPECT_EQ(Backend({{"backend", backend}}), backend);
    } else {
      EXPECT_THROW(Backend({{"backend", backend}}), client::Error) << backend;
    }
  }
  EXPECT_EQ(Backend({{"backend", "auto"}}),
            available.at("backend.cuda") ? "cuda" : "host");
}

}  // namespace
}  // namespace coterie::test
