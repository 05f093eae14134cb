// Verbs that load modules, launch kernels and check what the kernels received.
#include "exec/call.hpp"

namespace cuconform::exec {
namespace {

void launch_call(Frame& frame, const Statement& statement) {
  PreparedCall call(frame, statement);
  launch(frame, statement.word("route", chosen(frame.run.program, "launch")), call.launch,
         frame.stream(statement));
}

void check_launch(const Statement& statement) {
  if (statement.word("route") == "cooperative" && statement.word("form") != "params") {
    statement.fail("a cooperative launch has no 'extra'; add 'with params', or use 'vary launch'");
  }
  if (statement.number("shared") > UINT32_MAX) statement.fail("'shared' must fit in 32 bits");
  for (const script::Datum& argument : statement.get<script::Call>("call").arguments) {
    if (argument.kept && !statement.has("storage"))
      statement.fail("'_' needs 'from' and a storage");
  }
}

// Loads afresh and unloads at once, for cases about loading itself.
void load_module(Frame& frame, const Statement& statement) {
  const LoadedModule module(frame.cu, frame.run.session.device(),
                            *statement.get<script::ModuleRef>("module"),
                            chosen(frame.run.program, "load"));
}

// An echo kernel writes the bytes of every parameter after its first, end to end.
void check_echo(Frame& frame, const Statement& statement) {
  const script::Place& place = statement.place("place");
  const SentArguments& sent = SentArguments::latest(frame);
  const script::Bytes echoed = frame.read(place);
  std::vector<std::size_t> wrong;
  std::string first;
  std::size_t at = 0;
  for (std::size_t i = 1; i < sent.call->arguments.size(); ++i) {
    const std::size_t size = sent.call->arguments[i].size;
    if (at + size > echoed.size())
      throw std::logic_error(text("'{}' is too small for the echo", place.text));
    for (std::size_t byte = 0; byte < size; ++byte, ++at) {
      const std::size_t offset = sent.layout.offsets[i] + byte;
      if (echoed[at] == sent.packed[offset]) continue;
      if (wrong.empty())
        first = text("byte {} of '{}'", byte, sent.call->kernel->parameters[i].name);
      wrong.push_back(offset);
    }
  }
  if (at == 0) throw std::logic_error("the kernel has no parameter to echo");
  frame.say(wrong.empty() ? place.text + " echoes the arguments"
                          : text("{} is wrong from {} on", place.text, first));
  if (frame.cu.trace() != nullptr) {
    frame.run.record([&](Outcome& outcome) { outcome.launches.at(sent.record).wrong = wrong; });
  }
}

}  // namespace

void add_launch_verbs(Language& language) {
  language.add({
      // The parser reads these two, and a launch loads what it needs.
      {"module <module:module>", nullptr},
      {"ptx <module:ptx>", nullptr},
      {"load <module:module>", load_module},
      {"storage <name:+storage>",
       [](Frame& frame, const Statement& statement) {
         frame.objects.name(statement.word("name"), frame.objects.keep<NamedStorage>());
       }},
      {"launch <call:call> [on <stream:stream>] [grid <grid:dimensions>] [block "
       "<block:dimensions>] "
       "[shared <shared:number>] [via <route:@launches>] [from <storage:storage>] "
       "[with <form:@forms>] [size <size:number>] [misaligned] [recipe]",
       launch_call, PreparedCall::prepare, check_launch},
      {"echo <place:place>", check_echo},
  });
}

}  // namespace cuconform::exec
