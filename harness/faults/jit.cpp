// A compiler that gets things wrong, imitated by rewriting PTX before the wrapped driver sees it.

#include "faults/launch.hpp"
#include "faults/rewriting.hpp"

namespace faults {
namespace {

bool loads_ptx(const Call& call) {
  return matches_any("cu*LoadData*", symbol(call.id)) && is_ptx(call.get<void*>(1));
}

// The fault strikes when a kernel that it has rewritten is launched.
Act compiling(const Rewrite& rewrite, int lowest_level, int highest_level) {
  return [=](Call& call) {
    if (is_launch(call.id)) {
      if (source_of(Launch(call).function()).find(rewritten_mark) != std::string::npos) strike();
      return call.forward();
    }
    const int level = call.id == Id::ModuleLoadDataEx ? optimization_level(call, 2) : 4;
    if (!loads_ptx(call) || level < lowest_level || level > highest_level) return call.forward();
    const std::string ptx = rewrite_module(call.get<const char*>(1), rewrite);
    call.set(1, ptx.c_str());
    return call.forward();
  };
}

// The old value doubles as the temporary, and is worked out again afterwards.
void split_atomic_add(Instruction& it) {
  if (!it.is("atom*.add.*[us]32.") || it.is("*.shared.*") || it.predicated) return;
  const auto operands = Instruction::split(it.operands);
  const std::string& old = operands.at(0);
  const std::string sum = old + "," + old + "," + operands.at(2);
  const std::string type = it.is("*.global.*") ? "global.u32" : "u32";
  it.opcode = "ld.volatile." + type + ".";
  it.operands = old + "," + operands[1] + "; add.u32" + sum + "; st.volatile." + type +
                operands[1] + "," + old + "; sub.u32" + sum;
}

void repeat_low_half(Instruction& it) {
  const std::size_t open = it.operands.find('{');
  if (!it.is("st*.v2.*64. st*.v4.*32.") || open == std::string::npos) return;
  const auto lanes =
      Instruction::split(it.operands.substr(open + 1, it.operands.find('}') - open - 1));
  const std::string half = lanes.size() == 2 ? lanes[0] : lanes[0] + "," + lanes[1];
  it.operands = it.operands.substr(0, open) + "{" + half + "," + half + "}";
}

FAULTS(add_jit_faults) {
  const Ids loaders = functions_like("cu*LoadData*");
  Ids calls = launch_functions();
  calls.insert(calls.end(), loaders.begin(), loaders.end());
  const auto weakening = [&](const char* name, const char* summary, const char* rules,
                             const Rewrite& rewrite) {
    faults.push_back({name, summary, rules, calls, compiling(rewrite, 0, 4)});
    faults.back().needs_weak_memory = true;
    faults.back().lasts = true;
  };
  const char* hand_over =
      "model.mp.release_acquire vis.pipeline.payload vis.mapped.handshake model.*";
  weakening("jit-hoists-volatile", "a volatile load becomes a plain one",
            "model.coherence model.mp.fences vis.mapped.* vis.pipeline.*",
            replacing("ld.*", {"volatile"}, ""));
  weakening("jit-hoists-relaxed", "a relaxed load becomes a plain one",
            "model.coherence model.mp.fences vis.mapped.*",
            replacing("ld.*relaxed.*", {"relaxed", "sys", "gpu", "cluster", "cta"}, ""));
  weakening("jit-weakens-acquire", "acquire becomes relaxed", hand_over,
            replacing("ld.* atom.*", {"acquire"}, "relaxed"));
  weakening("jit-weakens-release", "release becomes relaxed", hand_over,
            replacing("st.* atom.* red.*", {"release"}, "relaxed"));
  weakening("jit-weakens-atomics", "every atomic is relaxed", hand_over,
            replacing("atom.* red.*", {"acquire", "release", "acq_rel"}, "relaxed"));
  weakening("jit-drops-fence", "fence instructions are left out",
            "model.mp.fences model.sb.fence_sc", becomes("fence.*", ""));
  weakening("jit-drops-membar", "membar instructions are left out",
            "model.sb.fence_sc model.mp.fences", becomes("membar.*", ""));
  weakening("jit-weakens-sc", "fence.sc becomes fence.acq_rel", "model.sb.fence_sc",
            replacing("*", {"sc"}, "acq_rel"));
  weakening("jit-narrows-gpu-scope", "scope .gpu becomes .cta", hand_over,
            replacing("*", {"gpu"}, "cta"));
  weakening("jit-narrows-system-scope", "scope .sys becomes .cta",
            "vis.pipeline.payload vis.mapped.handshake model.*", replacing("*", {"sys"}, "cta"));
  weakening("jit-drops-barrier", "block barriers are left out", "model.barrier",
            becomes("bar.sync. barrier.sync.*", ""));
  weakening("jit-splits-atomics", "an atomic add becomes a load and a store",
            "model.atomicity vis.mapped.rmw.native", split_atomic_add);

  const char* values = "param.array.values param.align.aggregate";
  faults.add_lasting({
      {"jit-wrong-when-optimizing", "above level 0, a 16-byte store writes its low half twice",
       values, calls, compiling(repeat_low_half, 1, 4)},
      {"jit-wrong-unless-optimizing", "at level 0, a 16-byte store writes its low half twice",
       values, calls, compiling(repeat_low_half, 0, 0)},
      {"ptr-align-refused", "PTX with a .ptr attribute does not load", "param.align.ptr_attr",
       calls,
       answering(CUDA_ERROR_INVALID_PTX,
                 [](Call& call) {
                   return loads_ptx(call) &&
                          std::strstr(call.get<const char*>(1), " .ptr") != nullptr;
                 })},
      {"only-ptx-loads", "a linked image does not load", values, "cuModuleLoadData",
       answering(CUDA_ERROR_INVALID_IMAGE, [](Call& call) { return !loads_ptx(call); })},
  });
}

}  // namespace
}  // namespace faults
