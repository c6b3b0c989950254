// Sums an array across processes. Start one for each rank:
//   processes RANK NUM_RANKS FOLDER
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"

using namespace coterie::client;  // NOLINT(google-build-using-namespace)

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("give RANK NUM_RANKS FOLDER");
  const int rank = std::stoi(argv[1]), num_ranks = std::stoi(argv[2]);
  const Client client =
      MakeClient({{"backend", "host"}, {"store_directory", argv[3]}});
  const Clique clique = MakeClique(client, num_ranks, {rank});
  std::vector<float> values(3, rank + 1.0f);
  AllReduce(GetCommunicator(clique), values, values);
  std::printf("rank %d: %g %g %g\n", rank, values[0], values[1], values[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
