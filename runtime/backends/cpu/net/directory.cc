// Writes and reads the entries of a Directory.
#include "runtime/backends/cpu/net/directory.h"

#include <random>

#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie::cpu::net {

std::string Directory::MakeEntry(int rank, const std::string& address) {
  messages::NetworkAddress entry;
  entry.set_worker(address);
  if (rank == 0) {
    std::random_device random;
    for (size_t i = 0; i < sizeof(Secret); ++i)
      entry.mutable_secret()->push_back(static_cast<char>(random()));
  }
  return entry.SerializeAsString();
}

absl::StatusOr<std::shared_ptr<const Directory>> Directory::Parse(
    absl::Span<const std::string> entries) {
  auto directory = std::make_shared<Directory>();
  for (const std::string& bytes : entries) {
    COTERIE_ASSIGN_OR_RETURN(const auto entry,
                             ParseMessage<messages::NetworkAddress>(bytes));
    if (directory->addresses.empty()) {
      if (entry.secret().size() != sizeof(Secret)) return DamagedValueError();
      entry.secret().copy(reinterpret_cast<char*>(&directory->secret),
                          sizeof(Secret));
    }
    directory->addresses.push_back(entry.worker());
  }
  return directory;
}

}  // namespace coterie::cpu::net
