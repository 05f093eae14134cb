// Faults in the bytes that a kernel receives.
#include <algorithm>
#include <cstdlib>

#include "faults/launch.hpp"

namespace faults {
namespace {

std::size_t round_up(std::size_t value, std::size_t to) { return (value + to - 1) / to * to; }

std::size_t lowest_bit(std::size_t value) { return value & (~value + 1); }

// The driver tells offsets and not alignments. This one gives the same offset as the declared one.
std::size_t alignment_of(const Slot& slot) { return lowest_bit(slot.offset | 4096); }

std::size_t natural_alignment(const Slot& slot) {
  return std::min(alignment_of(slot), lowest_bit(slot.size));
}

// From the end of the last parameter to the offset of parameter `index`.
using Placement = std::function<std::size_t(const Block&, std::size_t index, std::size_t end)>;

// A driver that packs kernelParams by the wrong rule, while the kernel reads by the right one.
Act packing(const Placement& place) {
  return changing_arguments([place](const Launch& launch, Block& block) {
    if (launch.method() != "params") return;
    Bytes packed(block.bytes.size());
    for (std::size_t index = 0, end = 0; index < block.slots.size(); ++index) {
      const Slot& slot = block.slots[index];
      const std::size_t offset = index == 0 ? 0 : place(block, index, end);
      end = offset + slot.size;
      packed.resize(std::max(packed.size(), end));
      std::memcpy(&packed[offset], &block.bytes[slot.offset], slot.size);
    }
    packed.resize(block.bytes.size());
    block.bytes = packed;
  });
}

// `wrong` gives an alignment, or 0 to leave a parameter's padding as it should be.
Act aligning(const std::function<std::size_t(const Slot&)>& wrong) {
  return packing([wrong](const Block& block, std::size_t index, std::size_t end) {
    const Slot& slot = block.slots[index];
    const Slot& previous = block.slots[index - 1];
    const std::size_t alignment = wrong(slot);
    return alignment != 0 ? round_up(end, alignment)
                          : end + slot.offset - previous.offset - previous.size;
  });
}

Act capping_alignment(std::size_t cap) {
  return aligning(
      [cap](const Slot& slot) { return slot.size > cap ? std::min(cap, alignment_of(slot)) : 0; });
}

std::size_t into_tail_padding(const Block& block, std::size_t index, std::size_t end) {
  const Slot& previous = block.slots[index - 1];
  const Slot& slot = block.slots[index];
  const bool fits = previous.size > 8 && previous.size % 8 == 0 && slot.size <= 4;
  return fits ? end - 4 : round_up(end, natural_alignment(slot));
}

// Takes the `.align` of a `.ptr` attribute for the parameter's own.
std::size_t by_pointee(const Block& block, std::size_t index, std::size_t end) {
  const Slot& slot = block.slots[index];
  const std::string source = slot.size == 8 ? source_of(block.function) : "";
  std::size_t start = 0;
  for (std::size_t i = 0; i <= index && start != std::string::npos; ++i) {
    start = source.find(".param", start + 1);
  }
  if (start == std::string::npos) return std::max(end, slot.offset);
  const std::string text = source.substr(start, source.find_first_of(",)", start) - start);
  const std::size_t align = text.find(".align", text.find(".ptr"));
  if (align == std::string::npos) return std::max(end, slot.offset);
  return round_up(end, std::max(1UL, std::strtoul(&text[align + 6], nullptr, 10)));
}

// Applies `change` to each parameter of this size, or to each aligned word of a larger one.
template <class Word>
Act changing_words(Word (*change)(Word), bool in_aggregates = false) {
  return changing_arguments([=](const Launch&, Block& block) {
    for (const Slot& slot : block.slots) {
      if (in_aggregates ? slot.size <= sizeof(Word) : slot.size != sizeof(Word)) continue;
      for (std::size_t at = 0; at + sizeof(Word) <= slot.size; at += sizeof(Word)) {
        Word word{};
        std::memcpy(&word, &block.bytes[slot.offset + at], sizeof word);
        word = change(word);
        std::memcpy(&block.bytes[slot.offset + at], &word, sizeof word);
      }
    }
  });
}

void keep_eight_bytes(const Launch& launch, Block& block) {
  if (launch.method() != "params") return;
  for (const Slot& slot : block.slots) {
    if (slot.size > 8) std::memset(&block.bytes[slot.offset + 8], 0, slot.size - 8);
  }
}

void keep_256_parameters(const Launch& launch, Block& block) {
  if (launch.method() != "params" || block.slots.size() <= 256) return;
  std::memset(&block.bytes[block.slots[256].offset], 0,
              block.bytes.size() - block.slots[256].offset);
}

void lose_partial_word(const Launch& launch, Block& block) {
  const std::size_t whole = block.bytes.size() / 4 * 4;
  if (launch.method() == "extra")
    std::memset(block.bytes.data() + whole, 0, block.bytes.size() - whole);
}

FAULTS(add_argument_faults) {
  const auto add = [&](const char* name, const char* summary, const char* rules, Act act) {
    faults.push_back({name, summary, rules, launch_functions(), std::move(act)});
  };
  const char* aggregate = "param.align.aggregate param.align.*";
  const char* natural = "param.align.natural param.array.values";
  add("tail-padding-lost", "a small parameter is packed into the tail of the struct before it",
      aggregate, packing(into_tail_padding));
  add("alignment-capped-at-8", "no parameter is aligned to more than 8", aggregate,
      capping_alignment(8));
  add("alignment-capped-at-16", "no parameter is aligned to more than 16",
      "param.align.over16.array", capping_alignment(16));
  add("alignment-from-size", "an aggregate is aligned by its size", aggregate,
      aligning([](const Slot& slot) {
        return slot.size > 8 ? std::min<std::size_t>(lowest_bit(slot.size), 16) : 0;
      }));
  add("alignment-from-element", "a vector is aligned as a 4-byte element", aggregate,
      aligning([](const Slot& slot) {
        return slot.size == 16 ? std::min<std::size_t>(alignment_of(slot), 4) : 0;
      }));
  add("no-padding", "parameters are packed end to end", natural,
      aligning([](const Slot&) { return 1; }));
  add("eight-byte-slots", "every parameter starts at a multiple of 8", natural,
      aligning([](const Slot& slot) { return std::max<std::size_t>(natural_alignment(slot), 8); }));
  add("small-parameters-widened", "parameters of 1 and 2 bytes take 4", natural,
      aligning([](const Slot& slot) { return std::max<std::size_t>(natural_alignment(slot), 4); }));
  add("ptr-align-misapplied", "the .align of a .ptr attribute places the parameter itself",
      "param.align.ptr_attr", packing(by_pointee));
  add("pointer-sized-arguments", "only the first 8 bytes of each argument arrive",
      "param.array.values param.align.aggregate", changing_arguments(keep_eight_bytes));
  add("parameter-count-capped", "parameters after the 256th arrive as zero",
      "param.array.values param.size.limit", changing_arguments(keep_256_parameters));
  add("extra-copied-in-words", "the bytes of `extra` after its last whole word are lost",
      "param.extra.values", changing_arguments(lose_partial_word));
  const char* values = "param.array.values param.extra.values";
  add("addresses-translated", "a word in a struct that equals a live address is changed", values,
      changing_words<std::uint64_t>(
          [](std::uint64_t word) { return is_device_address(word) ? word ^ 0x40 : word; }, true));
  add("nan-quieted", "a 4-byte argument that reads as a signalling NaN is quieted", values,
      changing_words<std::uint32_t>([](std::uint32_t word) {
        const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
        return is_nan ? word | 0x400000U : word;
      }));
  add("negative-zero-lost", "an 8-byte argument with only its top bit set arrives as zero", values,
      changing_words<std::uint64_t>([](std::uint64_t word) { return word << 1 == 0 ? 0 : word; }));
  add("integers-through-double", "an 8-byte argument keeps only 53 significant bits", values,
      changing_words<std::uint64_t>(
          [](std::uint64_t word) { return word >> 53 != 0 ? word & ~std::uint64_t{1} : word; }));
}

constexpr std::size_t nowhere = SIZE_MAX;

struct Target {
  std::string name;
  std::string words;
  std::function<std::size_t(const Block&)> byte;
};

std::vector<Target> targets() {
  std::vector<Target> all{
      {"first", "the first parameter", [](const Block&) { return 0; }},
      {"last", "the last parameter", [](const Block& block) { return block.slots.back().offset; }},
      {"odd", "the last byte of an odd-sized parameter", [](const Block& block) {
         for (const Slot& slot : block.slots) {
           if (slot.size % 2 == 1 && slot.size > 1) return slot.offset + slot.size - 1;
         }
         return nowhere;
       }}};
  for (std::size_t size = 16; size <= 16384; size *= 2) {
    const std::string number = std::to_string(size);
    all.push_back(
        {"past-" + number + "-bytes", "the first byte after " + number, [size](const Block& block) {
           for (const Slot& slot : block.slots) {
             if (slot.offset + slot.size > size) return std::max(slot.offset, size);
           }
           return nowhere;
         }});
  }
  for (std::size_t count = 2; count <= 1024; count *= 2) {
    const std::string number = std::to_string(count);
    all.push_back({"past-" + number + "-parameters", "the parameter after the first " + number,
                   [count](const Block& block) {
                     return count < block.slots.size() ? block.slots[count].offset : nowhere;
                   }});
  }
  return all;
}

struct Route {
  std::string name;
  const char* functions;
  std::string rules;
};

// One place for a bit to flip: a route, an argument method and a parameter.
struct Site {
  Route route;
  std::string method;
  Target target;

  [[nodiscard]] std::string name() const { return target.name + ":" + route.name + "-" + method; }
};

struct Sites {
  Sites() {
    const std::array<Route, 7> routes{{
        {"kernel", "cuLaunchKernel", ""},
        {"ex", "cuLaunchKernelEx", " launch.ex.equivalent"},
        {"cooperative", "cuLaunchCooperativeKernel", " launch.coop.progress"},
        {"capture", "cuLaunch*Kernel*", " graph.capture.deferred"},
        {"graph", "cuGraphAddKernelNode*", " graph.node.params"},
        {"node-update", "cuGraphKernelNodeSetParams*", " graph.node.* graph.snapshot"},
        {"exec-update", "cuGraphExecKernelNodeSetParams*", " graph.exec.update"},
    }};
    for (const Route& route : routes) {
      for (const std::string method : {"params", "extra"}) {
        if (route.name == "cooperative" && method == "extra") continue;
        starts.push_back(all.size());
        for (const Target& target : targets()) all.push_back({route, method, target});
      }
    }
  }

  std::vector<Site> all;
  std::vector<std::size_t> starts;  // of each run of sites with one route and method
};

FAULTS(add_corrupting_faults) {
  for (const Site& site : lasting<Sites>().all) {
    // This bit leaves a pointer aligned and near its buffer, and a deadline much as it was.
    const auto corrupt = [&site](const Launch& launch, Block& block) {
      if (launch.method() != site.method || launch.route() != site.route.name) return;
      if (const std::size_t at = site.target.byte(block); at != nowhere) block.bytes[at] ^= 0x40;
    };
    std::string rules = site.target.name.starts_with("past") ? "param.size.limit " : "";
    rules +=
        (site.method == "params" ? "param.array.values" : "param.extra.values") + site.route.rules;
    Ids calls = launch_functions();
    std::erase_if(calls, [&](Id id) { return !matches_any(site.route.functions, symbol(id)); });
    faults.push_back({"corrupts-" + site.name(), "a bit flips in " + site.target.words, rules,
                      calls, changing_arguments(corrupt)});
    faults.back().occasion = site.name();
  }
}

}  // namespace

std::vector<std::string> argument_occasions() {
  std::vector<std::string> names;
  for (const Site& site : lasting<Sites>().all) names.push_back(site.name());
  return names;
}

std::vector<std::size_t> argument_occasions_in(const Call& call) {
  if (!is_launch(call.id)) return {};
  const Launch launch(call);
  const std::optional<Block> block = launch.read();
  if (!block) return {};
  const auto& [sites, starts] = lasting<Sites>();
  const std::string route = launch.route();
  std::vector<std::size_t> met;
  for (const std::size_t start : starts) {
    if (sites[start].route.name != route || sites[start].method != launch.method()) continue;
    for (std::size_t index = start; index < start + starts[1]; ++index) {
      if (sites[index].target.byte(*block) != nowhere) met.push_back(index);
    }
  }
  return met;
}

}  // namespace faults
