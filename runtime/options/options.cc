// Parses the options, and composes the error messages for bad values.
#include "runtime/options/options.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/choice.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/tuning/tuning_file.h"

namespace coterie {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""h;

constexpr Choice<BackendKind> kBackends[] = {{"auto", BackendKind::kAuto},
                                             {"host", BackendKind::kHost},
                                             {"peer", BackendKind::kPeer},
                                             {"nccl", BackendKind::kNccl},
                                             {"cuda", BackendKind::kCuda}};

constexpr Choice<LogLevel> kLogLevels[] = {{"error", LogLevel::kError},
                                           {"warning", LogLevel::kWarning},
                                           {"info", LogLevel::kInfo},
                                           {"debug", LogLevel::kDebug}};

constexpr Choice<bool> kBooleans[] = {
    {"true", true}, {"false", false}, {"yes", true}, {"no", false},
    {"on", true},   {"off", false},   {"1", true},   {"0", false}};

constexpr Choice<Duration> kTimeUnits[] = {
    {"", 1s},         {"ms", 1ms},       {"s", 1s},   {"sec", 1s},
    {"second", 1s},   {"seconds", 1s},   {"m", 1min}, {"min", 1min},
    {"minute", 1min}, {"minutes", 1min}, {"h", 1h},   {"hour", 1h},
    {"hours", 1h}};

// A parser returns nothing on success. Otherwise it returns a description of
// the values that it accepts.
using Complaint = std::optional<std::string>;

template <auto kField, const auto& kChoices>
Complaint ParseChoice(absl::string_view text, Options& options) {
  // FindNamed ignores hyphens, so it would take "-1" for "1".
  const auto* choice =
      text.front() == '-' ? nullptr : FindNamed(kChoices, text);
  if (choice == nullptr) return "one of " + ListNames(kChoices);
  options.*kField = choice->value;
  return std::nullopt;
}

template <auto kField>
Complaint ParseText(absl::string_view text, Options& options) {
  options.*kField = std::string(text);
  return std::nullopt;
}

// An empty `user` means the current user. Returns nothing if there is no such
// user.
std::optional<std::string> HomeFolderOf(const std::string& user) {
  const char* home = std::getenv("HOME");
  if (user.empty() && home != nullptr && *home != 0) return home;
  return HomeFolderOfAccount(user);
}

// Expands "~" and "~user" as a shell does, since no shell sees a path that is
// typed in Python or in a file of variables.
template <auto kField>
Complaint ParsePath(absl::string_view text, Options& options) {
  if (text.front() != '~') return ParseText<kField>(text, options);
  const size_t end = std::min(text.find('/'), text.size());
  const auto home = HomeFolderOf(std::string(text.substr(1, end - 1)));
  if (!home.has_value()) {
    return "a path whose ~ stands for a known home folder; write ./~ for a "
           "name that starts with ~";
  }
  options.*kField = absl::StrCat(*home, text.substr(end));
  return std::nullopt;
}

Complaint ParseTimeout(absl::string_view text, Options& options) {
  const size_t unit_start = text.find_last_of("0123456789") + 1;
  const Choice<Duration>* unit = FindNamed(kTimeUnits, text.substr(unit_start));
  double number = 0;
  if (unit != nullptr &&
      absl::SimpleAtod(text.substr(0, unit_start), &number)) {
    const auto timeout = number * unit->value;
    if (timeout >= kMinTimeout && timeout <= kMaxTimeout) {
      options.timeout = std::chrono::round<Duration>(timeout);
      return std::nullopt;
    }
  }
  return "a time from 1ms to 8760h, such as 500ms, 30s, 10m or 1.5h (a bare "
         "number is seconds)";
}

Complaint ParseAlgorithm(absl::string_view text, Options& options) {
  const char* name =
      FoldName(text) == "auto" ? "auto" : FindAlgorithmName(text);
  if (name == nullptr || text.front() == '-')
    return "one of auto, " + ListAlgorithmNames();
  options.algorithm = name;
  return std::nullopt;
}

Complaint ParseMaxBlocks(absl::string_view text, Options& options) {
  if (absl::SimpleAtoi(text, &options.max_blocks) && options.max_blocks >= 0)
    return std::nullopt;
  return "a whole number of blocks, or 0 for no cap";
}

struct Definition {
  const char* name;
  Complaint (*parse)(absl::string_view text, Options& options);
};

constexpr Definition kDefinitions[] = {
    {"algorithm", ParseAlgorithm},
    {"backend", ParseChoice<&Options::backend, kBackends>},
    {"check_calls", ParseChoice<&Options::check_calls, kBooleans>},
    {"flight_record_directory", ParsePath<&Options::flight_record_directory>},
    {"graph_mixing", ParseChoice<&Options::graph_mixing, kBooleans>},
    {"job_id", ParseText<&Options::job_id>},
    {"log_level", ParseChoice<&Options::log_level, kLogLevels>},
    {"machine_name", ParseText<&Options::machine_name>},
    {"max_blocks", ParseMaxBlocks},
    {"multicast", ParseChoice<&Options::multicast, kBooleans>},
    {"nccl_library", ParsePath<&Options::nccl_library>},
    {"network_interface", ParseText<&Options::network_interface>},
    {"pmix_library", ParsePath<&Options::pmix_library>},
    {"reproducible", ParseChoice<&Options::reproducible, kBooleans>},
    {"run_ahead", ParseChoice<&Options::run_ahead, kBooleans>},
    {"store_directory", ParsePath<&Options::store_directory>},
    {"timeout", ParseTimeout},
    {"tuning_file", ParsePath<&Options::tuning_file>},
    {"ucx_library", ParsePath<&Options::ucx_library>},
};

// Parses `value` into `options`. An empty value keeps the default. `source`
// names the option or the environment variable in an error.
absl::Status Apply(const Definition& definition, absl::string_view source,
                   absl::string_view value, Options& options) {
  value = absl::StripAsciiWhitespace(value);
  if (value.empty()) return absl::OkStatus();
  const Complaint accepted = definition.parse(value, options);
  if (!accepted.has_value()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(source, " is \"", absl::Utf8SafeCEscape(value),
                   "\", but must be ", *accepted));
}

}  // namespace

const char* NameOf(BackendKind backend) { return NameIn(kBackends, backend); }

absl::StatusOr<Options> ParseOptions(absl::Span<const NamedValue> given) {
  // The last value given for a name wins.
  std::array<const NamedValue*, std::size(kDefinitions)> chosen{};
  for (const NamedValue& option : given) {
    const Definition* definition = FindNamed(kDefinitions, option.name);
    if (definition == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown option \"", absl::Utf8SafeCEscape(option.name),
                       "\"; the options are ", ListNames(kDefinitions)));
    }
    chosen[definition - kDefinitions] = &option;
  }

  Options options;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Definition& definition = kDefinitions[i];
    const std::string variable =
        "COTERIE_" + absl::AsciiStrToUpper(definition.name);
    if (chosen[i] != nullptr) {
      COTERIE_RETURN_IF_ERROR(
          Apply(definition, absl::StrCat("the option ", definition.name),
                chosen[i]->value, options));
    } else if (const char* value = std::getenv(variable.c_str())) {
      COTERIE_RETURN_IF_ERROR(Apply(definition, variable, value, options));
    }
  }
  if (!options.tuning_file.empty()) {
    COTERIE_ASSIGN_OR_RETURN(options.tuning,
                             ReadTuningFile(options.tuning_file));
  }
  return options;
}

std::string SharedOptionsOf(const Options& options) {
  return absl::StrCat("backend=", NameOf(options.backend),
                      " algorithm=", options.algorithm,
                      " check_calls=", options.check_calls ? "true" : "false",
                      " reproducible=", options.reproducible ? "true" : "false",
                      " max_blocks=", options.max_blocks,
                      " multicast=", options.multicast ? "true" : "false",
                      " tuning_file=", Summarize(options.tuning));
}

}  // namespace coterie
