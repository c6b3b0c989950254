// Reads JSON from a file that may hold anything.
#ifndef COTERIE_CLIENTS_CLI_JSON_FILE_H_
#define COTERIE_CLIENTS_CLI_JSON_FILE_H_

#include <filesystem>
#include <stdexcept>

#include "nlohmann/json.hpp"

namespace coterie::cli {

// The message says what is wrong with the file, as in "it is empty".
class UnusableFile : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Takes bounded time and memory. Throws UnusableFile.
nlohmann::json ReadJsonFile(const std::filesystem::path& path);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_JSON_FILE_H_
