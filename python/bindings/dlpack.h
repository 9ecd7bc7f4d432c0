#pragma once

#include <cstdint>

// The part of the DLPack 1.x binary interface that is used here.

namespace tilewright::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;
inline constexpr std::int32_t kPinnedHost = 3;
inline constexpr std::uint64_t kReadOnly = 1;
inline constexpr std::uint64_t kCopied = 2;

enum class Code : std::uint8_t {
  signed_integer = 0,
  unsigned_integer = 1,
  floating = 2,
  bfloat = 4,
  boolean = 6,
  float8_e4m3fn = 10,
  float8_e5m2 = 12,
};

struct Version {
  std::uint32_t major = kMajorVersion;
  std::uint32_t minor = 1;
};

struct DataType {
  Code code;
  std::uint8_t bits;
  std::uint16_t lanes = 1;

  bool operator==(const DataType&) const = default;
};

/// In the order of DType.
inline constexpr DataType kDataTypes[] = {
    {Code::boolean, 8},           {Code::signed_integer, 8},    {Code::signed_integer, 16},
    {Code::signed_integer, 32},   {Code::signed_integer, 64},   {Code::unsigned_integer, 8},
    {Code::unsigned_integer, 16}, {Code::unsigned_integer, 32}, {Code::float8_e4m3fn, 8},
    {Code::float8_e5m2, 8},       {Code::floating, 16},         {Code::bfloat, 16},
    {Code::floating, 32},         {Code::floating, 64},
};

struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t rank;
  DataType dtype;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< null for row-major
  std::uint64_t byte_offset;
};

struct ManagedTensor {
  Version version;
  void* context;
  void (*deleter)(ManagedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

/// A tensor library's table of C functions. They return 0, or set a Python error.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* export_managed;
  int (*import_managed)(ManagedTensor* tensor, void** object);
  int (*view)(void* object, Tensor* tensor);  ///< may be null
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

}  // namespace tilewright::dlpack
