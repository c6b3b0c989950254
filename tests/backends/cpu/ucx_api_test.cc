// Compares the plugin's declarations of UCX with UCX's own header.
#include "runtime/backends/cpu/net/ucx/ucx_api.h"

#include <gtest/gtest.h>

#if __has_include(<ucp/api/ucp.h>)
#include <ucp/api/ucp.h>
#endif

namespace coterie::ucx {
namespace {

#ifdef UCP_API_MINOR

#define EXPECT_FIELD(Ours, our_field, Theirs, their_field)             \
  EXPECT_EQ(offsetof(Ours, our_field), offsetof(Theirs, their_field)); \
  EXPECT_EQ(sizeof(Ours::our_field), sizeof(Theirs{}.their_field))

TEST(UcxApi, HasTheLayoutsOfUcx) {
  EXPECT_EQ(sizeof(Status), sizeof(ucs_status_t));
  EXPECT_FIELD(ContextParams, features, ucp_params_t, features);
  EXPECT_FIELD(ContextParams, is_shared_by_threads, ucp_params_t,
               mt_workers_shared);
  EXPECT_FIELD(WorkerParams, thread_mode, ucp_worker_params_t, thread_mode);
  EXPECT_FIELD(EndpointParams, address, ucp_ep_params_t, address);
  EXPECT_FIELD(EndpointParams, error_mode, ucp_ep_params_t, err_mode);
  EXPECT_FIELD(EndpointParams, on_error, ucp_ep_params_t, err_handler.cb);
  EXPECT_FIELD(EndpointParams, argument, ucp_ep_params_t, err_handler.arg);
  EXPECT_FIELD(ReceiveInfo, attributes, ucp_am_recv_param_t, recv_attr);
  EXPECT_FIELD(HandlerParams, id, ucp_am_handler_param_t, id);
  EXPECT_FIELD(HandlerParams, flags, ucp_am_handler_param_t, flags);
  EXPECT_FIELD(HandlerParams, on_message, ucp_am_handler_param_t, cb);
  EXPECT_FIELD(HandlerParams, argument, ucp_am_handler_param_t, arg);
  EXPECT_FIELD(RequestParams, field_mask, ucp_request_param_t, op_attr_mask);
  EXPECT_FIELD(RequestParams, flags, ucp_request_param_t, flags);
  EXPECT_FIELD(RequestParams, on_done, ucp_request_param_t, cb);
  EXPECT_FIELD(RequestParams, argument, ucp_request_param_t, user_data);
  EXPECT_FIELD(RequestParams, memory_type, ucp_request_param_t, memory_type);
}

TEST(UcxApi, HasTheConstantsOfUcx) {
  using Pair = std::pair<int64_t, int64_t>;
  for (const auto& [ours, theirs] : std::initializer_list<Pair>{
           {static_cast<int>(Status::kBusy), UCS_ERR_BUSY},
           {static_cast<int>(Status::kNoResource), UCS_ERR_NO_RESOURCE},
           {RequestParams::kNeverAtOnce, UCP_OP_ATTR_FLAG_NO_IMM_CMPL},
           {RequestParams::kOnlyAtOnce, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL},
           {static_cast<int>(Status::kLast), UCS_ERR_LAST},
           {ContextParams::kFeatures, UCP_PARAM_FIELD_FEATURES},
           {ContextParams::kIsSharedByThreads,
            UCP_PARAM_FIELD_MT_WORKERS_SHARED},
           {ContextParams::kFeatureWakeup, UCP_FEATURE_WAKEUP},
           {ContextParams::kFeatureActiveMessages, UCP_FEATURE_AM},
           {WorkerParams::kThreadMode, UCP_WORKER_PARAM_FIELD_THREAD_MODE},
           {WorkerParams::kOneThreadAtATime, UCS_THREAD_MODE_SERIALIZED},
           {EndpointParams::kAddress, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS},
           {EndpointParams::kErrorMode, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE},
           {EndpointParams::kErrorHandler, UCP_EP_PARAM_FIELD_ERR_HANDLER},
           {EndpointParams::kReportPeerFailure, UCP_ERR_HANDLING_MODE_PEER},
           {ReceiveInfo::kIsRendezvous, UCP_AM_RECV_ATTR_FLAG_RNDV},
           {HandlerParams::kWholeMessages, UCP_AM_FLAG_WHOLE_MSG},
           {RequestParams::kCallback, UCP_OP_ATTR_FIELD_CALLBACK},
           {RequestParams::kArgument, UCP_OP_ATTR_FIELD_USER_DATA},
           {RequestParams::kFlags, UCP_OP_ATTR_FIELD_FLAGS},
           {RequestParams::kMemoryType, UCP_OP_ATTR_FIELD_MEMORY_TYPE},
           {RequestParams::kSendEagerly, UCP_AM_SEND_FLAG_EAGER},
           {RequestParams::kCloseByForce, UCP_EP_CLOSE_FLAG_FORCE},
           {0, UCS_MEMORY_TYPE_HOST}}) {
    EXPECT_EQ(ours, theirs);
  }
}

#else

TEST(UcxApi, HasTheLayoutsOfUcx) {
  GTEST_SKIP() << "UCX's headers are missing";
}

#endif

}  // namespace
}  // namespace coterie::ucx
