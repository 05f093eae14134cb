#include "reference/ptx/weak_memory.hpp"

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

}  // namespace

void WeakMemory::note_strong_read(View& view) {
  view.has_observed = true;
  view.releases_observed = releases().load();
}

uint64_t count_release() { return releases().fetch_add(1); }

WeakMemory::WeakMemory(uint64_t seed, bool clustered)
    : random_(seed), clustered_(clustered), releases_at_start_(releases().load()) {}

void WeakMemory::start(View& view) const {
  view = {};
  view.releases_covered = releases_at_start_;
}

void WeakMemory::refresh(View& view) const {
  if (!view.words.empty()) view.words = decltype(view.words){};
  view.refreshed_at = stores_;
  view.releases_covered = releases().load();
  view.has_observed = false;
}

void WeakMemory::make_room(View& view) const {
  if (view.words.size() >= kMaxViewWords) refresh(view);
}

uint64_t WeakMemory::load(View& view, const Cell& now, Semantics semantics) {
  make_room(view);
  if (semantics.strong) note_strong_read(view);
  View::Word& word = view.words[now.address / 8];
  const bool lags = (random_.next() & 1) != 0;
  Cell seen = now;
  if ((word.known & mask_of(now)) == mask_of(now)) {
    const bool must_catch_up = semantics.strong && leaves_block(semantics.scope);
    if (lags || !must_catch_up) return (word.value & mask_of(now)) >> shift_of(now);
  } else if ((word.known & mask_of(now)) == 0 && lags) {
    const auto old = history_.find(now.address);
    if (old != history_.end() && old->second.size == now.size &&
        old->second.at > view.refreshed_at) {
      seen.value = old->second.value;
    }
  }
  remember(word, seen);
  return seen.value;
}

void WeakMemory::store(View& view, const Cell& now, uint64_t before) {
  if (history_.size() >= kMaxHistory) history_.clear();
  make_room(view);
  history_[now.address] = {before, ++stores_, now.size};
  remember(view.words[now.address / 8], now);
}

void WeakMemory::read_fresh(View& view, const Cell& now) const {
  make_room(view);
  remember(view.words[now.address / 8], now);
  note_strong_read(view);
}

// Short of fence.sc, an acquire synchronises only through a strong read before it. Releases by the
// host are not counted, so at system scope any such read may have seen one.
void WeakMemory::acquire(View& view, Semantics semantics) const {
  if (!semantics.acquire || !leaves_block(semantics.scope)) return;
  if (semantics.sequential) note_strong_read(view);
  if (view.has_observed &&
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
