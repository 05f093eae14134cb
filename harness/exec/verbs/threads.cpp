// Verbs for host threads. A thread lives until it is joined or the variant ends.
#include "exec/resources/host_thread.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

using script::Block;

void note_thread(Op what, Frame& frame, const std::string& name) {
  log::note(what, log::term(Op::Thread, name, Address(&frame.objects().obtain<HostThread>(name))));
}

// A change of context inside a thread's block ends with the block.
void prepare_thread(Frame& frame, const Statement& statement) {
  Frame inner = frame;
  inner.prepare(statement.get<Block>("body"));
  frame.attach();
}

void run_on_thread(Frame& frame, const Statement& statement) {
  Frame inner = frame;
  const auto body = [&] {
    inner.attach();
    inner.perform(statement.get<Block>("body"));
  };
  if (statement.word("name") == "main") {
    body();
    return frame.attach();
  }
  HostThread& thread = frame.objects().obtain<HostThread>(statement.word("name"));
  thread.start([&] {
    log::begin_block_of(statement.word("name"));
    body();
  });
  const std::exception_ptr thrown = thread.finish();
  note_thread(Op::Run, frame, statement.word("name"));
  if (thrown) std::rethrow_exception(thrown);
}

// The threads start together, and their lines appear in the threads' order.
void run_together(Frame& frame, const Statement& statement) {
  const auto& blocks = statement.get<Block>("body");
  std::vector<Transcript> said(blocks.size());
  std::vector<HostThread*> threads;
  for (const Statement& block : blocks)
    threads.push_back(&frame.objects().obtain<HostThread>(block.word("name")));
  std::atomic<std::size_t> absent = blocks.size();
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    threads[i]->start([&, i] {
      log::begin_block_of(blocks[i].word("name"));
      Frame inner = frame;
      inner.out = &said[i];
      --absent;
      inner.attach();
      while (absent > 0) std::this_thread::yield();
      inner.perform(blocks[i].get<Block>("body"));
    });
  }
  std::exception_ptr first;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const std::exception_ptr thrown = threads[i]->finish();
    if (!first) first = thrown;
    frame.out->insert(frame.out->end(), said[i].begin(), said[i].end());
    note_thread(Op::Start, frame, blocks[i].word("name"));
  }
  for (const Statement& block : blocks) note_thread(Op::Wait, frame, block.word("name"));
  if (first) std::rethrow_exception(first);
}

void join_thread(Frame& frame, const Statement& statement) {
  auto& thread = frame.objects().get<HostThread>(statement.word("name"));
  if (const auto id = thread.id()) frame.gates().orphan_those_of(*id);
  note_thread(Op::Join, frame, statement.word("name"));
  thread.stop();
}

void check_not_nested(const Statement& statement) {
  script::walk(statement.get<Block>("body"), [](const Statement& inner) {
    if (inner.verb == "thread" || inner.verb == "threads" || inner.verb == "join") {
      inner.fail(text("'{}' belongs on the main thread, outside any thread's block", inner.verb));
    }
  });
}

}  // namespace

void add_thread_verbs(Language& language) {
  language.add({
      {"thread <name:+thread> <body:block>", run_on_thread, prepare_thread, check_not_nested},
      {"threads <body:block>", run_together, prepare_thread},
      {"join <name:thread>", join_thread},
  });
}

}  // namespace cuconform::exec
