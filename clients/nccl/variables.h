// Reads the environment variables that the drop-in itself obeys.
#ifndef COTERIE_CLIENTS_NCCL_VARIABLES_H_
#define COTERIE_CLIENTS_NCCL_VARIABLES_H_

#include <string>

namespace coterie::drop_in {

// The value without spaces around it. It is empty if the variable is not set.
std::string Variable(const char* name);

// Like Variable, in lower case, for a value that is one of a few words.
std::string ChoiceVariable(const char* name);

// Like Variable, with a leading "~" or "~user" expanded.
std::string PathVariable(const char* name);

// Whether the user has asked for the same bits everywhere, which the real NCCL
// cannot give.
bool IsReproducible();

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_VARIABLES_H_
