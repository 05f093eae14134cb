// Writes a program's calls as a log. It holds no code, and none of the data that copies move.
#pragma once

#include <algorithm>
#include <atomic>
#include <numeric>
#include <set>

#include "log/file.hpp"
#include "support/text.hpp"
#include "watcher/profiler.hpp"

namespace cuconform::watcher {

using layer::to_word;

constexpr std::array code_enders{Id::ModuleUnload, Id::LibraryUnload, Id::CtxDestroy_v2,
                                 Id::DevicePrimaryCtxRelease_v2, Id::DevicePrimaryCtxReset_v2};

inline std::uint32_t this_thread() {
  static std::atomic<std::uint32_t> seen = 0;
  thread_local const std::uint32_t number = seen++;
  return number;
}

inline void measure_device(Tally& tally) {
  std::size_t free = 0;
  std::size_t total = 0;
  if (layer::real<Id::MemGetInfo_v2>(&free, &total) == CUDA_SUCCESS && free <= total)
    tally["peak gpu"].raise_to(total - free);
}

class Journal {
 public:
  // The whole log has every call, with its kernel's arguments. Before a kernel's first use come the
  // watcher's own questions about its parameters, as calls that are aside.
  // Otherwise it is for comparing answers. It then has each function's first calls and later
  // failures, and remarks with the checksums of downloads.
  Journal(const std::string& stem, Memory& memory, bool is_whole)
      : memory_(memory), is_whole_(is_whole), writer_(stem + ".log", std::size_t{1} << 30) {
    walker_.most_elements = is_whole ? 1 << 20 : 16;
    if (is_whole) walker_.sizes_of = std::bind_front(&Journal::sizes_of, this);
  }

  // Makes the call.
  CUresult write(const layer::Call& call, Profiler& profiler) {
    const auto count = [&](const layer::Call& same) { return profiler.count(same); };
    const std::uint64_t number = profiler.calls_like(call);
    if (!is_whole_ && number >= early_calls) {
      const CUresult result = count(call);
      if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY &&
          late_failures_++ < early_calls)
        logged(call, false, [result](const layer::Call&) { return result; });
      return result;
    }
    if (std::ranges::count(code_enders, call.id) != 0) {
      const std::lock_guard lock(mutex_);
      kernels_.clear();
    }
    const log::Call entry = logged(call, false, count);
    if (!is_whole_ && entry.result == CUDA_SUCCESS) {
      sum_downloads(entry);
      // At the same points of every run, seldom, and where no capture can mind the question.
      const std::string_view name = api::function(call.id).base;
      const bool waits =
          name.ends_with("Synchronize") || name == "cuMemcpyDtoH" || name == "cuMemAlloc";
      if (waits && (number < 64 || number % 64 == 0)) measure_device(profiler.tally);
    }
    return *entry.result;
  }

 private:
  using Sizes = std::vector<std::size_t>;
  struct Download {
    const char* symbol;
    log::Value target;
    std::uint64_t stream;
  };

  template <class Make>
  log::Call logged(const layer::Call& call, bool is_aside, const Make& make) {
    const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch(); };
    const auto arguments = layer::arguments_of(call);
    log::Call entry{{call.id, call.twin, false, !is_aside}, this_thread(), is_aside};
    walker_.read_arguments(entry, arguments.data());
    entry.start = now();
    writer_.write_start(entry);
    entry.result = make(call);
    entry.duration = now() - entry.start;
    walker_.read_results(entry, arguments.data());
    writer_.write_return(entry);
    return entry;
  }

  // A launch takes a CUkernel for a CUfunction, and only the driver can tell which it is.
  Sizes ask_for_sizes(std::uint64_t kernel) {
    constexpr std::size_t most_bytes = 1 << 15;
    Sizes sizes;
    for (const Id id : {Id::FuncGetParamInfo, Id::KernelGetParamInfo}) {
      for (std::size_t end = 0; end < most_bytes;) {
        std::size_t offset = 0;
        std::size_t size = 0;
        const layer::Call question{
            id, false, {kernel, sizes.size(), to_word(&offset), to_word(&size)}};
        const bool exists = logged(question, true, layer::forward_call).result == CUDA_SUCCESS;
        if (!exists || offset < end || size == 0 || size > most_bytes) break;
        sizes.push_back(size);
        end = offset + size;
      }
      if (!sizes.empty()) break;
    }
    return sizes;
  }

  std::optional<log::Walker::Sizes> sizes_of(std::uint64_t pointer, const api::Members& among) {
    std::uint64_t kernel = 0;
    for (const char* name : {"f", "function", "func", "kern"})
      kernel = kernel != 0 ? kernel : among.number(name).value_or(0);
    const auto list = std::ranges::find(among.fields, "kernelParams", &api::Field::name);
    if (kernel == 0 || list == among.fields.end()) return std::nullopt;
    const std::lock_guard lock(mutex_);
    const Sizes*& sizes = kernels_[kernel];
    if (sizes == nullptr) sizes = &*layouts_.insert(ask_for_sizes(kernel)).first;
    if (list->type->load(among.value(*list)) == pointer) return *sizes;
    // Of a packed buffer, the walker takes the size that the call states, up to a page beyond this.
    const std::size_t least = std::reduce(sizes->begin(), sizes->end());
    return *layouts_.insert({least > 2048 ? least : 0}).first;
  }

  // A download into pinned memory may be under way until its stream has been waited for.
  void sum_downloads(const log::Call& call) {
    const auto stream = std::ranges::find_if(
        call.arguments, [](const log::Value& each) { return each.type->name == "CUstream"; });
    const bool has_stream = stream != call.arguments.end();
    const auto kind = [&](const log::Value& place) -> std::string_view {
      return memory_.kind_at(place.bits, *place.type);
    };
    const auto sum = [&](const Download& download) {
      const std::string_view data(reinterpret_cast<const char*>(download.target.bits),
                                  download.target.length);
      if (data.size() > bytes_to_sum_) return;
      bytes_to_sum_ -= data.size();
      const std::string remark =
          text("{} of {} bytes\tSUCCESS\tdata with the checksum {:08x}", download.symbol,
               data.size(), std::uint32_t(std::hash<std::string_view>()(data)));
      const log::Value words{.op = log::Op::Text, .data = remark};
      writer_.write({call.thread, false, {.op = log::Op::Remark, .parts = {words}}});
    };
    const std::lock_guard lock(mutex_);
    const std::string_view name = api::function(call.function).base;
    for (const log::Value& target : call.arguments) {
      if (target.shape != api::Shape::Memory || target.access != api::Access::Out) continue;
      const bool is_pinned = kind(target) == "pinned";
      if (!name.starts_with("cuMemcpy") || !(is_pinned || kind(target) == "pageable")) continue;
      const Download download{call.symbol(), target, has_stream ? stream->bits : 0};
      is_pinned&& has_stream ? downloads_.push_back(download) : sum(download);
    }
    if (name != "cuCtxSynchronize" && name != "cuStreamSynchronize") return;
    std::erase_if(downloads_, [&](const Download& each) {
      if (has_stream && each.stream != stream->bits) return false;
      log::Value last = each.target;
      last.bits += last.length - 1;
      if (kind(each.target) == "pinned" && kind(last) == "pinned") sum(each);
      return true;
    });
  }

  Memory& memory_;
  const bool is_whole_;
  log::Writer writer_;
  log::Walker walker_;
  std::atomic<std::uint64_t> late_failures_ = 0;
  std::recursive_mutex mutex_;  // for the rest
  std::map<std::uint64_t, const Sizes*> kernels_;
  std::set<Sizes> layouts_;
  std::vector<Download> downloads_;  // that may still be under way
  std::uint64_t bytes_to_sum_ = std::uint64_t{1} << 28;
};

}  // namespace cuconform::watcher
