#include "clients/cli/program/text_scan.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "clients/cli/input_file.h"
#include "coterie/program_limits.h"

namespace coterie::cli {
namespace {

// The schema nests five deep.
constexpr size_t kDeepestNesting = 16;

enum Tally {
  kDevices,
  kAllocations,
  kGroups,
  kThunks,
  kOperands,
  kReplicaGroups,
  kIds,
  kVersion,
  kOther
};

struct Limit {
  const char* noun;
  size_t most;
};

constexpr Limit kLimits[kVersion] = {
    {"devices", COTERIE_PROGRAM_MAX_DEVICES},
    {"allocations", COTERIE_PROGRAM_MAX_ALLOCATIONS},
    {"groups", COTERIE_PROGRAM_MAX_GROUPS},
    {"thunks", COTERIE_PROGRAM_MAX_THUNKS},
    {"operands", COTERIE_PROGRAM_MAX_OPERANDS},
    {"replica groups", COTERIE_PROGRAM_MAX_REPLICA_GROUPS},
    {"ids, sources and targets", COTERIE_PROGRAM_MAX_IDS}};

Tally TallyOf(std::string_view field, bool is_at_top) {
  if (is_at_top) {
    if (field == "thunks") return kThunks;
    if (field == "groups") return kGroups;
    if (field == "devices") return kDevices;
    if (field == "allocation_sizes") return kAllocations;
    return field == "format_version" ? kVersion : kOther;
  }
  if (field == "operands" || field == "parameters" || field == "uses")
    return kOperands;
  if (field == "ids" || field == "sources" || field == "targets") return kIds;
  return field == "replica_groups" ? kReplicaGroups : kOther;
}

bool IsWordLetter(char letter) {
  return absl::ascii_isalnum(letter) || letter == '_';
}

class Scanner {
 public:
  explicit Scanner(std::string& text) : text_(text) {}

  void Scan() {
    for (char previous = 0; at_ < text_.size();) {
      const char letter = text_[at_];
      if (letter == '#') {
        at_ = std::min(text_.find('\n', at_), text_.size());
      } else if (absl::ascii_isspace(letter)) {
        line_ += text_[at_++] == '\n' ? 1 : 0;
      } else {
        ScanToken(letter, /*is_value=*/previous == ':');
        previous = letter;
      }
    }
    if (version_ > COTERIE_PROGRAM_FORMAT_VERSION) {
      throw UnusableFile(absl::StrCat(
          "format_version is ", version_, ", but this release reads up to ",
          COTERIE_PROGRAM_FORMAT_VERSION, "; it needs a newer Coterie"));
    }
    if (!excess_.empty()) throw UnusableFile(excess_);
  }

 private:
  void ScanToken(char letter, bool is_value) {
    if (IsWordLetter(letter)) return ScanWord(is_value);
    ++at_;
    if (letter == '"' || letter == '\'') {
      while (at_ < text_.size() && text_[at_] != letter && text_[at_] != '\n')
        at_ += text_[at_] == '\\' ? 2 : 1;
      if (at_ < text_.size() && text_[at_] == letter) ++at_;
    } else if (letter == '{' || letter == '<') {
      CountValue();
      if (fields_.size() == kDeepestNesting)
        throw UnusableFile(absl::StrCat("line ", line_,
                                        ": it is nested more than ",
                                        kDeepestNesting, " deep"));
      fields_.push_back(kOther);
    } else if ((letter == '}' || letter == '>') && fields_.size() > 1) {
      fields_.pop_back();
    }
  }

  void ScanWord(bool is_value) {
    const size_t start = at_;
    while (at_ < text_.size() && IsWordLetter(text_[at_])) ++at_;
    const std::string_view word(&text_[start], at_ - start);
    if (absl::ascii_isdigit(word[0])) {
      if (fields_.back() == kVersion)
        version_ = std::strtoull(&text_[start], nullptr, 0);
      return CountValue();
    }
    for (size_t i = start; i < at_; ++i)
      text_[i] = absl::ascii_tolower(text_[i]);
    if (!is_value) {
      fields_.back() = TallyOf(word, fields_.size() == 1);
    } else if (word != "true" && word != "false" && word.size() > 1) {
      for (size_t i = start; i < at_; ++i)
        text_[i] = absl::ascii_toupper(text_[i]);
    }
  }

  // The scan goes on, since the version may come last and would explain it.
  void CountValue() {
    const Tally tally = fields_.back();
    if (tally >= kVersion || !excess_.empty()) return;
    if (tally == kThunks) num_thunk_operands_ = 0;
    if (++counts_[tally] > kLimits[tally].most) {
      excess_ = absl::StrCat("line ", line_, ": the program has more ",
                             kLimits[tally].noun, " than the limit, ",
                             kLimits[tally].most);
    } else if (tally == kOperands &&
               ++num_thunk_operands_ > COTERIE_PROGRAM_MAX_THUNK_OPERANDS) {
      excess_ = absl::StrCat("line ", line_,
                             ": a thunk has more operands than the limit, ",
                             COTERIE_PROGRAM_MAX_THUNK_OPERANDS);
    }
  }

  std::string& text_;
  size_t at_ = 0;
  size_t line_ = 1;
  std::vector<Tally> fields_ = {kOther};  // The latest at each depth.
  std::array<size_t, kVersion> counts_ = {};
  size_t num_thunk_operands_ = 0;
  uint64_t version_ = 0;
  std::string excess_;
};

}  // namespace

void ScanText(std::string& text) {
  // To the parser a lone CR would not end a comment.
  for (size_t at = text.find('\r'); at != std::string::npos;
       at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  Scanner(text).Scan();
}

}  // namespace coterie::cli
