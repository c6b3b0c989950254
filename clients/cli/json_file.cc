#include "clients/cli/json_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "clients/cli/values.h"

namespace coterie::cli {
namespace {

constexpr size_t kLargestFile = 16 << 20;
constexpr int kDeepestNesting = 16;

std::string ReadBytes(const std::filesystem::path& path) {
  std::error_code error;
  // Opening a pipe would wait for a writer.
  if (!std::filesystem::is_regular_file(path, error)) {
    throw UnusableFile(error ? error.message() : "it is not a regular file");
  }
  const size_t size = std::filesystem::file_size(path, error);
  if (error) throw UnusableFile(error.message());
  if (size == 0) throw UnusableFile("it is empty");
  if (size > kLargestFile) {
    throw UnusableFile("it is larger than " + FormatBytes(kLargestFile));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw UnusableFile(std::strerror(errno));
  std::string bytes(size, '\0');
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

// Windows shells write UTF-16. The parser itself skips UTF-8's byte order mark.
std::string NarrowIfUtf16(std::string bytes) {
  const bool is_big_endian = bytes.starts_with("\xFE\xFF");
  if (!is_big_endian && !bytes.starts_with("\xFF\xFE")) return bytes;
  std::string ascii;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const char high = bytes[is_big_endian ? at : at + 1];
    const char low = bytes[is_big_endian ? at + 1 : at];
    ascii += high == 0 && (low & 0x80) == 0 ? low : '?';
  }
  return ascii;
}

// The parser has no limit of its own, and allocates for each level.
bool IsNestedTooDeeply(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size() && depth <= kDeepestNesting; ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
  }
  return depth > kDeepestNesting;
}

}  // namespace

nlohmann::json ReadJsonFile(const std::filesystem::path& path) {
  const std::string text = NarrowIfUtf16(ReadBytes(path));
  if (IsNestedTooDeeply(text)) {
    throw UnusableFile(
        absl::StrCat("it nests more than ", kDeepestNesting, " deep"));
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw UnusableFile(error.byte > text.size() ? "it is truncated"
                                                : "it is not JSON");
  } catch (const nlohmann::json::out_of_range&) {
    throw UnusableFile("it holds a number that is too large");
  }
}

}  // namespace coterie::cli
