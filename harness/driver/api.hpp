// The driver as one variant sees it: one family of entry points, found by one lookup.
#pragma once

#include <atomic>
#include <functional>
#include <type_traits>

#include "driver/activity.hpp"
#include "driver/errors.hpp"
#include "driver/library.hpp"

namespace cuconform::driver {

using api::Id;

class Api {
 public:
  // `circumstances` ends up in each call's label, as in "lookup=dlsym args=extra".
  Api(const Library& library, Family family, Lookup lookup, std::string circumstances)
      : library_(library),
        family_(family),
        lookup_(lookup),
        circumstances_(std::move(circumstances)) {}

  // Returns whatever the driver does.
  template <Id id, class... Types>
  [[nodiscard]] CUresult attempt(Types... arguments) const {
    return convert(id, api::Pointer<id>{}, arguments...);
  }

  // The same for a function that is chosen at run time. Every call passes through here.
  [[nodiscard]] CUresult invoke(Id id, const void* const* arguments) const;

  // Throws CallFailed unless the driver returns success.
  template <Id id, class... Types>
  void call(Types... arguments) const {
    check(id, attempt<id>(arguments...));
  }

  // The same, where `argument` gives each parameter its value, in order.
  void call_with(Id id, const std::function<std::uint64_t(const api::Field&)>& argument) const;

  // For the queries: false on NOT_READY.
  template <Id id, class Handle>
  [[nodiscard]] bool ready(Handle handle) const {
    const CUresult result = attempt<id>(handle);
    if (result != CUDA_ERROR_NOT_READY) check(id, result);
    return result == CUDA_SUCCESS;
  }

  void check(Id id, CUresult result) const;
  // Announces a call, for whoever makes it without `invoke`.
  [[nodiscard]] Activity begin(Id id, const void* const* arguments) const;
  const std::string& label_of(Id id, const void* const* arguments) const;

  [[nodiscard]] const Library& library() const { return library_; }
  [[nodiscard]] Family family() const { return family_; }
  [[nodiscard]] Lookup lookup() const { return lookup_; }

  // Its calls are the case's own, so an exported program keeps them even if nothing uses a result.
  bool is_under_test = false;
  mutable std::atomic<std::size_t> executables_made = 0;
  mutable std::atomic<Clock::rep> spent = 0;  // in the driver, by all threads

 private:
  template <class... Types>
  CUresult convert(Id id, CUresult (* /*type*/)(Types...),
                   std::type_identity_t<Types>... values) const {
    const std::array<const void*, sizeof...(Types)> arguments{&values...};
    return invoke(id, arguments.data());
  }

  const Library& library_;
  Family family_;
  Lookup lookup_;
  std::string circumstances_;
};

}  // namespace cuconform::driver
