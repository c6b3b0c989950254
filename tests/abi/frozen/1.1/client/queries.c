/* Asks a clique about its timeout, links, algorithms and routes. */
#include "client.h"

void UseQueries(const Rank* rank) {
  Coterie_Clique* clique = rank->clique;
  CALL(Clique_SetTimeout, .clique = clique, .timeout_ms = 70000);
  CHECK(CALL(Clique_GetInfo, .clique = clique).timeout_ms == 70000);

  const Coterie_Clique_GetTopologyDescription_Args topology =
      CALL(Clique_GetTopologyDescription, .clique = clique);
  CHECK(topology.text_size > 0 && strlen(topology.text) == topology.text_size);
  CALL(Blob_Destroy, .blob = topology.blob);

  const Coterie_Clique_GetAlgorithm_Args first =
      CALL(Clique_GetAlgorithm, .clique = clique, .operation = "all_reduce");
  CHECK(first.num_algorithms > 0 && strcmp(first.path, "host") == 0);
  CHECK(CODE_OF(Clique_GetAlgorithm, .clique = clique,
                .operation = "all_reduce", .index = first.num_algorithms) ==
        COTERIE_CODE_INVALID_ARGUMENT);

  const Coterie_Communicator_GetRoute_Args route = CALL(
      Communicator_GetRoute, .communicator = rank->communicator,
      .operation = "all_reduce", .size = 4, .element_type = COTERIE_TYPE_F32);
  CHECK(strncmp(route.algorithm, "host/", 5) == 0 && route.reason[0] != '\0');
  CALL(Blob_Destroy, .blob = route.blob);
}
