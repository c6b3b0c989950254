#include "tests/abi/tour.h"

#include <cstdint>
#include <set>

#include "clients/common/api.h"
#include "tests/support/require.h"

// Visits one function, and gives its arguments back with the outputs filled in.
#define VISIT(name, ...)                                                      \
  tour.Visit(                                                                 \
      #name,                                                                  \
      Coterie_##name##_Args{.struct_size = Coterie_##name##_Args_STRUCT_SIZE, \
                            __VA_ARGS__},                                     \
      [](void* args) {                                                        \
        client::ThrowIfError(                                                 \
            client::Api().name(static_cast<Coterie_##name##_Args*>(args)));   \
      })

namespace coterie::test {
namespace {

struct Tour {
  template <typename Args>
  Args Visit(std::string_view name, Args args, void (*call)(void*)) {
    visit(
        {name, {reinterpret_cast<std::byte*>(&args), args.struct_size}, call});
    unvisited.erase(name);
    return args;
  }

  std::function<void(const TourStop&)> visit;
#define QUOTE(name) #name,
  std::set<std::string_view> unvisited = {COTERIE_FOR_EACH_FUNCTION(QUOTE)};
#undef QUOTE
};

void VisitErrors(Tour& tour) {
  Coterie_Error* error =
      VISIT(Error_Create, .code = COTERIE_CODE_ABORTED, .message = "no").error;
  const auto info = VISIT(Error_GetInfo, .error = error);
  RequireEqual(info.code, COTERIE_CODE_ABORTED);
  RequireEqual(std::string_view(info.message), "no");
  RequireEqual(info.num_ranks_at_fault, 0U);
  VISIT(Error_Destroy, .error = error);
}

void VisitEvents(Tour& tour, Coterie_Event* event) {
  VISIT(Event_Await, .event = event);
  REQUIRE(VISIT(Event_IsReady, .event = event).is_ready);
  int calls = 0;
  const auto count = [](Coterie_Error* /*error*/, void* user_arg) {
    ++*static_cast<int*>(user_arg);
  };
  VISIT(Event_OnReady, .event = event, .callback = count, .user_arg = &calls);
  RequireEqual(calls, 1);
  VISIT(Event_Destroy, .event = event);
}

void VisitStreams(Tour& tour, Coterie_Client* client) {
  Coterie_Stream* stream = VISIT(Stream_Create, .client = client).stream;
  REQUIRE(VISIT(Stream_GetInfo, .stream = stream).cuda_stream == nullptr);
  VISIT(Stream_Synchronize, .stream = stream);
  VISIT(Stream_Destroy, .stream = stream);
}

// With one rank, every operation copies its input.
void VisitCollectives(Tour& tour, Coterie_Communicator* communicator) {
  int32_t input = 1;
  int32_t output = 0;
  const Coterie_ConstBuffer send = {&input, sizeof input};
  const Coterie_Buffer recv = {&output, sizeof output};
  const int32_t self = 0;
#define VISIT_COPY(name, ...)                             \
  VISIT(name, .communicator = communicator, __VA_ARGS__); \
  RequireEqual(output, input++)
#define ONE_S32 .count = 1, .element_type = COTERIE_TYPE_S32
  VISIT_COPY(Communicator_AllReduce, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_Broadcast, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_ReduceScatter, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_AllGather, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_AllToAll, .send = &send, .num_send = 1, .recv = &recv,
             .num_recv = 1, ONE_S32);
  VISIT_COPY(Communicator_Permute, .send = send, .recv = recv, ONE_S32,
             .source = &self, .targets = &self, .num_targets = 1);

  Coterie_Event* event = nullptr;
  VISIT(Communicator_BeginGroup, .communicator = communicator);
  VISIT(Communicator_Send, .communicator = communicator, .send = send, ONE_S32);
  VISIT(Communicator_Recv, .communicator = communicator, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_EndGroup, .event = &event);
#undef ONE_S32
#undef VISIT_COPY
  VisitEvents(tour, event);
}

void VisitCliques(Tour& tour, Coterie_Client* client) {
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = 1};
  Coterie_Clique* clique =
      VISIT(Clique_Create, .client = client, .key = &key).clique;
  RequireEqual(VISIT(Clique_GetInfo, .clique = clique).num_local_ranks, 1U);

  Coterie_Communicator* communicator =
      VISIT(Clique_GetCommunicator, .clique = clique).communicator;
  const auto info = VISIT(Communicator_GetInfo, .communicator = communicator);
  RequireEqual(std::string_view(info.last_algorithm), "");
  VisitCollectives(tour, communicator);
  VISIT(Communicator_Destroy, .communicator = communicator);

  VISIT(Clique_CheckHealth, .clique = clique);
  VISIT(Clique_Cancel, .clique = clique);
  VISIT(Clique_Destroy, .clique = clique);
}

void VisitClients(Tour& tour) {
  const Coterie_Option host = {"backend", "host"};
  Coterie_Client* client =
      VISIT(Client_Create, .options = &host, .num_options = 1).client;
  RequireEqual(VISIT(Client_GetInfo, .client = client).num_devices, 1);
  REQUIRE(VISIT(Client_GetCapabilities, .client = client).num_capabilities > 0);
  VisitStreams(tour, client);
  VisitCliques(tour, client);
  VISIT(Client_Cancel, .client = client);
  VISIT(Client_Destroy, .client = client);
}

}  // namespace

void TourTheTable(const std::function<void(const TourStop&)>& visit) {
  Tour tour = {visit};
  VisitErrors(tour);
  VisitClients(tour);
  if (!tour.unvisited.empty()) {
    Fail(Cat("the tour misses ", *tour.unvisited.begin()));
  }
}

}  // namespace coterie::test
