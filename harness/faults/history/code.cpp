// Modules, libraries and functions.
#include <fstream>
#include <iterator>

#include "faults/history/kinds.hpp"

namespace faults::history {
namespace {

// One way to tell texts apart that takes some of them for the same.
struct TextKey {
  const char* name;
  std::string (*of)(const char* text, std::size_t prefix);
};

constexpr TextKey by_address{"address", [](const char* text, std::size_t) {
                               return std::to_string(to_word(text)) + " " +
                                      std::to_string(std::strlen(text));
                             }};
constexpr TextKey by_length{
    "length", [](const char* text, std::size_t) { return std::to_string(std::strlen(text)); }};
constexpr TextKey by_prefix{"prefix", [](const char* text, std::size_t prefix) {
                              return std::string(text).substr(0, prefix);
                            }};

// Passes on the first text that had this one's key.
Act using_first_text(std::size_t parameter, TextKey key, std::size_t prefix, bool is_code) {
  return [=](Call& call) {
    const auto* text = call.get<const char*>(parameter);
    if (text == nullptr || (is_code && !is_ptx(text))) return call.forward();
    const Bytes now(text, text + std::strlen(text) + 1);
    const Bytes first = notes().first({hash_of(key.of(text, prefix))}, {{}, now}).bytes;
    if (first != now && first.size() == now.size() && strike()) call.set(parameter, first.data());
    return call.forward();
  };
}

// A text that is loaded already gives the same handle again, and so the same variables.
Act sharing_loads(Id loader) {
  const Id unloader = loader == Id::LibraryLoadData ? Id::LibraryUnload : Id::ModuleUnload;
  return [=](Call& call) {
    if (call.id == unloader) return destroy_shared_object(call);
    if (call.id != loader || !is_ptx(call.get<void*>(1))) return pass(call);
    return make_shared_object(call, {this_context(), hash_of(call.get<const char*>(1))});
  };
}

CUresult cache_file_by_path(Call& call) {
  const CUresult result = pass(call);
  if (call.id != Id::ModuleLoad || result != CUDA_SUCCESS) return result;
  const auto* path = call.get<const char*>(1);
  std::ifstream file(path, std::ios::binary);
  Bytes image(std::istreambuf_iterator<char>(file), {});
  image.push_back(0);
  const Bytes before = notes().first({hash_of(path)}, {{}, image}).bytes;
  if (before == image || !strike_lastingly()) return result;
  pass({Id::ModuleUnload, false, {made_by(call)}});
  return pass({Id::ModuleLoadData, false, {call.words[0], to_word(before.data())}});
}

void cache_variable_by_name(Call& call) {
  if (call.id != Id::ModuleGetGlobal_v2) return;
  answer_as_before(call.get<CUdeviceptr*>(0), {this_context(), hash_of(call.get<const char*>(3))},
                   call.words[2]);
}

void cache_variable_across_contexts(Call& call) {
  if (call.id != Id::LibraryGetGlobal) return;
  answer_as_before(call.get<CUdeviceptr*>(0), {call.words[2], hash_of(call.get<const char*>(3))},
                   this_context());
}

CUresult revive_library(Call& call) {
  if (call.id == Id::LibraryUnload) return destroy_into_pool(call);
  if (call.id != Id::LibraryLoadData || !is_ptx(call.get<void*>(1))) return pass(call);
  return make_from_pool(call, {hash_of(call.get<const char*>(1))});
}

void cache_kernel_by_prefix(Call& call) {
  if (call.id != Id::LibraryGetKernel) return;
  const std::string_view name = call.get<const char*>(2);
  answer_as_before(call.get<CUkernel*>(0), {call.words[1], hash_of(name.substr(0, 32))});
}

CUresult skip_value_seen_before(Call& call) {
  if (call.id != Id::FuncSetAttribute) return call.forward();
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

FAULTS(add_code_history_faults) {
  for (const TextKey& key : {by_address, by_length, by_prefix}) {
    const std::string name = key.name;
    add_kind(faults,
             {"code-by-" + name, "takes other PTX of the same " + name + " for the first",
              "history.code.contents"},
             "cuModuleLoadData cuModuleLoadDataEx cuLibraryLoadData cuLinkAddData_v2", [&](Id id) {
               return using_first_text(id == Id::LinkAddData_v2 ? 2 : 1, key, 512, true);
             });
  }
  add_kind(faults, {"code-by-path", "gives what the file first held", "history.code.contents"},
           "cuModuleLoad", cache_file_by_path);
  add_kind(
      faults,
      {"code-shared", "gives one handle for two loads of one text", "history.code.instances", true},
      "cuModuleLoadData cuLibraryLoadData", sharing_loads);
  for (const TextKey& key : {by_address, by_prefix}) {
    const std::string name = key.name;
    add_kind(faults,
             {"name-by-" + name, "takes another name of the same " + name + " for the first",
              "history.code.names"},
             "cuModuleGetFunction cuLibraryGetKernel", using_first_text(2, key, 32, false));
  }

  add_unseen(faults, "module-file-cached-by-path",
             "a file that was rewritten loads as it first was", "cuModuleLoad", cache_file_by_path);
  add_unseen(faults, "equal-modules-are-one",
             "two loads of the same PTX give one module, and share its variables",
             "cuModuleLoadData", sharing_loads(Id::ModuleLoadData));
  add_unseen(faults, "module-variable-cached-by-name",
             "a variable is found in the first live module that was asked for that name",
             "cuModuleGetGlobal_v2", after_passing(cache_variable_by_name));
  add_unseen(faults, "library-variable-cached-across-contexts",
             "a library's variable has the address that it has in the first context that asked",
             "cuLibraryGetGlobal", after_passing(cache_variable_across_contexts));
  add_unseen(faults, "library-revived",
             "a library that is unloaded and loaded again keeps its variables' values",
             "cuLibraryUnload", revive_library);
  add_unseen(faults, "library-kernel-cached-by-prefix",
             "kernels of a library are told apart by the first 32 characters of their names",
             "cuLibraryGetKernel", after_passing(cache_kernel_by_prefix));
  add_unseen(faults, "function-attribute-cannot-return",
             "setting a function's attribute to a value that it was given before does nothing",
             "cuFuncSetAttribute", about_functions(skip_value_seen_before));
}

}  // namespace
}  // namespace faults::history
