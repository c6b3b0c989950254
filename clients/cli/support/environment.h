// Prepares the process's environment variables, and finds how much memory is
// free.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_ENVIRONMENT_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_ENVIRONMENT_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

namespace coterie::cli {

// Looks for `file` in folders that are given relative to this program's own.
std::optional<std::string> FindNearProgram(
    const char* file, std::initializer_list<const char*> folders);

// Sets a variable unless the user has set it. Call it before any thread starts.
void SetDefaultVariable(const std::string& name, const std::string& value);

// Points COTERIE_PLUGIN at the plugin that came with this program, and sets
// what ranks that share a GPU need. Call it first in main.
void PrepareEnvironment();

// The bytes that can be allocated and used without swapping or being killed.
uint64_t AvailableMemory();

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_ENVIRONMENT_H_
