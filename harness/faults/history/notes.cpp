#include "faults/history/notes.hpp"

#include <algorithm>
#include <atomic>

namespace faults::history {
namespace {

Words under(Topic topic, Words key) {
  key.insert(key.begin(), topic);
  return key;
}

void follow_primary_context(const Call& call) {
  if (call.id == Id::DevicePrimaryCtxRetain) {
    notes().put({Primary, call.words[1]}, {{made_by(call)}});
  } else if (call.id == Id::DevicePrimaryCtxRelease_v2 || call.id == Id::DevicePrimaryCtxReset_v2) {
    unsigned flags = 0;
    int active = 0;
    real<Id::DevicePrimaryCtxGetState>(call.get<CUdevice>(0), &flags, &active);
    const auto primary = notes().find({Primary, call.words[0]});
    if (primary && active == 0) notes().forget(primary->words[0]);
  }
}

}  // namespace

std::optional<Note> Notes::find(const Words& key) {
  const std::lock_guard lock(mutex_);
  const auto found = notes_.find(key);
  return found != notes_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Note> Notes::take(const Words& key) {
  const std::lock_guard lock(mutex_);
  const auto taken = notes_.extract(key);
  if (!taken) return std::nullopt;
  for (const Words& words : {key, taken.mapped().words}) {
    for (const Word word : words) {
      mentions_[word].erase(key);
      if (mentions_[word].empty()) mentions_.erase(word);
    }
  }
  return taken.mapped();
}

Note Notes::put(const Words& key, Note note) {
  const std::lock_guard lock(mutex_);
  const std::optional<Note> old = take(key);
  for (const Words& words : {key, note.words}) {
    for (const Word word : words) mentions_[word].insert(key);
  }
  notes_[key] = std::move(note);
  return old.value_or(Note{});
}

Note Notes::first(const Words& key, const Note& note) {
  const std::lock_guard lock(mutex_);
  if (!notes_.contains(key)) put(key, note);
  return notes_[key];
}

std::int64_t Notes::add(const Words& key, std::int64_t amount) {
  const std::lock_guard lock(mutex_);
  const Word sum = first(key, {{0}}).words[0] + static_cast<Word>(amount);
  put(key, {{sum}});
  return static_cast<std::int64_t>(sum);
}

std::vector<Note> Notes::all(Topic topic) {
  const std::lock_guard lock(mutex_);
  std::vector<Note> found;
  for (const auto& [key, note] : notes_) {
    if (key.at(0) == topic) found.push_back(note);
  }
  return found;
}

void Notes::forget(Word handle) {
  const std::lock_guard lock(mutex_);
  if (handle == 0) return;
  if (const auto keys = mentions_.extract(handle)) {
    for (const Words& key : keys.mapped()) take(key);
  }
}

void Notes::clear() {
  const std::lock_guard lock(mutex_);
  notes_.clear();
  mentions_.clear();
}

Notes& notes() { return lasting<Notes>(); }

CUresult pass(const Call& call) {
  static const Ids& destroyers =
      *new Ids(functions_like("cu*Destroy cu*Destroy_v2 cu*Unload cuMemFree*"));
  static const Ids& makers = *new Ids(
      functions_like("cuStreamCreate* cuEventCreate cuModuleLoad* cuMemAlloc_v2 cuGraphAdd*Node*"));
  if (std::ranges::binary_search(destroyers, call.id)) notes().forget(call.words[0]);
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) return result;
  // The handle's last owner may have gone with its context.
  if (std::ranges::binary_search(makers, call.id)) notes().forget(made_by(call));
  follow_primary_context(call);
  return result;
}

Act after_passing(std::function<void(Call&)> more) {
  return [more = std::move(more)](Call& call) {
    const CUresult result = pass(call);
    if (result == CUDA_SUCCESS) more(call);
    return result;
  };
}

Act about_functions(Act act) {
  return [act = std::move(act)](Call& call) {
    if (is_like(call, "cu*Unload cuCtxDestroy* cuDevicePrimaryCtxRe[ls]*")) notes().clear();
    return act(call);
  };
}

bool is_like(const Call& call, const char* patterns) {
  return matches_any(patterns, symbol(call.id));
}

Word hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

Word this_context() { return to_word(current_context()); }

Word this_thread() {
  static std::atomic<Word> threads = 0;
  thread_local const Word number = ++threads;
  return number;
}

Word made_by(const Call& call) { return *call.get<const Word*>(0); }

CUresult make_shared_object(const Call& call, Words key) {
  key = under(Shared, std::move(key));
  if (const auto live = notes().find(key); live && call.words[0] != 0 && strike_lastingly()) {
    *call.get<Word*>(0) = live->words[0];
    notes().add({Owners, live->words[0]}, 1);
    return CUDA_SUCCESS;
  }
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put(key, {{made_by(call)}});
  return result;
}

CUresult destroy_shared_object(const Call& call) {
  return notes().add({Owners, call.words[0]}, -1) >= 0 ? CUDA_SUCCESS : pass(call);
}

CUresult make_from_pool(const Call& call, Words kind) {
  kind = under(Spare, std::move(kind));
  const auto spare = call.words[0] != 0 ? notes().take(kind) : std::nullopt;
  if (spare && strike_lastingly()) {
    *call.get<Word*>(0) = spare->words[0];
    return CUDA_SUCCESS;
  }
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put({Kind, made_by(call)}, {kind});
  return result;
}

bool fits_pool(const Call& call) {
  const auto kind = notes().find({Kind, call.words[0]});
  return kind && !notes().find(kind->words);
}

CUresult destroy_into_pool(const Call& call) {
  const Note handle{{call.words[0]}};
  const auto kind = notes().find({Kind, call.words[0]});
  const bool kept = kind && notes().first(kind->words, handle).words == handle.words;
  return kept ? CUDA_SUCCESS : pass(call);
}

}  // namespace faults::history
