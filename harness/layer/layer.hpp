// A libcuda that forwards to another, whatever a function's signature. A library that is built on
// it calls `open_wrapped` when it is loaded, and defines the functions at the end of this file.
#pragma once

#include <cstdint>
#include <cstring>

#include "api/functions.hpp"

namespace cuconform::layer {

using api::Id;

// A parameter as one word. One that is larger, such as an IPC handle, stays where the caller put
// it for as long as the call lasts, and the word is its address.
template <class Type>
std::uint64_t to_word(const Type& value) {
  std::uint64_t word = reinterpret_cast<std::uintptr_t>(&value);
  if constexpr (sizeof(Type) <= sizeof word) std::memcpy(&(word = 0), &value, sizeof(Type));
  return word;
}

template <class Type>
Type from_word(std::uint64_t word) {
  Type value;
  std::memcpy(&value, sizeof(Type) <= sizeof word ? &word : reinterpret_cast<void*>(word),
              sizeof(Type));
  return value;
}

// One call on its way to the wrapped driver, in a form that is the same for every function.
struct Call {
  Id id;
  bool twin;  // it came through the per-thread entry point
  std::array<std::uint64_t, api::most_parameters> words;

  template <class Type>
  [[nodiscard]] Type get(std::size_t index) const {
    return from_word<Type>(words.at(index));
  }
  template <class Type>
  void set(std::size_t index, Type value) {
    static_assert(sizeof(Type) <= sizeof(std::uint64_t));
    words.at(index) = to_word(value);
  }
};

// Where each argument lies.
std::array<const void*, api::most_parameters> arguments_of(const Call& call);

// False if the library cannot be loaded, and `dlerror` then says why.
[[nodiscard]] bool open_wrapped(const char* path);
bool is_open();
void* wrapped_address(Id id, bool twin);
// Makes the call in the wrapped driver. What cuGetProcAddress finds there leads back to this layer.
CUresult forward_call(const Call& call);

// Calls the wrapped driver, out of the client's sight.
template <Id id, class... Types>
CUresult real(Types... arguments) {
  const auto function = reinterpret_cast<api::Pointer<id>>(wrapped_address(id, false));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}

// This library's entry point; null if the wrapped driver lacks it or the client hides it.
void* entry_point(Id id, bool twin);
// For a symbol outside the table of functions, which is passed through unseen.
void* retired_address(const char* symbol);

// The client's side: every call comes to the first, and the second is asked at each lookup.
CUresult intercept(const Call& call);
bool hides(Id id, bool twin);
// Asked first. If true, which it must not be of a lookup, the call goes straight to the driver.
bool waves_through(Id id);

}  // namespace cuconform::layer
