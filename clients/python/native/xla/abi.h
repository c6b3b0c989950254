// What the handlers use of XLA's foreign function interface, whose binary
// layout is stable. Declaring it here keeps JAX out of the build. A test
// compares it with the header of the jaxlib that is installed.

#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_XLA_ABI_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_XLA_ABI_H_

#include <cstddef>
#include <cstdint>

namespace coterie::xla {

// The versions of the interface that this has been compared with.
inline constexpr int kMajorVersion = 0;
inline constexpr int kOldestMinorVersion = 3;
inline constexpr int kNewestMinorVersion = 6;

struct Error;
struct Future;

// Every struct but the smallest starts with this.
struct Head {
  size_t size;
  void* extension;
};

struct Version {
  Head head;
  int major;
  int minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

// With this extension, a call only asks what the handler is.
struct MetadataRequest {
  static constexpr int kType = 1;

  size_t size;
  int type;
  void* next;
  Metadata* metadata;
};

struct NewError {
  Head head;
  const char* message;
  int code;  // An Abseil status code, like Coterie_Code.
};

template <typename Answer>
struct Query {
  Head head;
  void* context;
  Answer answer;
};

struct FutureArgs {
  Head head;
  Future* future;
  Error* error;  // Set only when failing the future.
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  Error* (*make_error)(NewError*);
  const void* unused_first[3];
  Error* (*get_stream)(Query<void*>*);
  const void* unused_second[8];
  Error* (*make_future)(FutureArgs*);
  Error* (*fulfil_future)(FutureArgs*);
  Error* (*fail_future)(FutureArgs*);
  Error* (*get_run_id)(Query<int64_t>*);
  Error* (*get_device_ordinal)(Query<int32_t>*);
};

struct Buffer {
  Head head;
  int type;
  void* data;
  int64_t num_dimensions;
  const int64_t* dimensions;
};

struct Buffers {
  Head head;
  int64_t count;
  const int* kinds;
  Buffer* const* at;
};

struct Name {
  const char* data;
  size_t size;
};

struct ArrayAttribute {
  static constexpr int kKind = 1;
  static constexpr int kInt64 = 5;

  int type;
  size_t size;
  const void* data;
};

struct Attributes {
  Head head;
  int64_t count;
  const int* kinds;
  const Name* const* names;
  const void* const* at;
};

struct CallFrame {
  Head head;
  const Api* api;
  void* context;
  int stage;
  Buffers inputs;
  Buffers outputs;
  Attributes attributes;
  Future* future;  // A handler that returns before it is done sets this.
};

}  // namespace coterie::xla

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_XLA_ABI_H_
