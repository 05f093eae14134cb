// What a profile keeps of a call: its kind, in words that hold none of the program's data or names.
#pragma once

#include <bit>
#include <functional>

#include "log/entry.hpp"

namespace cuconform::log {

// What a scalar adds to the kind of its call.
enum class Detail : std::uint8_t { None, Choice, Flags, Stream, Size };
Detail detail_of(const api::Type& type, std::string_view name);

// The least power of two that holds a size.
inline std::uint64_t size_class(std::uint64_t size) {
  return size == 0 ? 0 : std::bit_ceil(std::min(size, std::uint64_t{1} << 63));
}

// 0 and the two special handles stand for themselves, and 3 for any stream that was created.
inline std::uint64_t stream_class(std::uint64_t stream) {
  return std::min<std::uint64_t>(stream, 3);
}

// Names the memory or the code that an address leads to.
using Namer = std::function<std::string_view(const Value& address)>;

// Such as "bytes=4096 from=pinned stream=created to=device". docs/profile-format.md has the words.
std::string kind_of(const Call& call, const Namer& name);

}  // namespace cuconform::log
