#include "exec/compute/batch_run.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <future>

#include "exec/resources/ptxas.hpp"

namespace cuconform::exec::compute {
namespace {

using Kernels = std::span<const Kernel>;

constexpr std::size_t column_alignment = 128;  // of a kernel's first; matrices and maps need it

// Kernels that share a module.
struct Part {
  Kernels kernels;
  bool at_level_0;
  std::vector<Wrong> wrong = {};
};

// The parts do not depend on the number of cores, so neither does what the compiler sees.
std::vector<Kernels> divide(Kernels kernels, std::size_t wanted_parts) {
  constexpr std::size_t most_data = 16 << 20;
  std::size_t total = 0;
  for (const Kernel& kernel : kernels) total += kernel.code.size();
  const auto most_code = std::clamp<std::size_t>(total / wanted_parts, 4 << 10, 64 << 10);
  std::vector<Kernels> parts;
  while (!kernels.empty()) {
    std::size_t count = 0;
    for (std::size_t code = 0, data = 0;
         count < kernels.size() && code < most_code && data < most_data; ++count) {
      code += kernels[count].code.size();
      data += kernels[count].output_bytes();
    }
    parts.push_back(kernels.first(count));
    kernels = kernels.subspan(count);
  }
  return parts;
}

std::size_t usable_cores() {
  constexpr int most = 30;  // the status file has a slot for no more
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) == 0 ? std::min(CPU_COUNT(&set), most) : 1;
}

// Other cases see to it that there is a linker. Without one, these can still do their work.
bool has_linker(const driver::Api& cu) {
  const log::Aside trial;
  try {
    driver::OwnedLink link(cu);
    CUlinkState state = nullptr;
    cu.call<Id::LinkCreate_v2>(0U, nullptr, nullptr, &state);
    link.adopt(state);
    return true;
  } catch (const driver::Failure&) {
    return false;
  }
}

bool is_refusal(CUresult result) {
  return result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
         result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_UNKNOWN;
}

void aside(const std::function<void()>& step) {
  const log::Aside unlogged;
  step();
}

void note_columns(Op what, CUdeviceptr at, const Kernel& kernel,
                  std::span<const std::string_view> columns) {
  if (log::is_exporting())
    log::note(what, Address(at), kernel.threads, kernel.cell,
              join({columns.begin(), columns.end()}, "\n"));
}

class BatchRun {
 public:
  BatchRun(Frame& frame, const script::Module& source, std::string_view header, Method method)
      : frame_(frame), cu_(frame.cu()), source_(source), header_(header), method_(method) {
    method_.linker = method.linker && has_linker(cu_);
    if (uses_ptxas()) architecture_ = frame.session().device().architecture(cu_);
  }

  void complete(Part& part) {
    driver::OwnedModule module(cu_);
    try {
      load(module, part);
    } catch (const driver::CallFailed& failed) {
      if (!is_refusal(failed.result)) throw;
      try_header();
      if (find_refused(part, failed)) return;
      throw;
    }
    if (method_.runs) run(module, part);
  }

 private:
  void load(driver::OwnedModule& module, const Part& part) const {
    std::string ptx(header_);
    for (const Kernel& kernel : part.kernels) ptx += kernel.code;
    if (uses_ptxas()) {
      const std::string cubin = assembled(ptx, architecture_, part.at_level_0);
      if (log::is_exporting()) log::add_sizes(cubin.data(), {cubin.size()});
      if (method_.runs) module.make<Id::ModuleLoadData>(cubin.c_str());
      return;
    }
    CUjit_option option = CU_JIT_OPTIMIZATION_LEVEL;
    void* level = nullptr;
    const unsigned options = part.at_level_0 ? 1 : 0;
    if (!method_.linker && !part.at_level_0) return module.make<Id::ModuleLoadData>(ptx.c_str());
    if (!method_.linker) return module.make<Id::ModuleLoadDataEx>(ptx.c_str(), 1U, &option, &level);
    driver::OwnedLink link(cu_);
    CUlinkState state = nullptr;
    cu_.call<Id::LinkCreate_v2>(options, &option, &level, &state);
    link.adopt(state);
    cu_.call<Id::LinkAddData_v2>(state, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "batch",
                                 options, &option, &level);
    void* cubin = nullptr;
    std::size_t size = 0;
    cu_.call<Id::LinkComplete>(state, &cubin, &size);
    if (method_.runs) module.make<Id::ModuleLoadData>(cubin);
  }

  // Throws Unsupported if the batch is too new for the device or the driver.
  void try_header() const {
    const script::Module empty{"",
                               std::string(header_) + ".visible .entry idle() { ret; }\n",
                               source_.version,
                               source_.target,
                               {}};
    const LoadedModule loaded(cu_, frame_.session().device(), empty, "ptx");
  }

  // One kernel that the compiler refuses must not keep the others from being checked.
  bool find_refused(Part& part, const driver::CallFailed& failed) {
    if (part.kernels.size() == 1) {
      part.wrong = part.kernels[0].all_wrong(failed.what());
      return true;
    }
    for (const Kernel& kernel : part.kernels) {
      Part alone{{&kernel, 1}, part.at_level_0};
      complete(alone);
      part.wrong.insert(part.wrong.end(), alone.wrong.begin(), alone.wrong.end());
    }
    return !part.wrong.empty();
  }

  void run(driver::OwnedModule& module, Part& part) {
    std::vector<std::size_t> in_at{0};
    std::vector<std::size_t> out_at{0};
    for (const Kernel& kernel : part.kernels) {
      in_at.push_back(script::align_up(in_at.back() + kernel.input_bytes(), column_alignment));
      out_at.push_back(script::align_up(out_at.back() + kernel.output_bytes(), column_alignment));
    }
    script::Bytes bytes(in_at.back() + out_at.back(), script::poison);
    const auto in = std::span(bytes).first(in_at.back());
    const auto out = std::span(bytes).subspan(in.size());
    for (std::size_t i = 0; i < part.kernels.size(); ++i) {
      part.kernels[i].write_inputs(in.subspan(in_at[i]));
    }
    {
      const std::lock_guard lock(device_);
      const CUdeviceptr base = room_for(bytes.size());
      // The log has the columns as the batch gives them, which is far shorter than their bytes.
      const auto for_each_kernel = [&](const auto& step) {
        const log::Block turns(Op::Loop, Op::EndLoop);
        for (std::size_t i = 0; i < part.kernels.size(); ++i) {
          log::note(Op::Turn);
          step(part.kernels[i], base + in.size() + out_at[i], base + in_at[i]);
        }
      };
      log::note(Op::Upload, Address(base + in.size()), out);
      aside([&] { cu_.call<Id::MemcpyHtoD_v2>(base, bytes.data(), bytes.size()); });
      for_each_kernel([&](const Kernel& kernel, CUdeviceptr results, CUdeviceptr inputs) {
        note_columns(Op::Inputs, inputs, kernel, kernel.inputs);
        if (kernel.map) write_map(*kernel.map, inputs);
        launch(module.get(), kernel, results, inputs);
      });
      cu_.call<Id::CtxSynchronize>();
      aside([&] { cu_.call<Id::MemcpyDtoH_v2>(out.data(), base + in.size(), out.size()); });
      for_each_kernel([&](const Kernel& kernel, CUdeviceptr results, CUdeviceptr) {
        note_columns(Op::Results, results, kernel, kernel.outputs);
      });
      module.destroy();
    }
    for (std::size_t i = 0; i < part.kernels.size(); ++i) {
      const auto wrong = part.kernels[i].check(in.subspan(in_at[i]), out.subspan(out_at[i]));
      part.wrong.insert(part.wrong.end(), wrong.begin(), wrong.end());
    }
  }

  CUdeviceptr room_for(std::size_t bytes) {
    if (bytes > room_) {
      room_ = 0;
      memory_.destroy();
      memory_.make<Id::MemAlloc_v2>(2 * bytes);
      room_ = 2 * bytes;
    }
    return memory_.get();
  }

  void write_map(const TensorMap& wanted, CUdeviceptr in) const {
    CUtensorMap map{};
    const std::array<cuuint64_t, 2> extents{wanted.width, wanted.lines};
    const std::array<cuuint32_t, 2> box{wanted.width, wanted.box_lines};
    const std::array<cuuint32_t, 2> steps{1, 1};
    const auto swizzle = static_cast<CUtensorMapSwizzle>(std::countr_zero(wanted.width / 16));
    cu_.call<Id::TensorMapEncodeTiled>(
        &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2U, reinterpret_cast<void*>(in + wanted.offset),
        extents.data(), extents.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
        swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    cu_.call<Id::MemcpyHtoD_v2>(in, &map, sizeof map);
  }

  void launch(CUmodule module, const Kernel& kernel, CUdeviceptr out, CUdeviceptr in) const {
    CUfunction function = nullptr;
    cu_.call<Id::ModuleGetFunction>(&function, module, kernel.name.c_str());
    const auto block = static_cast<unsigned>(std::min(kernel.threads, block_threads));
    std::array<void*, 2> arguments{&out, &in};
    if (log::is_exporting()) log::add_sizes(arguments.data(), {sizeof out, sizeof in});
    cu_.call<Id::LaunchKernel>(function, static_cast<unsigned>(kernel.threads / block), 1U, 1U,
                               block, 1U, 1U, 0U, nullptr, arguments.data(), nullptr);
  }

  Frame& frame_;
  const driver::Api& cu_;
  const script::Module& source_;
  std::string_view header_;
  Method method_;
  int architecture_ = 0;  // for ptxas
  std::mutex device_;     // guards the next two
  driver::DeviceMemory memory_{cu_};
  std::size_t room_ = 0;
};

// For export: the first kernel that is wrong by itself, or else the first wrong part, or else all.
void log_what_matters(BatchRun& run, std::vector<Part> parts) {
  if (const auto wrong =
          std::ranges::find_if(parts, [](const Part& part) { return !part.wrong.empty(); });
      wrong != parts.end()) {
    parts = {Part{wrong->kernels, wrong->at_level_0}};
    for (const Kernel& kernel : Kernels(parts[0].kernels)) {
      Part alone{{&kernel, 1}, parts[0].at_level_0};
      aside([&] { run.complete(alone); });
      if (alone.wrong.empty()) continue;
      parts[0].kernels = alone.kernels;
      break;
    }
  }
  for (Part& part : parts) run.complete(part);
}

}  // namespace

std::vector<Wrong> wrong_results(Frame& frame, const script::Module& source, Method method) {
  const Batch batch(source.text);
  std::vector<Part> parts;
  // Each part costs the compiler 10 ms, however small it is.
  const auto shares = divide(batch.kernels, method.also_level_0 ? 16 : 32);
  for (int at_level_0 = 0; at_level_0 <= int{method.also_level_0}; ++at_level_0) {
    for (const Kernels kernels : shares) parts.push_back({kernels, at_level_0 != 0});
  }

  const log::Aside first_pass;
  BatchRun run(frame, source, batch.header, method);
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr first_error;  // those that follow a kernel's fault only repeat it
  const auto work = [&] {
    try {
      frame.attach();
      for (std::size_t mine = next++; mine < parts.size(); mine = next++) {
        run.complete(parts[mine]);
      }
    } catch (...) {
      next = parts.size();
      const std::lock_guard lock(mutex);
      if (!first_error) first_error = std::current_exception();
    }
  };
  std::vector<std::future<void>> helpers;
  while (method.linker && helpers.size() + 1 < std::min(usable_cores(), parts.size())) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  log::is_exporting() ? std::async(std::launch::async, work).get() : work();
  helpers.clear();
  if (first_error) std::rethrow_exception(first_error);
  if (log::is_exporting()) {
    const log::Aside kept(false);
    BatchRun again(frame, source, batch.header, method);
    log_what_matters(again, parts);
  }

  std::map<std::pair<bool, std::string>, std::string> sorted;
  for (const Part& part : parts) {
    for (const Wrong& each : part.wrong) sorted.insert({{part.at_level_0, each.label}, each.how});
  }
  std::vector<Wrong> all;
  all.reserve(sorted.size());
  for (const auto& [key, how] : sorted) all.push_back({key.second + (key.first ? "@0" : ""), how});
  return all;
}

}  // namespace cuconform::exec::compute
