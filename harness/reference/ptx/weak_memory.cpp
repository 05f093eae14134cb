#include "reference/ptx/weak_memory.hpp"

#include <algorithm>
#include <atomic>

namespace reference::ptx {
namespace {

// Forgetting is always sound: it only makes loads fresher.
constexpr size_t kMaxViewWords = 1U << 13;
constexpr size_t kMaxHistory = 1U << 18;

std::atomic<uint64_t>& releases() {
  static std::atomic<uint64_t> count{0};
  return count;
}

unsigned shift_of(const Cell& cell) { return static_cast<unsigned>(cell.address % 8 * 8); }
uint64_t mask_of(const Cell& cell) { return low_mask(cell.size * 8) << shift_of(cell); }

void remember(View::Word& word, const Cell& cell) {
  word.value = (word.value & ~mask_of(cell)) | (cell.value << shift_of(cell) & mask_of(cell));
  word.known |= mask_of(cell);
}

// What `cell` held before a store that came after `since`.
const Overwritten* overwritten(const std::unordered_map<uint64_t, Overwritten>& stores,
                               const Cell& cell, uint64_t since) {
  const auto found = stores.find(cell.address);
  const bool fits = found != stores.end() && found->second.size == cell.size;
  return fits && found->second.at > since ? &found->second : nullptr;
}

// View::recent holds only stores of 4 and 8 bytes, so two places cover all that overlap `cell`.
void catch_up(const ThreadView& thread, const Cell& cell) {
  const uint64_t word = cell.address / 8 * 8;
  for (const uint64_t address : {word, word + 4}) {
    const auto found = thread.block->recent.find(address);
    if (found != thread.block->recent.end() &&
        (mask_of({address, found->second.size}) & mask_of(cell)) != 0) {
      found->second.caught_up |= thread.bit;
    }
  }
}

}  // namespace

uint64_t count_release() { return releases().fetch_add(1); }

WeakMemory::WeakMemory(uint64_t seed, bool clustered)
    : random_(seed), clustered_(clustered), releases_at_start_(releases().load()) {}

void WeakMemory::start(View& view) const {
  view = {};
  view.releases_covered = releases_at_start_;
}

void WeakMemory::refresh(View& view) const {
  view = {};
  view.refreshed_at = stores_;
  view.releases_covered = releases().load();
}

void WeakMemory::make_room(View& view) const {
  if (view.words.size() >= kMaxViewWords) refresh(view);
}

uint64_t WeakMemory::load(ThreadView& thread, const Cell& now, Semantics semantics) {
  View& view = *thread.block;
  make_room(view);
  const bool lags = (random_.next() & 1) != 0;
  if (lags) {
    const auto* old = overwritten(view.recent, now, std::max(thread.acquired_at, view.met_at));
    if (old != nullptr && (old->caught_up & thread.bit) == 0) return old->value;
  }
  catch_up(thread, now);
  View::Word& word = view.words[now.address / 8];
  Cell seen = now;
  if ((word.known & mask_of(now)) == mask_of(now)) {
    const bool must_catch_up = semantics.strong && leaves_block(semantics.scope);
    if (lags || !must_catch_up) return (word.value & mask_of(now)) >> shift_of(now);
  } else if ((word.known & mask_of(now)) == 0 && lags) {
    if (const auto* old = overwritten(history_, now, view.refreshed_at)) seen.value = old->value;
  }
  remember(word, seen);
  return seen.value;
}

void WeakMemory::read_fresh(ThreadView& thread, const Cell& now) const {
  make_room(*thread.block);
  catch_up(thread, now);
  remember(thread.block->words[now.address / 8], now);
}

void WeakMemory::store(ThreadView& thread, const Cell& now, uint64_t before) {
  read_fresh(thread, now);
  if (history_.size() >= kMaxHistory) history_.clear();
  const Overwritten old{before, ++stores_, now.size, thread.bit};
  history_[now.address] = old;
  if (now.size >= 4) thread.block->recent[now.address] = old;
}

void WeakMemory::note_strong_read(ThreadView& thread) const {
  thread.observed_at = stores_;
  thread.block->has_observed = true;
  thread.block->releases_observed = releases().load();
}

// Short of fence.sc, an acquire synchronises only through a strong read before it. Releases by the
// host are not counted, so at system scope any such read may have seen one.
void WeakMemory::acquire(ThreadView& thread, Semantics semantics) const {
  if (!semantics.acquire) return;
  if (semantics.sequential) note_strong_read(thread);
  thread.acquired_at = thread.observed_at;
  View& view = *thread.block;
  if (leaves_block(semantics.scope) && view.has_observed &&
      (semantics.scope == Scope::System || view.releases_observed > view.releases_covered)) {
    refresh(view);
  }
}

void WeakMemory::release(View& view, Semantics semantics) const {
  if (!semantics.release || !leaves_block(semantics.scope)) return;
  // A block learns nothing from its own release.
  if (count_release() == view.releases_covered) ++view.releases_covered;
}

}  // namespace reference::ptx
