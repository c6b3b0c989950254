#include "tests/support/require.h"

#include <string_view>

namespace coterie::test {
namespace {

void RequireMention(std::string_view message, const std::string& mention,
                    Location location) {
  if (message.find(mention) != std::string_view::npos) return;
  Fail(Cat("the error does not mention \"", mention, "\": ", message),
       location);
}

std::string NameRanks(const std::vector<int32_t>& ranks) {
  if (ranks.empty()) return "no rank";
  std::string text = Cat(ranks.size() == 1 ? "rank " : "ranks ", ranks[0]);
  for (size_t i = 1; i < ranks.size(); ++i) text += Cat(", ", ranks[i]);
  return text;
}

}  // namespace

void Fail(const std::string& message, Location location) {
  throw std::runtime_error(
      Cat(location.file_name(), ":", location.line(), ": ", message));
}

void Require(bool holds, const char* condition, Location location) {
  if (!holds) Fail(Cat("not true: ", condition), location);
}

client::Error RequireError(Coterie_Code code,
                           const std::vector<std::string>& mentions,
                           const std::function<void()>& call,
                           Location location) {
  try {
    call();
  } catch (const client::Error& error) {
    if (error.code() != code) {
      Fail(Cat("got code ", error.code(), ", expected ", code, ": ",
               error.what()),
           location);
    }
    for (const std::string& mention : mentions) {
      RequireMention(error.what(), mention, location);
    }
    return error;
  }
  Fail(Cat("the call succeeded, expected code ", code), location);
}

void RequireBlame(const client::Error& error, const std::vector<int32_t>& ranks,
                  Location location) {
  if (error.ranks_at_fault() != ranks) {
    Fail(Cat("the error blames ", NameRanks(error.ranks_at_fault()),
             ", expected ", NameRanks(ranks), ": ", error.what()),
         location);
  }
  RequireMention(error.what(), NameRanks(ranks), location);
}

}  // namespace coterie::test
