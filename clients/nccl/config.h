// A copy of the ncclConfig_t that a program gave for a communicator.
#ifndef COTERIE_CLIENTS_NCCL_CONFIG_H_
#define COTERIE_CLIENTS_NCCL_CONFIG_H_

#include <nccl.h>

#include <memory>
#include <string>
#include <vector>

namespace coterie::drop_in {

// Creation may go on after the program's call has returned, so the copy owns
// its strings. It also keeps the fields that are newer than this build's
// header.
class Config {
 public:
  // Null means the defaults. Refuses a struct that was not initialized.
  explicit Config(const ncclConfig_t* given);
  Config(const Config&) = delete;
  Config& operator=(const Config&) = delete;

  // For the real NCCL, which only reads it. Null if null was given.
  ncclConfig_t* get() const { return const_cast<ncclConfig_t*>(copy_); }

  bool is_blocking() const { return is_blocking_; }
  // The field maxCTAs, or 0 for no limit.
  int max_blocks() const { return max_blocks_; }

 private:
  std::vector<ncclConfig_t> storage_;
  const ncclConfig_t* copy_ = nullptr;
  std::string net_name_;
  std::string comm_name_;
  bool is_blocking_ = true;
  int max_blocks_ = 0;
};

// Refuses one of NCCL's versioned structs, if its initializer was not used.
// Returns the struct's size.
size_t CheckInitialized(const void* versioned_struct, const char* name);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_CONFIG_H_
