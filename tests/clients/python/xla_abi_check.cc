// It compiles only if the handlers' declarations agree with jaxlib's header.
#include "clients/python/native/xla/abi.h"

// Without JAX, as when it is linted, there is nothing to compare with.
#ifdef COTERIE_WITH_JAX
#include "xla/ffi/api/c_api.h"

namespace coterie::xla {

#define SAME(Ours, ours, Theirs, theirs)                                      \
  static_assert(offsetof(Ours, ours) == offsetof(XLA_FFI_##Theirs, theirs) && \
                sizeof(Ours::ours) == sizeof(XLA_FFI_##Theirs::theirs))

static_assert(XLA_FFI_API_MAJOR == kMajorVersion &&
              XLA_FFI_API_MINOR >= kOldestMinorVersion);
static_assert(XLA_FFI_Extension_Metadata == MetadataRequest::kType);
static_assert(XLA_FFI_AttrType_ARRAY == ArrayAttribute::kKind);
static_assert(XLA_FFI_DataType_S64 == ArrayAttribute::kInt64);
static_assert(sizeof(Version) >= XLA_FFI_Api_Version_STRUCT_SIZE);
static_assert(sizeof(NewError) >= XLA_FFI_Error_Create_Args_STRUCT_SIZE);
static_assert(offsetof(MetadataRequest, type) ==
              offsetof(XLA_FFI_Metadata_Extension, extension_base.type));

SAME(Head, extension, CallFrame, extension_start);
SAME(Version, major, Api_Version, major_version);
SAME(Version, minor, Api_Version, minor_version);
SAME(Metadata, version, Metadata, api_version);
SAME(Metadata, traits, Metadata, traits);
SAME(MetadataRequest, metadata, Metadata_Extension, metadata);
SAME(NewError, message, Error_Create_Args, message);
SAME(NewError, code, Error_Create_Args, errc);
SAME(Query<void*>, context, Stream_Get_Args, ctx);
SAME(Query<void*>, answer, Stream_Get_Args, stream);
SAME(Query<int32_t>, answer, DeviceOrdinal_Get_Args, device_ordinal);
SAME(Query<int64_t>, answer, RunId_Get_Args, run_id);
SAME(Api, get_run_id, Api, XLA_FFI_RunId_Get);
SAME(Api, version, Api, api_version);
SAME(Api, make_error, Api, XLA_FFI_Error_Create);
SAME(Api, get_stream, Api, XLA_FFI_Stream_Get);
SAME(Api, get_device_ordinal, Api, XLA_FFI_DeviceOrdinal_Get);
SAME(Api, make_future, Api, XLA_FFI_Future_Create);
SAME(Api, fulfil_future, Api, XLA_FFI_Future_SetAvailable);
SAME(Api, fail_future, Api, XLA_FFI_Future_SetError);
SAME(FutureArgs, future, Future_Create_Args, future);
SAME(FutureArgs, future, Future_SetAvailable_Args, future);
SAME(FutureArgs, error, Future_SetError_Args, error);
SAME(CallFrame, future, CallFrame, future);
SAME(Buffer, data, Buffer, data);
SAME(Buffer, num_dimensions, Buffer, rank);
SAME(Buffer, dimensions, Buffer, dims);
SAME(Buffers, at, Args, args);
SAME(Buffers, at, Rets, rets);
SAME(Name, size, ByteSpan, len);
SAME(ArrayAttribute, size, Array, size);
SAME(ArrayAttribute, data, Array, data);
SAME(Attributes, count, Attrs, size);
SAME(Attributes, kinds, Attrs, types);
SAME(Attributes, names, Attrs, names);
SAME(Attributes, at, Attrs, attrs);
SAME(CallFrame, api, CallFrame, api);
SAME(CallFrame, context, CallFrame, ctx);
SAME(CallFrame, inputs, CallFrame, args);
SAME(CallFrame, outputs, CallFrame, rets);
SAME(CallFrame, attributes, CallFrame, attrs);

}  // namespace coterie::xla
#endif
