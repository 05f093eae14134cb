// Verbs that load modules, launch kernels and check what the kernels received.
#include <algorithm>

#include "exec/kernel/call.hpp"
#include "exec/kernel/page_ends.hpp"

namespace cuconform::exec {
namespace {

using script::Call;

// Moves the kernelParams array, each of its values and the packed buffer.
void move_to_page_ends(PageEnds& pages, const SentArguments& sent, Handover& arguments) {
  if (arguments.params != nullptr) {
    const std::vector<script::Datum>& data = sent.call->arguments;
    arguments.params =
        static_cast<void**>(pages.copy(arguments.params, data.size() * sizeof(void*)));
    for (std::size_t i = 0; i < data.size(); ++i) {
      arguments.params[i] = pages.copy(arguments.params[i], data[i].size);
    }
  }
  for (void** key = arguments.extra; key != nullptr && *key != CU_LAUNCH_PARAM_END; key += 2) {
    if (*key == CU_LAUNCH_PARAM_BUFFER_POINTER) key[1] = pages.copy(key[1], sent.packed.size());
  }
}

// Why this route cannot do what the statement asks; empty if it can.
std::string route_objection(const Statement& statement, const std::string& name) {
  struct Need {
    const char* option;
    bool Route::*ability;
  };
  for (const auto& [option, ability] :
       {Need{"attributes", &Route::takes_attribute_list}, Need{"cluster", &Route::takes_attributes},
        Need{"cooperative", &Route::takes_attributes}, Need{"captured", &Route::is_one_call}}) {
    if (!statement.has(option) || row_named(routes(), name).*ability) continue;
    Words able;
    for (const Route& route : routes()) {
      if (route.*ability) able.emplace_back(route.name);
    }
    const std::string last = able.back();
    able.pop_back();
    return text("'{}' needs the route {} or {}", option, join(able, ", "), last);
  }
  return "";
}

void launch_call(Frame& frame, const Statement& statement) {
  const std::string route = statement.word("route", frame.plan().program.chosen("launch"));
  PreparedCall call(frame, statement);
  Launch& what = call.launch;
  what.captured = statement.has("captured");
  if (statement.has("null-function")) what.function = nullptr;
  const auto go = [&] { launch(frame, route, what, frame.stream(statement)); };
  if (!statement.has("page-end")) return go();
  log::note(Op::Refuse, "its arguments end at unreadable pages");
  const log::Aside aside;
  auto& pages = frame.objects().keep<PageEnds>();
  move_to_page_ends(pages, SentArguments::latest(frame), what.arguments);
  what.taken = [] {};  // the move changed the storage
  frame.say(pages.overrun_by(go) ? "launch read past its arguments"
                                 : "launch read only its arguments");
}

void check_launch(const Statement& statement) {
  if (statement.has("route") && !row_named(routes(), statement.word("route")).takes_extra &&
      statement.word("form") != "params") {
    statement.fail("a cooperative launch has no 'extra'; add 'with params', or use 'vary launch'");
  }
  if (statement.has("residency") && statement.has("grid")) {
    statement.fail(text("'{}' chooses the grid; leave out 'grid'", statement.word("residency")));
  }
  if (statement.number("shared") > UINT32_MAX) statement.fail("'shared' must fit in 32 bits");
  for (const script::Datum& argument : statement.get<script::Call>("call").arguments) {
    if (argument.kept && !statement.has("storage"))
      statement.fail("'_' needs 'from' and a storage");
  }
}

// Loads afresh and unloads at once, for cases about loading itself.
void load_module(Frame& frame, const Statement& statement) {
  const LoadedModule module(frame.cu(), frame.device(), *statement.get<script::ModuleRef>("module"),
                            frame.plan().program.chosen("load"));
}

// The last that has any, or null.
script::ModuleRef module_with_variables(const script::Program& program) {
  const auto found = std::find_if(program.modules.rbegin(), program.modules.rend(),
                                  [](const auto& module) { return module->has_variables(); });
  return found == program.modules.rend() ? nullptr : *found;
}

// Every variant fills the variable anew, since they all share its module.
void declare_global(Frame& frame, const Statement& statement) {
  const std::string variable = statement.word("variable", statement.word("name"));
  const auto [address, size] =
      loaded(frame, module_with_variables(frame.plan().program)).global(variable);
  script::Bytes content(statement.get<script::Shape>("shape").size(), script::poison);
  if (!log::check(size == content.size(), {Op::SameAnswer}, "a variable has a wrong size")) {
    throw driver::Failure(
        text("the driver gives '{}' {} bytes, not {}", variable, size, content.size()));
  }
  if (statement.has("values"))
    statement.get<script::Datum>("values").write(content, frame.surroundings());
  const driver::Api& plumbing = frame.plumbing();
  plumbing.call<Id::MemcpyHtoD_v2>(address, content.data(), size);
  frame.objects()
      .name(statement.word("name"), frame.objects().keep<Buffer>(plumbing, "view", size))
      .device = address;
}

void load_kernel(Frame& frame, const Statement& statement) {
  const Call& call = statement.get<Call>("kernel");
  loaded(frame, call.module).function(call.kernel->name);
}

void show_parameters(Frame& frame, const Statement& statement) {
  const Call& call = statement.get<Call>("kernel");
  std::string line = call.kernel->name + " takes";
  const std::size_t first = statement.number("first");
  const std::size_t count = call.kernel->parameters.size();
  // Past the last parameter it still asks once, for the error.
  for (std::size_t asked = 0; asked < (first < count ? count - first : 1); ++asked) {
    const std::size_t index = first + asked;
    std::size_t size = SIZE_MAX;
    const std::size_t offset = parameter_offset(frame, call, index, &size);
    if (parameter_offset(frame, call, index, nullptr) != offset) {
      throw driver::Failure(
          text("parameter {} has another offset when its size is not asked for", index));
    }
    line += text(" {}+{}", offset, size);
  }
  frame.say_from_answers(line);
}

constexpr Named<CUfunction_attribute> kernel_limits[]{
    {"threads", CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
    {"shared", CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
};

void show_or_set_limit(Frame& frame, const Statement& statement) {
  const Call& call = statement.get<Call>("kernel");
  const auto& limit = row_named(kernel_limits, statement.word("limit"));
  CUfunction function = function_of(frame, call);
  int value = -1;
  frame.cu().call<Id::FuncGetAttribute>(&value, limit.value, function);
  if (!statement.has("value"))
    return frame.say_from_answers(text("{} {} = {}", call.kernel->name, limit.name, value));
  frame.cu().call<Id::FuncSetAttribute>(function, limit.value,
                                        static_cast<int>(statement.number("value")));
  // The function outlives the variant, so its first value is put back.
  const std::string key = text("{} of {}", limit.name, static_cast<void*>(function));
  if (frame.objects().find<int>(key) != nullptr) return;
  frame.objects().name(key, frame.objects().keep<int>(value));
  frame.at_end(
      [&plumbing = frame.plumbing(), context = frame.context().handle, function, &limit, value] {
        plumbing.call<Id::CtxSetCurrent>(context);
        plumbing.call<Id::CtxSynchronize>();
        plumbing.call<Id::FuncSetAttribute>(function, limit.value, value);
      });
}

void check_limit(const Statement& statement) {
  if (statement.number("value") > INT32_MAX) statement.fail("a limit must fit in 31 bits");
}

// An echo kernel writes the bytes of its parameters end to end, usually but for the first.
void check_echo(Frame& frame, const Statement& statement) {
  const script::Place& place = statement.place("place");
  const SentArguments& sent = SentArguments::latest(frame);
  const script::Bytes echoed = frame.read(place);
  script::Bytes expected;
  std::vector<std::size_t> wrong;
  std::string first;
  std::size_t at = 0;
  for (std::size_t i = statement.has("all") ? 0 : 1; i < sent.call->arguments.size(); ++i) {
    const std::size_t size = sent.call->arguments[i].size;
    if (at + size > echoed.size())
      throw std::logic_error(text("'{}' is too small for the echo", place.text));
    for (std::size_t byte = 0; byte < size; ++byte, ++at) {
      const std::size_t offset = sent.layout.offsets[i] + byte;
      expected.push_back(sent.packed[offset]);
      if (echoed[at] == sent.packed[offset]) continue;
      if (wrong.empty())
        first = text("byte {} of '{}'", byte, sent.call->kernel->parameters[i].name);
      wrong.push_back(offset);
    }
  }
  if (at == 0) throw std::logic_error("the kernel has no parameter to echo");
  const script::Place used{place.text, place.buffer, place.offset, {script::find_scalar("b8"), at}};
  frame.say(wrong.empty() ? place.text + " echoes the arguments"
                          : text("{} is wrong from {} on", place.text, first),
            log::either(place.text, log::term(Op::Equal, frame.reading(used), expected),
                        "echoes the arguments", "is wrong"));
  if (frame.plan().request.trace) {
    frame.report().amend(
        [&](VariantResult& outcome) { outcome.launches.at(sent.index).wrong = wrong; });
  }
}

void check_routes(const script::Program& program) {
  bool launches = false;
  script::walk(program.statements, [&](const Statement& statement) {
    if (statement.verb != "launch") return;
    launches = true;
    const std::string objection =
        route_objection(statement, statement.word("route", program.chosen("launch")));
    if (!objection.empty()) statement.fail(objection);
  });
  // Otherwise a record would claim routes that nothing took.
  if (!launches && program.choice.axes.contains("launch")) {
    throw script::Error({}, "the case varies 'launch', and has no launch statement to vary");
  }
}

// Follows the launches in the order written.
void check_echoes(const script::Program& program) {
  const Call* latest = nullptr;
  std::map<std::string, const script::Kernel*> stored;
  script::walk(program.statements, [&](const Statement& statement) {
    if (statement.verb == "storage") stored.erase(statement.word("name"));
    if (const auto* call = std::get_if<Call>(statement.find("call"))) latest = call;
    script::walk_terms(statement, [&](const script::Term& term) {
      if (term.form == script::Term::Form::Arguments) latest = &term.code->get<Call>("call");
    });
    if (statement.has("storage")) {
      const auto [filled, first] = stored.emplace(statement.word("storage"), latest->kernel);
      if (first && std::ranges::any_of(latest->arguments, &script::Datum::kept)) {
        statement.fail("'_' needs storage that an earlier launch has filled");
      }
      if (filled->second != latest->kernel) statement.fail("one storage serves one kernel");
    }
    if (statement.verb != "echo") return;
    if (latest == nullptr) statement.fail("'echo' needs a launch before it");
    std::size_t size = 0;
    for (std::size_t i = statement.has("all") ? 0 : 1; i < latest->arguments.size(); ++i) {
      size += latest->arguments[i].size;
    }
    const script::Place& place = statement.place("place");
    if (size == 0) statement.fail("the kernel has no parameter to echo");
    if (size > place.shape.size())
      statement.fail(text("'{}' is too small for the echo", place.text));
  });
}

void check_globals(const script::Program& program) {
  script::walk(program.statements, [&](const Statement& statement) {
    if (statement.verb != "global") return;
    const script::ModuleRef module = module_with_variables(program);
    if (!module) statement.fail("'global' needs a module that has variables");
    if (module->is_binary) return;
    script::Token{statement.word("variable", statement.word("name")), statement.location}
        .expect_one_of(module->variables, "variable");
  });
}

}  // namespace

void add_launch_verbs(Language& language) {
  language.checks.insert(language.checks.end(), {check_routes, check_echoes, check_globals});
  language.grammar.sets["limits"] = names_in(kernel_limits);
  language.add({
      // The parser reads these, and a launch loads what it needs.
      {"module <module:module> [as <name:+module>]", nullptr},
      {"kernel <module:signature>", nullptr},
      {"ptx as <name:+module> <module:ptx>", nullptr},
      {"ptx <module:ptx>", nullptr},
      {"load <module:module>", load_module},
      {"storage <name:+storage>",
       [](Frame& frame, const Statement& statement) {
         frame.objects().name(statement.word("name"), frame.objects().keep<NamedStorage>());
       }},
      {"launch <call:call> [on <stream:stream>] [grid <grid:dimensions>] [block "
       "<block:dimensions>] "
       "[shared <shared:number>] [via <route:@launches>] [from <storage:storage>] "
       "[with <form:@forms>] [size <size:number>] [misaligned] [recipe] [page-end] "
       "[cluster <cluster:dimensions>] [cooperative] [attributes <attributes:padded|uncounted>] "
       "[<residency:full|overfull>] [captured] [null-function] [using <function:CUfunction>]",
       launch_call, PreparedCall::prepare, check_launch},
      {"echo <place:place> [all]", check_echo},
      {"global <name:+buffer> <shape:shape> [= <values:values>] [of <variable:word>]", nullptr,
       declare_global},
      {"parameters <kernel:kernel> [from <first:number>]", show_parameters, load_kernel},
      {"limit <kernel:kernel> <limit:@limits> [= <value:number>]", show_or_set_limit, load_kernel,
       check_limit},
  });
}

}  // namespace cuconform::exec
