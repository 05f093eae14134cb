// Verbs that place a string or a module's PTX where the case chooses: at an address, or in a file.
#include <algorithm>

#include "exec/resources/temporary_file.hpp"
#include "exec/state/frame.hpp"
#include "script/term.hpp"

namespace cuconform::exec {
namespace {

using script::Term;

const std::string& text_of(const Statement& statement) {
  const Term& term = statement.get<Term>("text");
  if (term.form == Term::Form::String) return term.name;
  if (term.form != Term::Form::Module) term.fail("expected a module's name or quoted text");
  return term.code->get<script::ModuleRef>("module")->text;
}

void check_room(const Statement& statement) {
  const std::size_t needed = text_of(statement).size() + 1;
  const script::Place& place = statement.place("place");
  if (needed > place.shape.size())
    statement.fail(text("the text needs {} bytes, more than '{}' has", needed, place.text));
}

void place_text(Frame& frame, const Statement& statement, const std::string& content) {
  const log::ByteView bytes(reinterpret_cast<const std::uint8_t*>(content.c_str()),
                            content.size() + 1);
  log::note(Op::Store, Address(frame.host(statement.place("place"))), bytes);
  std::copy_n(content.c_str(), content.size() + 1, frame.host(statement.place("place")));
}

void save(Frame& frame, const Statement& statement) {
  const script::Place& place = statement.place("place");
  log::note(Op::Refuse, "it writes a file");
  const std::string key = text("the file at {}+{}", place.buffer, place.offset);
  const std::string& path = frame.objects().obtain<TemporaryFile>(key).fill(text_of(statement));
  if (path.size() >= place.shape.size())
    throw std::logic_error(text("the path '{}' does not fit in '{}'", path, place.text));
  place_text(frame, statement, path);
}

}  // namespace

void add_text_verbs(Language& language) {
  language.add({
      {"put <text:pointer> in <place:place@host-places>",
       [](Frame& frame, const Statement& statement) {
         place_text(frame, statement, text_of(statement));
       },
       nullptr, check_room},
      {"save <text:pointer> as <place:place@host-places>", save, nullptr,
       [](const Statement& statement) { (void)text_of(statement); }},
  });
}

}  // namespace cuconform::exec
