#ifndef COTERIE_RUNTIME_BOOTSTRAP_PROTOCOL_H_
#define COTERIE_RUNTIME_BOOTSTRAP_PROTOCOL_H_

#include <cstdint>

namespace coterie {

// Covers everything that ranks exchange: values in the store, the layout of
// shared memory, and how algorithms are chosen. Raise it when any changes.
//
// What lets ranks compare it must not change: how the job id is made, the
// subfolders of a store_directory, the keys of a clique's first roll call, the
// checksum of a value, and the version and ranks that a value starts with.
int64_t ProtocolVersion();

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_PROTOCOL_H_
