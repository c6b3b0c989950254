// The version of the protocol between ranks.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_PROTOCOL_H_
#define COTERIE_RUNTIME_BOOTSTRAP_PROTOCOL_H_

#include <cstdint>

namespace coterie {

// Ranks form a clique only if their versions are equal. The version covers all
// that they exchange: the store's keys and values, the layout of shared memory,
// and the default choice of algorithms. docs/releasing.md says when to
// raise it, and tests/protocol checks that.
//
// Ranks of different releases must still find each other in order to compare
// versions. So these must never change: how the job id is made, the subfolders
// of a store_directory, the keys of the rendezvous, the checksum of a value
// (client/checked_store.cc), and the version header (contribution.cc).
int64_t ProtocolVersion();

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_PROTOCOL_H_
