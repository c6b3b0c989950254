// Reads variables by the plugin's rules, which ignore spaces and letter case.
#include "clients/nccl/variables.h"

#include <cctype>
#include <cstdlib>

#include "clients/common/home_folder.h"

namespace coterie::drop_in {

std::string Variable(const char* name) {
  constexpr char kSpaces[] = " \t\r\n";
  const char* found = std::getenv(name);
  std::string value = found != nullptr ? found : "";
  value.erase(value.find_last_not_of(kSpaces) + 1);
  return value.erase(0, value.find_first_not_of(kSpaces));
}

std::string ChoiceVariable(const char* name) {
  std::string value = Variable(name);
  for (char& letter : value)
    letter = std::tolower(static_cast<unsigned char>(letter));
  return value;
}

std::string PathVariable(const char* name) {
  return client::ExpandHomeFolder(Variable(name));
}

bool IsReproducible() {
  const std::string value = ChoiceVariable("COTERIE_REPRODUCIBLE");
  return !value.empty() && value != "0" && value != "false" && value != "no" &&
         value != "off";
}

}  // namespace coterie::drop_in
