#include "exec/resources/transfer.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace cuconform::exec {
namespace {

using driver::Api;
using driver::Id;

bool is_memset_value(std::string_view name) { return name == "uc" || name == "us" || name == "ui"; }

// cuda.h names the parameters of the linear copies and of the memsets alike.
std::uint64_t argument_named(std::string_view name, const Transfer& t, std::size_t element_bytes,
                             CUstream stream) {
  if (name == "hStream") return reinterpret_cast<std::uint64_t>(stream);
  if (is_memset_value(name)) return t.value;
  if (name == "ByteCount" || name == "N" || name == "Width") return t.width / element_bytes;
  if (name == "Height") return t.height;
  const TransferEnd& end = name.starts_with("src") ? t.from : t.to;
  const std::string_view part = name.substr(3);
  if (part.empty() || part == "Device") return end.address();
  if (part == "Host") return reinterpret_cast<std::uint64_t>(end.pointer());
  if (part == "Array") return reinterpret_cast<std::uint64_t>(end.array);
  if (part == "Offset") return end.offset();
  if (part == "Pitch") return end.pitch;
  if (part == "Context") return reinterpret_cast<std::uint64_t>(t.context);
  throw std::logic_error(text("no copy or memset takes a {}", name));
}

void by_parameters(const Api& cu, Id function, const Transfer& t, CUstream stream) {
  std::size_t element_bytes = 1;
  cu.call_with(function, [&](const api::Field& parameter) {
    if (is_memset_value(parameter.name)) element_bytes = parameter.type->size;
    return argument_named(parameter.name, t, element_bytes, stream);
  });
}

// The 2D, 3D and 3D peer descriptions name their members alike.
template <class Description>
void by_description(const Api& cu, Id function, const Transfer& t, CUstream stream) {
  Description copy{};
  copy.srcXInBytes = t.from.corner.x;
  copy.srcY = t.from.corner.y;
  copy.srcMemoryType = t.from.type;
  copy.srcHost = t.from.type == CU_MEMORYTYPE_HOST ? t.from.host : nullptr;
  copy.srcDevice = t.from.device;
  copy.srcArray = t.from.array;
  copy.srcPitch = t.from.pitch;
  copy.dstXInBytes = t.to.corner.x;
  copy.dstY = t.to.corner.y;
  copy.dstMemoryType = t.to.type;
  copy.dstHost = t.to.type == CU_MEMORYTYPE_HOST ? t.to.host : nullptr;
  copy.dstDevice = t.to.device;
  copy.dstArray = t.to.array;
  copy.dstPitch = t.to.pitch;
  copy.WidthInBytes = t.width;
  copy.Height = t.height;
  if constexpr (requires { copy.Depth; }) {
    copy.srcZ = t.from.corner.z;
    copy.srcHeight = t.from.rows;
    copy.dstZ = t.to.corner.z;
    copy.dstHeight = t.to.rows;
    copy.Depth = t.depth;
  }
  if constexpr (requires { copy.srcContext; }) copy.srcContext = copy.dstContext = t.context;
  const Description* const described = &copy;
  const std::array<const void*, 2> arguments{&described, &stream};
  cu.check(function, cu.invoke(function, arguments.data()));
}

// A batch gets up to three columns of the box, so that a driver which drops a member is noticed.
std::vector<Transfer> columns_of(const Transfer& whole) {
  std::vector<Transfer> columns;
  const std::size_t step = (whole.width + 2) / 3;
  for (std::size_t x = 0; x < whole.width; x += step) {
    Transfer& column = columns.emplace_back(whole);
    column.from.corner.x += x;
    column.to.corner.x += x;
    column.width = std::min(step, whole.width - x);
  }
  return columns;
}

template <Id id>
void as_batch(const Api& cu, const Transfer& whole, CUstream stream) {
  std::vector<CUdeviceptr> to;
  std::vector<CUdeviceptr> from;
  std::vector<std::size_t> sizes;
  for (const Transfer& column : columns_of(whole)) {
    to.push_back(column.to.address());
    from.push_back(column.from.address());
    sizes.push_back(column.width);
  }
  CUmemcpyAttributes attributes{};
  attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  std::size_t first = 0;
  if constexpr (id == Id::MemcpyBatchAsync) {
    std::size_t failed = 0;
    cu.call<id>(to.data(), from.data(), sizes.data(), sizes.size(), &attributes, &first, 1U,
                &failed, stream);
  } else {
    cu.call<id>(to.data(), from.data(), sizes.data(), sizes.size(), &attributes, &first, 1U,
                stream);
  }
}

// An array's elements must be bytes.
CUmemcpy3DOperand batch_operand(const TransferEnd& end) {
  CUmemcpy3DOperand operand{};
  if (end.type == CU_MEMORYTYPE_ARRAY) {
    operand.type = CU_MEMCPY_OPERAND_TYPE_ARRAY;
    operand.op.array = {end.array, {end.corner.x, end.corner.y, end.corner.z}};
  } else {
    operand.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
    operand.op.ptr = {end.address(), end.pitch, end.rows, {}};
  }
  return operand;
}

template <Id id>
void as_3d_batch(const Api& cu, const Transfer& whole, CUstream stream) {
  std::vector<CUDA_MEMCPY3D_BATCH_OP> copies;
  for (const Transfer& column : columns_of(whole)) {
    copies.push_back({batch_operand(column.from),
                      batch_operand(column.to),
                      {column.width, column.height, column.depth},
                      CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                      0});
  }
  if constexpr (id == Id::Memcpy3DBatchAsync) {
    std::size_t failed = 0;
    cu.call<id>(copies.size(), copies.data(), &failed, 0U, stream);
  } else {
    cu.call<id>(copies.size(), copies.data(), 0U, stream);
  }
}

}  // namespace

void Transfer::imitate(const std::uint8_t* source, std::uint8_t* destination) const {
  for (std::size_t z = 0; z < depth; ++z) {
    for (std::size_t y = 0; y < height; ++y) {
      std::copy_n(source + from.offset({0, y, z}), width, destination + to.offset({0, y, z}));
    }
  }
}

void transfer_by(const Api& cu, Id function, const Transfer& what, CUstream stream) {
  using enum Id;
  if (function == MemcpyBatchAsync) return as_batch<MemcpyBatchAsync>(cu, what, stream);
  if (function == MemcpyBatchAsync_v2) return as_batch<MemcpyBatchAsync_v2>(cu, what, stream);
  if (function == Memcpy3DBatchAsync) return as_3d_batch<Memcpy3DBatchAsync>(cu, what, stream);
  if (function == Memcpy3DBatchAsync_v2)
    return as_3d_batch<Memcpy3DBatchAsync_v2>(cu, what, stream);
  const std::string_view name = api::function(function).base;
  const auto call = name.starts_with("cuMemcpy2D")       ? by_description<CUDA_MEMCPY2D>
                    : name.starts_with("cuMemcpy3DPeer") ? by_description<CUDA_MEMCPY3D_PEER>
                    : name.starts_with("cuMemcpy3D")     ? by_description<CUDA_MEMCPY3D>
                                                         : by_parameters;
  call(cu, function, what, stream);
}

}  // namespace cuconform::exec
