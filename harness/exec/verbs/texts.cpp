// Verbs that place a string or a module's PTX where the case chooses: at an address, or in a file.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "exec/state/frame.hpp"
#include "script/term.hpp"

namespace cuconform::exec {
namespace {

using script::Term;

class TemporaryFile {
 public:
  TemporaryFile() {
    const char* folder = std::getenv("TMPDIR");
    path_ = text("{}/cuconform-XXXXXX", folder != nullptr ? folder : "/tmp");
    const int file = mkstemp(path_.data());
    if (file < 0) throw driver::Abandoned(text("cannot create '{}'", path_));
    close(file);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  const std::string& fill(const std::string& content) {
    if (!(std::ofstream(path_, std::ios::binary) << content << std::flush))
      throw driver::Abandoned(text("cannot write '{}'", path_));
    return path_;
  }

 private:
  std::string path_;
};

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
  auto* file = frame.objects().find<TemporaryFile>(key);
  if (file == nullptr) file = &frame.objects().name(key, frame.objects().keep<TemporaryFile>());
  const std::string& path = file->fill(text_of(statement));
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
