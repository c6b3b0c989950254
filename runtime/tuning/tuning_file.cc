// Parses and checks a tuning file.
#include "runtime/tuning/tuning_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/refuse.h"
#include "runtime/base/status_macros.h"
#include "runtime/tuning/algorithm.h"

namespace coterie {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kFormatVersion = 1;
constexpr size_t kLargestFile = size_t{1} << 20;
// The deepest nesting of a valid file. The file's object has depth 0, its list
// of rules 1, a rule 2, and the rule's values 3.
constexpr int kDeepestValue = 3;

constexpr Choice<bool> kFormats[] = {{"coterie.tuning", true}};
constexpr Choice<Buffers> kBuffers[] = {{"any", Buffers::kAny},
                                        {"ordinary", Buffers::kOrdinary},
                                        {"symmetric", Buffers::kSymmetric}};

std::string Shorten(absl::string_view text, size_t length = 60) {
  return absl::StrCat(absl::CHexEscape(text.substr(0, length)),
                      text.size() > length ? "..." : "");
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat about{};
  if (!file.is_valid() || fstat(file.get(), &about) != 0)
    return Refuse(ErrnoError("cannot read it").message());
  if (!S_ISREG(about.st_mode)) return Refuse("it is not a regular file");
  if (std::cmp_greater(about.st_size, kLargestFile))
    return Refuse("it is larger than the limit of 1 MiB");
  absl::StatusOr<std::string> text = ReadUpTo(file, about.st_size, "it");
  return text.ok() ? text : Refuse(text.status().message());
}

absl::StatusOr<Json> Parse(const std::string& text) {
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string::npos)
    return Refuse("it is not JSON in UTF-8: it holds a zero byte");
  absl::Status status;
  std::map<int, std::set<std::string>> keys_by_depth;
  const auto inspect = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > kDeepestValue) {
      status.Update(Refuse("its values are nested too deeply"));
    } else if (event == Json::parse_event_t::object_start) {
      keys_by_depth[depth + 1].clear();
    } else if (event == Json::parse_event_t::key) {
      const auto& key = value.get_ref<const std::string&>();
      if (!keys_by_depth[depth].insert(FoldName(key)).second)
        status.Update(Refuse("the field \"", Shorten(key), "\" stands twice"));
    }
    return status.ok();
  };
  try {
    Json parsed = Json::parse(text, inspect);
    COTERIE_RETURN_IF_ERROR(status);
    return parsed;
  } catch (const Json::exception& error) {
    const absl::string_view what = error.what();
    return Refuse("it is not JSON: ",
                  Shorten(what.substr(what.find(' ') + 1), 200));
  }
}

// The fields of a JSON object. The caller takes each field that it knows, so
// any field that is left is unknown.
class Fields {
 public:
  static absl::StatusOr<Fields> Of(const Json& object) {
    if (!object.is_object()) return Refuse("it is not a JSON object");
    Fields fields;
    for (const auto& field : object.items())
      fields.rest_[FoldName(field.key())] = {field.key(), &field.value()};
    return fields;
  }

  // Returns null if the field is missing.
  const Json* Take(const char* name) {
    known_.push_back(name);
    const auto field = rest_.extract(FoldName(name));
    return field.empty() ? nullptr : field.mapped().second;
  }

  // Returns the `value` of the entry of `choices` whose `name` the field holds.
  // A missing field is read as the text `otherwise`.
  template <typename Entry, size_t kSize>
  absl::StatusOr<decltype(Entry::value)> TakeChoice(
      const char* name, const Entry (&choices)[kSize],
      const char* otherwise = "") {
    const Json* value = Take(name);
    const std::string text = value == nullptr     ? otherwise
                             : value->is_string() ? value->get<std::string>()
                                                  : "";
    if (const auto* choice = FindNamed(choices, text)) return choice->value;
    return Unexpected(name, value,
                      (kSize > 1 ? "one of " : "") + ListNames(choices));
  }

  absl::StatusOr<const char*> TakeAlgorithm(const char* name) {
    const Json* value = Take(name);
    if (value != nullptr && value->is_string()) {
      if (const char* found = FindAlgorithmName(value->get<std::string>()))
        return found;
    }
    return Unexpected(name, value, "one of " + ListAlgorithmNames());
  }

  absl::StatusOr<uint64_t> TakeNumber(const char* name, uint64_t least,
                                      uint64_t most,
                                      std::optional<uint64_t> otherwise = {}) {
    const Json* value = Take(name);
    if (value == nullptr && otherwise.has_value()) return *otherwise;
    if (value != nullptr && value->is_number_unsigned()) {
      const auto number = value->get<uint64_t>();
      if (number >= least && number <= most) return number;
    }
    return Unexpected(
        name, value, absl::StrCat("a whole number from ", least, " to ", most));
  }

  absl::Status CheckNoneIsLeft() const {
    if (rest_.empty()) return absl::OkStatus();
    return Refuse("unknown field \"", Shorten(rest_.begin()->second.first),
                  "\"; the fields are ", absl::StrJoin(known_, ", "));
  }

 private:
  static absl::Status Unexpected(const char* name, const Json* value,
                                 absl::string_view accepted) {
    const std::string found =
        value == nullptr     ? "missing"
        : value->is_string() ? '"' + Shorten(value->get<std::string>()) + '"'
                             : Shorten(value->dump());
    return Refuse(name, " is ", found, ", but must be ", accepted);
  }

  std::map<std::string, std::pair<std::string, const Json*>> rest_;
  std::vector<const char*> known_;
};

absl::Status CheckMeaning(const TuningRule& rule) {
  const Algorithm* algorithm =
      Algorithm::Find(DeviceOf(rule.topology), rule.algorithm);
  if (algorithm == nullptr) {
    return Refuse("the topology ", NameIn(kTopologyClasses, rule.topology),
                  " has no algorithm ", rule.algorithm);
  }
  if (!algorithm->Serves(rule.operation))
    return Refuse(NameOf(rule.operation), " has no algorithm ", rule.algorithm);
  if (algorithm->needs_symmetric_buffers && rule.buffers == Buffers::kOrdinary)
    return Refuse(rule.algorithm, " needs symmetric buffers");
  if (IsPairwise(rule.operation) &&
      (rule.max_bytes != kAnySize || rule.buffers == Buffers::kSymmetric)) {
    return Refuse(NameOf(rule.operation),
                  " cannot depend on max_bytes or on symmetric buffers, since "
                  "only two ranks know either");
  }
  return absl::OkStatus();
}

absl::StatusOr<TuningRule> RuleOf(const Json& object) {
  COTERIE_ASSIGN_OR_RETURN(Fields fields, Fields::Of(object));
  TuningRule rule = {};
  COTERIE_ASSIGN_OR_RETURN(rule.topology,
                           fields.TakeChoice("topology", kTopologyClasses));
  COTERIE_ASSIGN_OR_RETURN(const uint64_t num_ranks,
                           fields.TakeNumber("ranks", 1, kMaxCliqueSize, 0));
  rule.num_ranks = static_cast<int>(num_ranks);
  COTERIE_ASSIGN_OR_RETURN(rule.operation,
                           fields.TakeChoice("op", kOperations));
  COTERIE_ASSIGN_OR_RETURN(rule.buffers,
                           fields.TakeChoice("buffers", kBuffers, "any"));
  COTERIE_ASSIGN_OR_RETURN(
      rule.max_bytes, fields.TakeNumber("max_bytes", 0, INT64_MAX, kAnySize));
  COTERIE_ASSIGN_OR_RETURN(rule.algorithm, fields.TakeAlgorithm("algorithm"));
  COTERIE_RETURN_IF_ERROR(fields.CheckNoneIsLeft());
  COTERIE_RETURN_IF_ERROR(CheckMeaning(rule));
  return rule;
}

absl::StatusOr<std::vector<TuningRule>> RulesIn(const std::string& path) {
  COTERIE_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  COTERIE_ASSIGN_OR_RETURN(const Json file, Parse(text));
  COTERIE_ASSIGN_OR_RETURN(Fields fields, Fields::Of(file));
  COTERIE_RETURN_IF_ERROR(fields.TakeChoice("format", kFormats).status());
  COTERIE_ASSIGN_OR_RETURN(const uint64_t version,
                           fields.TakeNumber("version", 1, INT32_MAX));
  if (version > kFormatVersion) {
    return absl::UnimplementedError(
        absl::StrCat("its version is ", version,
                     ", which is newer than this plugin's ", kFormatVersion));
  }
  fields.Take("comment");
  const Json* list = fields.Take("rules");
  COTERIE_RETURN_IF_ERROR(fields.CheckNoneIsLeft());
  if (list == nullptr || !list->is_array())
    return Refuse("rules must be a list");

  std::vector<TuningRule> rules;
  for (const Json& entry : *list) {
    const absl::StatusOr<TuningRule> rule = RuleOf(entry);
    if (!rule.ok())
      return Annotate(rule.status(), absl::StrCat("rule ", rules.size() + 1));
    rules.push_back(*rule);
  }
  return rules;
}

}  // namespace

absl::StatusOr<std::vector<TuningRule>> ReadTuningFile(
    const std::string& path) {
  absl::StatusOr<std::vector<TuningRule>> rules = RulesIn(path);
  if (rules.ok()) return rules;
  return Annotate(
      rules.status(),
      absl::StrCat("the tuning_file \"", absl::Utf8SafeCEscape(path), "\""));
}

}  // namespace coterie
