// The table of host calls that take no stream and may yet wait for pending work.
#include <array>

#include "exec/order/work.hpp"

namespace cuconform::exec {
namespace {

using namespace driver;
using ReadyCall = std::function<void()>;

constexpr std::size_t allocation_bytes = 1 << 16;
constexpr CUDA_ARRAY_DESCRIPTOR small_array{256, 4, CU_AD_FORMAT_UNSIGNED_INT8, 1};
constexpr const char* idle_ptx =
    ".version 4.0\n.target sm_50\n.address_size 64\n.visible .entry idle() { ret; }\n";

template <class Owner, Id create, class... Types>
ReadyCall making(Frame& frame, Types... arguments) {
  return [&owner = frame.objects().keep<Owner>(frame.cu()), arguments...] {
    owner.template make<create>(arguments...);
  };
}

template <class Owner>
ReadyCall destroying(Owner& owner) {
  return [&owner] { owner.destroy(); };
}

template <bool undo>
ReadyCall registering(Frame& frame) {
  struct alignas(allocation_bytes) Pages {
    std::array<char, allocation_bytes> bytes;
  };
  require_feature(frame, "host-register");
  void* pages = &frame.objects().keep<Pages>();
  auto& registration = frame.objects().keep<driver::Registration>(frame.cu());
  ReadyCall call = [&cu = frame.cu(), &registration, pages] {
    cu.call<Id::MemHostRegister_v2>(pages, allocation_bytes, 0U);
    registration.adopt(pages);
  };
  if (!undo) return call;
  call();
  return destroying(registration);
}

OwnedModule& idle_module(Frame& frame) {
  return frame.owned<OwnedModule, Id::ModuleLoadData>(idle_ptx);
}

OwnedLibrary& idle_library(Frame& frame) {
  return frame.owned<OwnedLibrary, Id::LibraryLoadData>(idle_ptx, nullptr, nullptr, 0U, nullptr,
                                                        nullptr, 0U);
}

CUfunction idle_function(const driver::Api& cu, CUmodule module) {
  CUfunction function = nullptr;
  cu.call<Id::ModuleGetFunction>(&function, module, "idle");
  return function;
}

// On a stream that nothing holds.
ReadyCall launching(Frame& frame, CUfunction function) {
  CUstream stream = frame.owned<OwnedStream, Id::StreamCreate>(CU_STREAM_NON_BLOCKING).get();
  return [&cu = frame.cu(), function, stream] {
    cu.call<Id::LaunchKernel>(function, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream, nullptr, nullptr);
  };
}

ReadyCall launching_from_library(Frame& frame) {
  CUkernel kernel = nullptr;
  frame.cu().call<Id::LibraryGetKernel>(&kernel, idle_library(frame).get(), "idle");
  return launching(frame, reinterpret_cast<CUfunction>(kernel));
}

CUgraph trivial_graph(Frame& frame) {
  CUgraph graph = frame.owned<OwnedGraph, Id::GraphCreate>(0U).get();
  CUgraphNode node = nullptr;
  frame.cu().call<Id::GraphAddEmptyNode>(&node, graph, nullptr, 0U);
  return graph;
}

// clang-format off
constexpr Named<ReadyCall (*)(Frame&)> host_calls[]{
  {"cuMemAlloc", [](Frame& f) { return making<DeviceMemory, Id::MemAlloc_v2>(f, allocation_bytes); }},
  {"cuMemFree", [](Frame& f) { return destroying(f.owned<DeviceMemory, Id::MemAlloc_v2>(allocation_bytes)); }},
  {"cuMemHostAlloc", [](Frame& f) { return making<PinnedMemory, Id::MemHostAlloc>(f, allocation_bytes, 0U); }},
  {"cuMemFreeHost", [](Frame& f) { return destroying(f.owned<PinnedMemory, Id::MemHostAlloc>(allocation_bytes, 0U)); }},
  {"cuMemHostRegister", registering<false>},
  {"cuMemHostUnregister", registering<true>},
  {"cuArrayCreate", [](Frame& f) { return making<OwnedArray, Id::ArrayCreate_v2>(f, &small_array); }},
  {"cuArrayDestroy", [](Frame& f) { return destroying(f.owned<OwnedArray, Id::ArrayCreate_v2>(&small_array)); }},
  {"cuStreamCreate", [](Frame& f) { return making<OwnedStream, Id::StreamCreate>(f, 0U); }},
  {"cuStreamDestroy", [](Frame& f) { return destroying(f.owned<OwnedStream, Id::StreamCreate>(0U)); }},
  {"cuEventCreate", [](Frame& f) { return making<OwnedEvent, Id::EventCreate>(f, 0U); }},
  {"cuEventDestroy", [](Frame& f) { return destroying(f.owned<OwnedEvent, Id::EventCreate>(0U)); }},
  {"cuGraphInstantiate", [](Frame& f) { return making<OwnedExecutable, Id::GraphInstantiateWithFlags>(f, trivial_graph(f), 0ULL); }},
  {"cuGraphExecDestroy", [](Frame& f) { return destroying(f.owned<OwnedExecutable, Id::GraphInstantiateWithFlags>(trivial_graph(f), 0ULL)); }},
  {"cuModuleLoadData", [](Frame& f) { return making<OwnedModule, Id::ModuleLoadData>(f, idle_ptx); }},
  {"cuModuleUnload", [](Frame& f) { return destroying(idle_module(f)); }},
  {"cuModuleGetFunction", [](Frame& f) -> ReadyCall { return [&cu = f.cu(), module = idle_module(f).get()] { idle_function(cu, module); }; }},
  {"cuLibraryUnload", [](Frame& f) { return destroying(idle_library(f)); }},
  {"first-launch", [](Frame& f) { return launching(f, idle_function(f.cu(), idle_module(f).get())); }},
  {"first-library-launch", launching_from_library},
};
// clang-format on

}  // namespace

Words host_call_names() { return names_in(host_calls); }

std::function<void()> ready_host_call(Frame& frame, std::string_view name) {
  return row_named(host_calls, name).value(frame);
}

}  // namespace cuconform::exec
