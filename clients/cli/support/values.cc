// Parses sizes, numbers, switches and lists.
#include "clients/cli/support/values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace coterie::cli {
namespace {

// Each unit is 1024 times the unit before it.
constexpr std::array<Name, 5> kUnits = {{{"B", "byte bytes"},
                                         {"KiB", "k kb ki"},
                                         {"MiB", "m mb mi"},
                                         {"GiB", "g gb gi"},
                                         {"TiB", "t tb ti"}}};

struct TimeUnit {
  Name name;
  std::chrono::nanoseconds length;
};

// The plugin's option `timeout` has the same units.
constexpr auto kTimeUnits = std::to_array<TimeUnit>({
    {{""}, std::chrono::seconds(1)},
    {{"ms"}, std::chrono::milliseconds(1)},
    {{"s", "sec second seconds"}, std::chrono::seconds(1)},
    {{"m", "min minute minutes"}, std::chrono::minutes(1)},
    {{"h", "hour hours"}, std::chrono::hours(1)},
});

// More than any machine has, and far from overflowing a count.
constexpr double kMaxBytes = 0x1p48;

// absl::string_view may differ from std::string_view, so abseil gets a string.
std::string Trim(std::string_view text) {
  std::string trimmed(text);
  absl::StripAsciiWhitespace(&trimmed);
  return trimmed;
}

std::string Fold(std::string_view text) {
  std::string folded = absl::AsciiStrToLower(Trim(text));
  std::erase_if(folded,
                [](char c) { return c == '-' || c == '_' || c == ' '; });
  return folded;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  return absl::StrSplit(std::string(text), separator, absl::SkipWhitespace());
}

}  // namespace

std::optional<std::string> GetVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || Trim(value).empty()) return std::nullopt;
  return Trim(value);
}

void RefuseValue(std::string_view text, std::string_view accepted) {
  throw UsageError(absl::StrCat("cannot use \"", absl::CEscape(Trim(text)),
                                "\"; expected ", std::string(accepted)));
}

bool Spells(std::string_view text, const Name& name) {
  const std::string folded = Fold(text);
  return folded == Fold(name.canonical) ||
         std::ranges::count(Split(name.aliases, ' '), folded) > 0;
}

uint64_t ParseBytes(std::string_view text) {
  const std::string trimmed = Trim(text);
  const size_t digits =
      std::min(trimmed.find_first_not_of("0123456789."), trimmed.size());
  const std::string unit_text = trimmed.substr(digits);
  const auto* unit = std::ranges::find_if(kUnits, [&](const Name& name) {
    return unit_text.empty() || Spells(unit_text, name);
  });
  double number = 0;
  if (unit == kUnits.end() ||
      !absl::SimpleAtod(trimmed.substr(0, digits), &number)) {
    RefuseValue(text,
                "a size such as 1048576, 1M, 1MiB or 1.5 MB (the units are B, "
                "K, M, G and T, in powers of 1024)");
  }
  const double bytes =
      std::ldexp(number, 10 * static_cast<int>(unit - kUnits.begin()));
  if (bytes > kMaxBytes) RefuseValue(text, "at most " + FormatBytes(kMaxBytes));
  return static_cast<uint64_t>(bytes);
}

std::chrono::nanoseconds ParseTime(std::string_view text) {
  const std::string trimmed = Trim(text);
  const size_t unit_start = trimmed.find_last_of("0123456789") + 1;
  const auto* unit =
      std::ranges::find_if(kTimeUnits, [&](const TimeUnit& each) {
        return Spells(trimmed.substr(unit_start), each.name);
      });
  double number = 0;
  if (unit != kTimeUnits.end() &&
      absl::SimpleAtod(trimmed.substr(0, unit_start), &number)) {
    const auto time = number * unit->length;
    if (time >= std::chrono::milliseconds(1) &&
        time <= std::chrono::hours(8760))
      return std::chrono::round<std::chrono::nanoseconds>(time);
  }
  RefuseValue(text,
              "a time from 1ms to 8760h, such as 500ms, 30s, 10m or 1.5h (a "
              "bare number is seconds)");
}

int ParseInteger(std::string_view text, int min, int max) {
  int value = 0;
  if (!absl::SimpleAtoi(Trim(text), &value) || value < min || value > max) {
    RefuseValue(text, absl::StrCat("a whole number from ", min, " to ", max));
  }
  return value;
}

bool ParseSwitch(std::string_view text) {
  if (Spells(text, {"true", "yes on"}) || Trim(text) == "1") return true;
  if (Spells(text, {"false", "no off"}) || Trim(text) == "0") return false;
  RefuseValue(text, "true, yes, on, 1, false, no, off or 0");
}

std::vector<std::string> ParseList(std::string_view text) {
  std::vector<std::string> items = Split(text, ',');
  // A blank list becomes one blank item. The item's parser refuses it, and
  // lists the accepted forms.
  if (items.empty()) items.emplace_back(text);
  return items;
}

std::string FormatBytes(double bytes) {
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrFormat("%.4g %s", bytes, std::string(kUnits[unit].canonical));
}

}  // namespace coterie::cli
