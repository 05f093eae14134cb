#include "driver/api.hpp"

#include <array>

#include "api/types.hpp"
#include "log/logger.hpp"

namespace cuconform::driver {

void Api::check(Id id, CUresult result) const {
  if (result != CUDA_SUCCESS) throw CallFailed(symbol_of(id, family_), result);
}

void Api::call_with(Id id, const std::function<std::uint64_t(const api::Field&)>& argument) const {
  std::array<std::uint64_t, api::most_parameters> words{};
  std::array<const void*, api::most_parameters> arguments{};
  for (std::size_t i = 0; const api::Field& parameter : api::parameters(id)) {
    arguments[i] = &(words[i] = argument(parameter));
    ++i;
  }
  check(id, invoke(id, arguments.data()));
}

CUresult Api::invoke(Id id, const void* const* arguments) const {
  log::OpenCall logged(
      {id, family_ == Family::PerThread, lookup_ == Lookup::GetProc, is_under_test}, arguments);
  void* function = library_.resolve(id, family_, lookup_);
  CUresult result = CUDA_SUCCESS;
  {
    const Activity activity = begin(id, arguments);
    const Clock::time_point start = Clock::now();
    result = api::call_through(id, function, arguments);
    spent += (Clock::now() - start).count();
  }
  logged.returned(result);
  if (id == Id::GraphInstantiateWithFlags || id == Id::GraphInstantiateWithParams)
    ++executables_made;
  if (const char* lack = result == CUDA_ERROR_NOT_SUPPORTED ? library_.last_lack() : nullptr) {
    throw Unsupported(text("the reference driver lacks {}", lack));
  }
  return result;
}

const std::string& Api::label_of(Id id, const void* const* arguments) const {
  static const api::Type* const stream = &api::type_named("CUstream");
  constexpr std::array handles{" stream=0", " stream=0x1", " stream=0x2", " stream=created"};
  thread_local std::string label;
  label.assign(symbol_of(id, family_)).append(" ").append(circumstances_);
  for (const api::Field& parameter : api::parameters(id)) {
    const void* value = *arguments++;
    if (parameter.type == stream) label += handles[std::min<std::uint64_t>(stream->load(value), 3)];
  }
  return label;
}

Activity Api::begin(Id id, const void* const* arguments) const {
  const std::string& label = label_of(id, arguments);
  library_.check_allowed(label);
  return {symbol_of(id, family_), label};
}

}  // namespace cuconform::driver
