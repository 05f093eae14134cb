// Verbs in which the host works on words of mapped memory while a kernel does the same.
#include <algorithm>
#include <array>
#include <cstring>

#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

// Odd, so that a kernel which runs only while this thread sleeps still sees a word change.
constexpr int turns_in_a_burst = 63;

// Repeats `turn`, which says whether it saw the kernel's doing, until that has happened often.
void contend(Frame& frame, const std::function<bool()>& turn) {
  int meetings = 0;
  const auto met = [&](int enough) {
    for (int i = 0; i < turns_in_a_burst; ++i) meetings += turn() ? 1 : 0;
    return meetings >= enough;
  };
  if (!poll(frame.scaled(300ms), [&] { return met(2); }))
    throw driver::Abandoned("the kernel and the host never ran at the same time");
  poll(frame.scaled(4ms), [&] { return met(500); });
}

// Takes back what it added, so that the word is unchanged unless an update is lost.
void add_and_take_back(Frame& frame, const Statement& statement) {
  log::note(Op::Refuse, "only the runner can contend with a kernel");
  auto* word = reinterpret_cast<std::uint32_t*>(frame.host(statement.place("word")));
  std::uint32_t added = 0;
  std::uint32_t expected = __atomic_load_n(word, __ATOMIC_RELAXED);
  contend(frame, [&] {
    const std::uint32_t seen = __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
    ++added;
    return std::exchange(expected, seen + 1) != seen;
  });
  __atomic_fetch_sub(word, added, __ATOMIC_RELAXED);
}

void check_counter(const Statement& statement) {
  const script::Place& word = statement.place("word");
  if (word.shape.count != 1 || word.shape.type->size != 4)
    statement.fail(text("'{}' is not a single 32-bit word", word.text));
}

using Wide = std::uint64_t __attribute__((vector_size(16)));

// Each is one instruction. The race is the point, so it is not reported.
template <class Word>
__attribute__((no_sanitize("thread"))) void store_and_load(void* out, const void* in,
                                                           std::uint8_t* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  *static_cast<volatile Word*>(out) = word;
  word = *static_cast<const volatile Word*>(in);
  std::memcpy(bytes, &word, sizeof word);
}

const std::map<std::size_t, void (*)(void*, const void*, std::uint8_t*)> word_sizes{
    {1, store_and_load<std::uint8_t>},  {2, store_and_load<std::uint16_t>},
    {4, store_and_load<std::uint32_t>}, {8, store_and_load<std::uint64_t>},
    {16, store_and_load<Wide>},
};

void flip_and_watch(Frame& frame, const Statement& statement) {
  const script::Place& watched = statement.place("watched");
  const std::size_t size = watched.shape.size();
  const auto exchange = word_sizes.at(size);
  std::uint8_t* out = frame.host(statement.place("word"));
  const std::uint8_t* in = frame.host(watched);
  std::uint8_t mine = 0;
  std::uint8_t theirs = 0;
  bool torn = false;
  contend(frame, [&] {
    std::array<std::uint8_t, sizeof(Wide)> bytes{};
    mine = ~mine;
    bytes.fill(mine);
    exchange(out, in, bytes.data());
    const auto all = [&](std::uint8_t byte) {
      return std::count(bytes.begin(), bytes.begin() + size, byte) == std::ptrdiff_t(size);
    };
    torn = torn || !(all(0) || all(0xFF));
    return std::exchange(theirs, bytes[0]) != bytes[0];
  });
  frame.say(watched.text + (torn ? " was torn" : " was never torn"));
}

void check_words(const Statement& statement) {
  const std::size_t size = statement.place("word").shape.size();
  for (const char* field : {"word", "watched"}) {
    const script::Place& place = statement.place(field);
    if (place.shape.size() != size || !word_sizes.contains(size) || place.offset % size != 0)
      statement.fail(
          "both places must have one size of 1, 2, 4, 8 or 16 bytes, and that alignment");
  }
}

}  // namespace

void add_contention_verbs(Language& language) {
  language.add({
      {"contend <word:place@host-places>", add_and_take_back, nullptr, check_counter},
      {"flip <word:place@host-places> watching <watched:place@host-places>", flip_and_watch,
       nullptr, check_words},
  });
}

}  // namespace cuconform::exec
