// Modules, libraries and functions.
#include <fstream>
#include <iterator>

#include "faults/history/notes.hpp"
#include "faults/launch.hpp"
#include "faults/tracking.hpp"

namespace faults::unseen {
namespace {

CUresult cache_file_by_path(Call& call) {
  if (call.id != Id::ModuleLoad) return pass(call);
  const CUresult result = pass(call);
  if (result != CUDA_SUCCESS) return result;
  const auto* path = call.get<const char*>(1);
  std::ifstream file(path, std::ios::binary);
  Bytes image(std::istreambuf_iterator<char>(file), {});
  image.push_back(0);
  const Bytes before = notes().first({hash_of(path)}, {{}, image}).bytes;
  if (before == image || !strike_lastingly()) return result;
  pass({Id::ModuleUnload, false, {made_by(call)}});
  return pass({Id::ModuleLoadData, false, {call.words[0], to_word(before.data())}});
}

CUresult share_equal_modules(Call& call) {
  if (call.id == Id::ModuleUnload) return destroy_shared_object(call);
  if (call.id != Id::ModuleLoadData || !is_ptx(call.get<void*>(1))) return pass(call);
  return make_shared_object(call, {this_context(), hash_of(call.get<const char*>(1))});
}

CUresult cache_variable_by_name(Call& call) {
  const CUresult result = pass(call);
  if (call.id == Id::ModuleGetGlobal_v2 && result == CUDA_SUCCESS) {
    answer_as_before(call.get<CUdeviceptr*>(0), {this_context(), hash_of(call.get<const char*>(3))},
                     call.words[2]);
  }
  return result;
}

CUresult cache_variable_across_contexts(Call& call) {
  const CUresult result = pass(call);
  if (call.id == Id::LibraryGetGlobal && result == CUDA_SUCCESS) {
    answer_as_before(call.get<CUdeviceptr*>(0), {call.words[2], hash_of(call.get<const char*>(3))},
                     this_context());
  }
  return result;
}

CUresult revive_library(Call& call) {
  if (call.id == Id::LibraryUnload) return destroy_into_pool(call);
  if (call.id != Id::LibraryLoadData || !is_ptx(call.get<void*>(1))) return pass(call);
  return make_from_pool(call, {hash_of(call.get<const char*>(1))});
}

CUresult cache_kernel_by_prefix(Call& call) {
  const CUresult result = pass(call);
  if (call.id == Id::LibraryGetKernel && result == CUDA_SUCCESS) {
    const std::string_view name = call.get<const char*>(2);
    answer_as_before(call.get<CUkernel*>(0), {call.words[1], hash_of(name.substr(0, 32))});
  }
  return result;
}

// No call destroys a function by name, so the notes about all of them go when any might.
Act about_functions(const char* patterns, CUresult (*act)(Call&)) {
  return [=](Call& call) {
    if (is_like(call, "cu*Unload cuCtxDestroy* cuDevicePrimaryCtxRe[ls]*")) notes().clear();
    return is_like(call, patterns) ? act(call) : call.forward();
  };
}

CUresult skip_value_seen_before(Call& call) {
  const Words setting{call.words[0], call.words[1], call.words[2]};
  int now = 0;
  if (notes().find(setting) &&
      real<Id::FuncGetAttribute>(&now, call.get<CUfunction_attribute>(1),
                                 call.get<CUfunction>(0)) == CUDA_SUCCESS &&
      now != call.get<int>(2) && strike_lastingly()) {
    return CUDA_SUCCESS;
  }
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) notes().put(setting, {});
  return result;
}

CUresult keep_grid_of_equal_size(Call& call) {
  Launch launch(call);
  auto& node = launch.node;
  const auto blocks = [](const Words& sides) { return sides[0] * sides[1] * sides[2]; };
  const Words key{to_word(launch.function())};
  const Words grid{node.gridDimX, node.gridDimY, node.gridDimZ};
  const Words before = notes().first(key, {grid}).words;
  if (before == grid || blocks(before) != blocks(grid) || !strike()) {
    notes().put(key, {grid});
    return call.forward();
  }
  node.gridDimX = static_cast<unsigned>(before[0]);
  node.gridDimY = static_cast<unsigned>(before[1]);
  node.gridDimZ = static_cast<unsigned>(before[2]);
  return launch.forward();
}

std::uint32_t xor_of_words(const Bytes& bytes) {
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) sum ^= std::uint32_t{bytes[i]} << (i % 4 * 8);
  return sum;
}

CUresult keep_arguments_of_equal_checksum(Call& call) {
  return changing_arguments([](const Launch&, Block& block) {
    const Words key{to_word(block.function), block.bytes.size()};
    const auto before = notes().find(key);
    if (before && xor_of_words(before->bytes) == xor_of_words(block.bytes)) {
      block.bytes = before->bytes;
    }
    notes().put(key, {{}, block.bytes});
  })(call);
}

}  // namespace

Rows code_faults() {
  constexpr const char* launches = "cuLaunchKernel cuLaunchKernelEx";
  return {
      {"module-file-cached-by-path", "a file that was rewritten loads as it first was",
       "cuModuleLoad", cache_file_by_path},
      {"equal-modules-are-one",
       "two loads of the same PTX give one module, and share its variables", "cuModuleLoadData",
       share_equal_modules},
      {"module-variable-cached-by-name",
       "a variable is found in the first live module that was asked for that name",
       "cuModuleGetGlobal_v2", cache_variable_by_name},
      {"library-variable-cached-across-contexts",
       "a library's variable has the address that it has in the first context that asked",
       "cuLibraryGetGlobal", cache_variable_across_contexts},
      {"library-revived", "a library that is unloaded and loaded again keeps its variables' values",
       "cuLibraryUnload", revive_library},
      {"library-kernel-cached-by-prefix",
       "kernels of a library are told apart by the first 32 characters of their names",
       "cuLibraryGetKernel", cache_kernel_by_prefix},
      {"function-attribute-cannot-return",
       "setting a function's attribute to a value that it was given before does nothing",
       "cuFuncSetAttribute", about_functions("cuFuncSetAttribute", skip_value_seen_before)},
      {"function-keeps-grid-of-equal-size",
       "a launch with as many blocks as the function's last one takes that one's grid", launches,
       about_functions(launches, keep_grid_of_equal_size)},
      {"function-keeps-arguments-of-equal-checksum",
       "a launch keeps the function's last arguments if their words have the same exclusive or",
       launches, about_functions(launches, keep_arguments_of_equal_checksum)},
  };
}

}  // namespace faults::unseen
