#include "runtime/bootstrap/protocol.h"

namespace coterie {

int64_t ProtocolVersion() { return 2; }

}  // namespace coterie
