// Picks the winning algorithms, and merges their rules into a tuning file.
#include "clients/cli/tune/tuning_table.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cli/support/values.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {
namespace {

namespace fs = std::filesystem;

// Returns the field `name` of `object`, or null. People may have edited the
// file, so this accepts every spelling of the name that the plugin accepts.
Json FieldOf(const Json& object, std::string_view name) {
  for (const auto& field : object.items()) {
    if (Spells(field.key(), {name})) return field.value();
  }
  return nullptr;
}

// Whether the new `rule` takes the place of the file's rule `old`.
bool Replaces(const Json& rule, const Json& old) {
  const auto agrees_on = [&](const char* name) {
    return Spells(FieldOf(old, name).get<std::string>(),
                  {rule.at(name).get<std::string>()});
  };
  // An old rule with a larger `max_bytes` is kept, for the sizes that were not
  // measured.
  const Json reach = FieldOf(old, "max_bytes");
  const bool is_covered = !rule.contains("max_bytes") ||
                          (!reach.is_null() && reach <= rule.at("max_bytes"));
  return is_covered && agrees_on("topology") && agrees_on("op") &&
         FieldOf(old, "ranks") == rule.at("ranks");
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::vector<Winner> FindWinners(const Timings& timings) {
  constexpr double kClearLead = 1.03;
  std::vector<Winner> winners;
  for (const auto& [size, times] : timings) {
    const auto& [fastest, best_time] = *std::ranges::min_element(
        times, {}, [](const auto& entry) { return entry.second; });
    const auto holder =
        winners.empty() ? times.end() : times.find(winners.back().algorithm);
    if (holder != times.end() && holder->second <= best_time * kClearLead) {
      winners.back().max_bytes = size;
      continue;
    }
    // The new winner overtakes the previous winner somewhere between the two
    // measured sizes, so the boundary goes halfway.
    if (!winners.empty())
      winners.back().max_bytes += (size - winners.back().max_bytes) / 2;
    winners.push_back({fastest, size});
  }
  return winners;
}

void CheckTuningPath(const fs::path& path) {
  std::error_code ignored;
  const fs::path folder =
      fs::weakly_canonical(fs::absolute(path), ignored).parent_path();
  if (access(folder.c_str(), W_OK) != 0) {
    throw UsageError(absl::StrCat("cannot write ", path.string(), ": ",
                                  std::strerror(errno)));
  }
  if (!fs::exists(path, ignored)) return;
  try {
    client::MakeClient({{"backend", "host"}, {"tuning_file", path.string()}});
  } catch (const client::Error& error) {
    throw UsageError(absl::StrCat("not replacing ", error.what()));
  }
}

void SaveRules(const fs::path& path, const std::vector<Json>& rules) {
  CheckTuningPath(path);
  const Json old =
      fs::exists(path) ? Json::parse(std::ifstream(path)) : Json::object();
  // The first rule that applies wins. So the new rules go first, ahead of any
  // old rule that covers every number of ranks.
  std::vector<std::string> lines;
  lines.reserve(rules.size());
  for (const Json& rule : rules) lines.push_back(Dump(rule));
  for (const Json& kept : FieldOf(old, "rules")) {
    if (std::ranges::none_of(
            rules, [&](const Json& rule) { return Replaces(rule, kept); }))
      lines.push_back(Dump(kept));
  }
  const Json comment = FieldOf(old, "comment");

  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::path draft = absl::StrCat(target.string(), ".", getpid(), ".tmp");
  std::ofstream file(draft);
  file << "{\n  \"format\": \"coterie.tuning\",\n  \"version\": 1,\n"
       << (comment.is_null() ? "" : "  \"comment\": " + Dump(comment) + ",\n")
       << "  \"rules\": [\n    " << absl::StrJoin(lines, ",\n    ")
       << "\n  ]\n}\n";
  file.close();
  if (file.fail()) {
    const int error = errno;
    fs::remove(draft);
    throw std::system_error(error, std::generic_category(),
                            "cannot write " + path.string());
  }
  if (fs::exists(target))
    fs::permissions(draft, fs::status(target).permissions());
  fs::rename(draft, target);
}

}  // namespace coterie::cli
