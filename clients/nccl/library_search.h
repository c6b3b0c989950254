// Lists the files that a program would have taken for NCCL, had the drop-in not
// been preloaded.
#ifndef COTERIE_CLIENTS_NCCL_LIBRARY_SEARCH_H_
#define COTERIE_CLIENTS_NCCL_LIBRARY_SEARCH_H_

#include <string>
#include <vector>

namespace coterie::drop_in {

// Returns files that exist, the best first. The drop-in may be among them.
//
// 1. A library that the program has loaded by its path, as JAX does.
// 2. What the linker would have found for the libraries that link NCCL, as
//    PyTorch's do: in their run paths and LD_LIBRARY_PATH, in ldconfig's cache,
//    and then in the system's own folders.
// 3. The same for all other libraries, any of which may have called dlopen.
std::vector<std::string> ListNcclCandidates();

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_LIBRARY_SEARCH_H_
