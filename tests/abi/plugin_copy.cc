#include "tests/abi/plugin_copy.h"

#include <dlfcn.h>

#include <cstddef>
#include <iterator>
#include <vector>

#include "tests/support/plugin_call.h"
#include "tests/support/require.h"

namespace coterie::test {

const Coterie_Api* ApiOf(void* library) {
  if (library == nullptr) Fail(dlerror());
  return reinterpret_cast<const Coterie_Api* (*)()>(
      dlsym(library, "GetCoterieApi"))();
}

void SumAsRank(const Coterie_Api* api, int32_t rank, int num_ranks,
               const std::string& store) {
  const Coterie_Option options[] = {{"backend", "host"},
                                    {"store_directory", store.c_str()},
                                    {"timeout", "30s"}};
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = static_cast<size_t>(num_ranks)};
  Coterie_Client* client = COTERIE_CALL(api, Client_Create, .options = options,
                                        .num_options = std::size(options))
                               .client;
  Coterie_Clique* clique =
      COTERIE_CALL(api, Clique_Create, .client = client, .key = &key,
                   .local_ranks = &rank, .num_local_ranks = 1)
          .clique;
  Coterie_Communicator* communicator =
      COTERIE_CALL(api, Clique_GetCommunicator, .clique = clique, .rank = rank)
          .communicator;
  for (const size_t count : {1, 1 << 18}) {
    std::vector<int32_t> bits(count, 1 << rank);
    const size_t size = count * sizeof(int32_t);
    COTERIE_CALL(api, Communicator_AllReduce, .communicator = communicator,
                 .send = {bits.data(), size}, .recv = {bits.data(), size},
                 .count = count, .element_type = COTERIE_TYPE_S32);
    REQUIRE(bits == std::vector<int32_t>(count, (1 << num_ranks) - 1));
  }
}

}  // namespace coterie::test
