#include "exec/kernel/call.hpp"

#include <algorithm>
#include <cstring>

#include "exec/state/spins.hpp"

namespace cuconform::exec {
namespace {

using script::Call;
using script::Datum;
using script::Layout;

const char* const latest_call = "the latest call";
const char* const storage_flushed = "the flush of the argument storage";
const char* const library_home = "the context that keeps the libraries";

// Otherwise a driver that does nothing would pass every case that only observes or expects errors.
void see_that_kernels_run(Frame& frame, bool is_aside = true) {
  const log::Aside aside(is_aside);
  Session& session = frame.session();
  const Span word = frame.context().scratch.device(sizeof(std::uint32_t));
  frame.context().scratch.upload();
  log::note(Op::Upload, Address(word.device), script::Bytes(4));
  launch_plainly(session, session.own_kernel(frame.context(), "mark", "mark"), word.device, 1,
                 nullptr);
  session.plumbing.call<Id::CtxSynchronize>();
  std::uint32_t stored = 0;
  session.plumbing.call<Id::MemcpyDtoH_v2>(&stored, word.device, sizeof stored);
  // An exported program has this trial only where it is what fails.
  if (stored != 1 && is_aside && log::is_exporting()) return see_that_kernels_run(frame, false);
  const char* complaint = "a kernel that stores one word had no effect";
  const log::Value read =
      log::term(Op::FirstWord, log::term(Op::Download, Address(word.device), 4));
  if (!log::check(stored == 1, log::term(Op::Equal, read, 1), complaint))
    throw driver::Failure(complaint, "cuLaunchKernel");
  frame.case_state().kernels_run = true;
}

void flush_argument_storage(Frame& frame) {
  const log::Aside aside;
  const std::vector<Datum> poison{{"poison", 512, 8, {}}};
  auto& storage = frame.objects().keep<ArgumentStorage>(poison, script::lay_out(poison), false);
  Launch what;
  what.function = frame.own_kernel("mark", "flush");
  what.arguments = storage.hand_over(frame.plan().setting.method, "", storage.layout().size);
  try {
    launch(frame, "kernel", what, frame.plan().setting.default_stream);
  } catch (const driver::CallFailed&) {
    // If this matters, the case's own launch will fail and be blamed.
  }
}

// Above 16 bytes, the documented recipe and NVIDIA's compiler disagree on some architectures.
Layout layout_for(Frame& frame, const Statement& statement) {
  const std::vector<Datum>& arguments = statement.get<Call>("call").arguments;
  Layout layout = script::lay_out(arguments);
  const bool over_16 = std::any_of(arguments.begin(), arguments.end(),
                                   [](const Datum& argument) { return argument.alignment > 16; });
  const bool packs = frame.plan().setting.method == Method::Extra || statement.has("form");
  if (!over_16 || !packs || statement.has("recipe")) return layout;
  layout.size = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    std::size_t size = 0;
    layout.offsets[i] = parameter_offset(frame, statement.get<Call>("call"), i, &size);
    if (layout.offsets[i] < layout.size ||
        layout.offsets[i] > layout.size + arguments[i].alignment) {
      throw driver::Failure(
          text("the driver puts parameter {} at offset {}", i, layout.offsets[i]));
    }
    layout.size = layout.offsets[i] + arguments[i].size;
  }
  return layout;
}

ArgumentStorage& storage_for(Frame& frame, const Statement& statement) {
  const Call& call = statement.get<Call>("call");
  NamedStorage& named = statement.has("storage")
                            ? frame.objects().get<NamedStorage>(statement.word("storage"))
                            : frame.once<NamedStorage>(statement);
  if (named.storage == nullptr) {
    named = {&frame.objects().keep<ArgumentStorage>(call.arguments, layout_for(frame, statement),
                                                    statement.has("misaligned")),
             call.kernel};
  }
  return *named.storage;
}

std::vector<CUlaunchAttribute> attributes_of(const Statement& statement) {
  std::vector<CUlaunchAttribute> attributes;
  const auto pad = [&] {
    if (statement.word("attributes") != "padded") return;
    std::memset(&attributes.emplace_back(), script::poison, sizeof(CUlaunchAttribute));
    attributes.back().id = CU_LAUNCH_ATTRIBUTE_IGNORE;
  };
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    pad();
    attributes.emplace_back().id = id;
    return attributes.back().value;
  };
  if (statement.has("cluster")) {
    const auto& [x, y, z] = statement.get<script::Dimensions>("cluster");
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {x, y, z};
  }
  if (statement.has("cooperative")) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  pad();
  return attributes;
}

// How many such blocks the device can hold at once, by the driver's own account.
unsigned resident_blocks(Frame& frame, const Call& call, const Launch& what) {
  int each = 0;
  frame.cu().call<Id::OccupancyMaxActiveBlocksPerMultiprocessor>(
      &each, function_of(frame, call),
      static_cast<int>(what.block[0] * what.block[1] * what.block[2]), what.shared_bytes);
  const int multiprocessors =
      frame.device().attribute(frame.plumbing(), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (each < 1 || multiprocessors < 1) {
    throw driver::Failure(text("the driver has room for {} blocks on each of {} multiprocessors",
                               each, multiprocessors));
  }
  return static_cast<unsigned>(each) * static_cast<unsigned>(multiprocessors);
}

PackedLaunch packed_launch(const SentArguments& sent) {
  PackedLaunch launch{sent.call->kernel->name, sent.packed, {}, {}};
  std::size_t end = 0;
  for (std::size_t i = 0; i < sent.layout.offsets.size(); ++i) {
    const Datum& argument = sent.call->arguments[i];
    const std::size_t offset = sent.layout.offsets[i];
    if (offset > end) launch.fields.push_back({"", end, offset - end, true});
    launch.fields.push_back({text("{}: {}", sent.call->kernel->parameters[i].name, argument.type),
                             offset, argument.size, false});
    end = offset + argument.size;
  }
  return launch;
}

}  // namespace

LoadedModule& loaded(Frame& frame, const script::ModuleRef& module, bool as_library) {
  const std::string load = as_library ? "library" : frame.plan().program.chosen("load");
  Context* home = &frame.context();
  if (load == "library") {  // one library serves every context
    auto* first = frame.objects().find<Context>(library_home);
    home = first != nullptr ? first : &frame.objects().name(library_home, *home);
  }
  return home->modules.get(frame.plumbing(), home->device, module, load);
}

CUfunction function_of(Frame& frame, const Call& call) {
  LoadedModule& module = loaded(frame, call.module);
  CUfunction function = module.function(call.kernel->name);
  if (module.is_library()) {
    frame.cu().call<Id::KernelGetFunction>(&function, reinterpret_cast<CUkernel>(function));
  }
  return function;
}

std::size_t parameter_offset(Frame& frame, const Call& call, std::size_t index, std::size_t* size) {
  LoadedModule& module = loaded(frame, call.module);
  CUfunction function = module.function(call.kernel->name);
  std::size_t offset = SIZE_MAX;
  if (module.is_library()) {
    frame.cu().call<Id::KernelGetParamInfo>(reinterpret_cast<CUkernel>(function), index, &offset,
                                            size);
  } else {
    frame.cu().call<Id::FuncGetParamInfo>(function, index, &offset, size);
  }
  return offset;
}

const SentArguments& SentArguments::latest(const Frame& frame) {
  return frame.objects().get<SentArguments>(latest_call);
}

void PreparedCall::prepare(Frame& frame, const Statement& statement) {
  const Call& call = statement.get<Call>("call");
  if (!statement.has("function")) loaded(frame, call.module).function(call.kernel->name);
  Spins::prepare(frame, call);
  if (!frame.case_state().kernels_run) see_that_kernels_run(frame);
  if (frame.objects().find<bool>(storage_flushed) != nullptr) return;
  frame.objects().name(storage_flushed, frame.objects().keep<bool>(true));
  flush_argument_storage(frame);
}

PreparedCall::PreparedCall(Frame& frame, const Statement& statement, Method method) {
  const Call& call = statement.get<Call>("call");
  if (statement.has("function")) {
    const auto& given = statement.get<script::Term>("function");
    launch.function = reinterpret_cast<CUfunction>(
        given.type->load(frame.plan().test.language.evaluate(frame, given).data()));
    launch.is_kernel_handle = given.type->name == "CUkernel";
  } else {
    LoadedModule& module = loaded(frame, call.module);
    launch.function = module.function(call.kernel->name);
    launch.is_kernel_handle = module.is_library();
  }
  if (statement.has("grid")) launch.grid = statement.get<script::Dimensions>("grid");
  if (statement.has("block")) launch.block = statement.get<script::Dimensions>("block");
  launch.shared_bytes = static_cast<unsigned>(statement.number("shared"));
  if (statement.has("residency")) {
    launch.grid[0] =
        resident_blocks(frame, call, launch) + (statement.word("residency") == "overfull" ? 1 : 0);
  }
  launch.attributes = attributes_of(statement);
  launch.attributes_counted = statement.word("attributes") != "uncounted";

  ArgumentStorage& storage = storage_for(frame, statement);
  storage.fill(call.arguments, frame.surroundings());
  frame.ledger().leftovers.note_kernel(storage.layout().size);
  // A kernel without parameters has nothing to pack.
  const std::string form = statement.word("form", call.arguments.empty() ? "neither" : "");
  launch.arguments =
      storage.hand_over(method, form, statement.number("size", storage.layout().size));
  if (!call.arguments.empty()) log::note(Op::Guard);
  launch.taken = [&storage, keep = statement.has("storage")] {
    if (!storage.untouched()) {
      log::note(Op::Failed);
      throw driver::Failure("the driver wrote to the caller's arguments");
    }
    if (!keep) storage.spoil();
  };

  auto& sent = frame.once<SentArguments>(statement);
  sent = {&call, storage.layout(), storage.packed(), 0};
  if (frame.plan().request.trace) {
    log::remark(text("arguments of {}, as packed: {}", call.kernel->name, hex(sent.packed)));
    frame.report().amend([&](VariantResult& outcome) {
      sent.index = outcome.launches.size();
      outcome.launches.push_back(packed_launch(sent));
    });
  }
  frame.objects().name(latest_call, sent);
  Spins::begin(frame, call);
}

}  // namespace cuconform::exec
