// The driver as one variant sees it: one family of entry points, found by one lookup.
#pragma once

#include <initializer_list>
#include <mutex>
#include <optional>
#include <type_traits>

#include "driver/activity.hpp"
#include "driver/errors.hpp"
#include "driver/library.hpp"

namespace cuconform::driver {

using api::Id;

// The calls that a variant made, in order.
class Trace {
 public:
  void add(std::string line);
  Words take();

 private:
  std::mutex mutex_;
  Words lines_;
};

class Api {
 public:
  // `circumstances` ends up in each call's label, as in "lookup=dlsym args=extra".
  Api(const Library& library, Family family, Lookup lookup, std::string circumstances,
      Trace* trace = nullptr)
      : library_(library),
        family_(family),
        lookup_(lookup),
        circumstances_(std::move(circumstances)),
        trace_(trace) {}

  // Returns whatever the driver does.
  template <Id id, class... Types>
  [[nodiscard]] CUresult attempt(Types... arguments) const {
    void* address = library_.resolve(id, family_, lookup_);
    return invoke(id, reinterpret_cast<api::Pointer<id>>(address), arguments...);
  }

  // Throws CallFailed unless the driver returns success.
  template <Id id, class... Types>
  void call(Types... arguments) const {
    check(id, attempt<id>(arguments...));
  }

  // For the queries: false on NOT_READY.
  template <Id id, class Handle>
  [[nodiscard]] bool ready(Handle handle) const {
    const CUresult result = attempt<id>(handle);
    if (result != CUDA_ERROR_NOT_READY) check(id, result);
    return result == CUDA_SUCCESS;
  }

  void check(Id id, CUresult result) const;

  [[nodiscard]] const Library& library() const { return library_; }
  [[nodiscard]] Family family() const { return family_; }
  [[nodiscard]] Lookup lookup() const { return lookup_; }
  [[nodiscard]] Trace* trace() const { return trace_; }

 private:
  struct Argument {
    template <class Type>
    explicit Argument(Type value) : is_stream(std::is_same_v<Type, CUstream>) {
      if constexpr (std::is_pointer_v<Type>) {
        bits = reinterpret_cast<std::uintptr_t>(value);
      } else if constexpr (!std::is_class_v<Type>) {
        bits = static_cast<std::uint64_t>(value);
      }
    }

    std::uint64_t bits = 0;
    bool is_stream;
  };

  template <class... Types>
  CUresult invoke(Id id, CUresult (*function)(Types...),
                  std::type_identity_t<Types>... arguments) const {
    const std::initializer_list<Argument> seen{Argument(arguments)...};
    const Activity activity = begin(id, seen);
    const CUresult result = function(arguments...);
    if (trace_ != nullptr) record(id, seen, result);
    return result;
  }

  [[nodiscard]] Activity begin(Id id, std::initializer_list<Argument> arguments) const;
  void record(Id id, std::initializer_list<Argument> arguments, CUresult result) const;

  const Library& library_;
  Family family_;
  Lookup lookup_;
  std::string circumstances_;
  Trace* trace_;
};

}  // namespace cuconform::driver
