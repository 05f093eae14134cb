// What a fault keeps between calls, and the mistakes of bookkeeping that several faults share.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string_view>

#include "faults/fault.hpp"

namespace faults::history {

using Word = std::uint64_t;
using Words = std::vector<Word>;

// The first word of a key, where a fault keeps more than one kind of note.
enum Topic : Word { Primary, Owners, Kind, Spare, Shared, Source, Patch, Home, Latest, Count };

struct Note {
  Words words;
  Bytes bytes = {};
  bool operator==(const Note&) const = default;
};

// Any thread may use them. A fault that forwards through `pass` loses a note when an object that it
// names is destroyed, so that it makes its one mistake and no other.
class Notes {
 public:
  std::optional<Note> find(const Words& key);
  std::optional<Note> take(const Words& key);
  // Gives the note that it replaces, or an empty one.
  Note put(const Words& key, Note note);
  // Keeps an earlier note, and gives whichever is there afterwards.
  Note first(const Words& key, const Note& note);
  std::int64_t add(const Words& key, std::int64_t amount);
  std::vector<Note> all(Topic topic);
  void forget(Word handle);
  void clear();

 private:
  std::recursive_mutex mutex_;
  std::map<Words, Note> notes_;
  std::map<Word, std::set<Words>> mentions_;
};

Notes& notes();

// Forwards the call, and drops the notes about what it destroys.
CUresult pass(const Call& call);

// Passes the call, and then does `more` if it succeeded.
Act after_passing(std::function<void(Call&)> more);

// No call destroys a function by name, so this drops all notes when any function might go.
Act about_functions(Act act);

bool is_like(const Call& call, const char* patterns);
Word hash_of(std::string_view text);
Word this_context();
Word this_thread();
// What a call that succeeded wrote through its first parameter.
Word made_by(const Call& call);

// Replaces an answer with the first that was given under the key, for as long as `owner` lives.
template <class Type>
void answer_as_before(Type* answer, const Words& key, Word owner = 0) {
  if (answer == nullptr) return;
  const Word before = notes().first(key, {{to_word(*answer), owner}}).words[0];
  if (before != to_word(*answer) && strike_lastingly()) *answer = from_word<Type>(before);
}

// Calls that make an object get the live one that was made under the same key.
CUresult make_shared_object(const Call& call, Words key);
CUresult destroy_shared_object(const Call& call);

// One destroyed object of each kind is kept, and handed out again as it is.
CUresult make_from_pool(const Call& call, Words kind);
bool fits_pool(const Call& call);
CUresult destroy_into_pool(const Call& call);

}  // namespace faults::history
