// Limits the size and depth of a JSON file, and parses it.
#include "clients/cli/diagnose/json_file.h"

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace coterie::cli {
namespace {

constexpr size_t kLargestFile = 16 << 20;
constexpr int kDeepestNesting = 16;

// nlohmann's parser has no depth limit, and allocates for each level. Its
// callback could enforce a limit, but makes an array of objects take quadratic
// time. Returns the length of the text up to and including the first bracket
// that nests too deeply, if there is one.
std::optional<size_t> FindDeepNesting(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
    if (depth > kDeepestNesting) return at + 1;
  }
  return std::nullopt;
}

}  // namespace

nlohmann::json ReadJsonFile(const std::filesystem::path& path) {
  std::string text = DecodeText(ReadInputFile(path, kLargestFile));
  // The parser would take a null byte for the end of the text.
  if (text.find('\0') != std::string::npos)
    throw UnusableFile("it is not JSON");
  // Any file may have many brackets, so the nesting is to blame only if the
  // text is JSON up to there.
  const std::optional<size_t> too_deep = FindDeepNesting(text);
  if (too_deep) text.resize(*too_deep);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte <= text.size()) throw UnusableFile("it is not JSON");
    if (!too_deep) throw UnusableFile("it is truncated");
    throw UnusableFile(
        absl::StrCat("it nests more than ", kDeepestNesting, " deep"));
  } catch (const nlohmann::json::out_of_range&) {
    throw UnusableFile("it holds a number that is too large");
  }
}

}  // namespace coterie::cli
