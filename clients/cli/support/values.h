// Reads values as people type them, in flags and variables alike. Letter case
// and surrounding white space never matter.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_VALUES_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_VALUES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace coterie::cli {

// The most ranks of any clique.
inline constexpr int kMaxRanks = 1 << 20;

// The user asked for something that cannot be done. The message says what is
// accepted instead.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An environment variable, or nothing if it is unset or blank.
std::optional<std::string> GetVariable(const std::string& name);

// Every Parse function throws a UsageError that lists the accepted forms.

// Parses a size such as "4096", "4K" or "1.5 MiB". K, KB and KiB all mean 1024,
// as in nccl-tests.
uint64_t ParseBytes(std::string_view text);

// Parses a time such as "500ms" or "1.5h", as the plugin parses its option
// `timeout`. A bare number is seconds.
std::chrono::nanoseconds ParseTime(std::string_view text);

int ParseInteger(std::string_view text, int min, int max);

// Parses a boolean such as "yes", "off" or "1".
bool ParseSwitch(std::string_view text);

// Splits at commas and drops blank items. Returns at least one item.
std::vector<std::string> ParseList(std::string_view text);

// The names of one choice, such as an operation or an element type.
struct Name {
  std::string_view canonical;
  std::string_view aliases;  // Separated by spaces.
};

// Whether `text` spells `name`, with any use of '-', '_' and spaces.
bool Spells(std::string_view text, const Name& name);

[[noreturn]] void RefuseValue(std::string_view text, std::string_view accepted);

// In these templates, a table is a range of entries that each have a `name`.

template <typename Table>
std::string ListNames(const Table& table) {
  std::string names;
  for (const auto& entry : table) {
    if (!names.empty()) names += ", ";
    names += entry.name.canonical;
  }
  return names;
}

template <typename Table>
auto ParseChoice(std::string_view text, const Table& table,
                 std::string_view other_forms = "") {
  for (const auto& entry : table) {
    if (Spells(text, entry.name)) return entry;
  }
  RefuseValue(text, ListNames(table).append(other_forms));
}

inline bool SpellsAll(std::string_view text) { return Spells(text, {"all"}); }

// Parses a list of names with commas, or "all".
template <typename Table>
std::vector<typename Table::value_type> ParseChoices(std::string_view text,
                                                     const Table& table) {
  if (SpellsAll(text)) return {table.begin(), table.end()};
  std::vector<typename Table::value_type> chosen;
  for (const std::string& item : ParseList(text)) {
    chosen.push_back(
        ParseChoice(item, table, ", several of them with commas, or all"));
  }
  return chosen;
}

// Formats a size for people, with rounding: "8 B", "1.5 KiB", "64 MiB".
std::string FormatBytes(double bytes);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_VALUES_H_
