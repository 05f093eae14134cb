#include "exec/kernel/arguments.hpp"

#include <algorithm>
#include <array>

#include "exec/plan/table.hpp"
#include "log/logger.hpp"

namespace cuconform::exec {
namespace {

constexpr std::size_t margin = 24;
constexpr std::size_t most_oversize = 4096;  // poison after the packed buffer, for a size too large

// `extra` spells the list: P is the pointer and its key, S the size and its key, ? an unknown key.
struct Form {
  std::string_view name;
  bool params;
  const char* extra;  // null for no list at all
};

constexpr std::array<Form, 11> forms{{
    {"params", true, nullptr},
    {"extra", false, "PS"},
    {"both", true, "PS"},
    {"neither", false, nullptr},
    {"params-and-empty-extra", true, ""},
    {"empty-extra", false, ""},
    {"size-first", false, "SP"},
    {"no-size", false, "P"},
    {"no-pointer", false, "S"},
    {"unknown-key", false, "PS?"},
    {"repeated-keys", false, "PSPS"},
}};

}  // namespace

Words form_names() { return names_in(forms); }

ArgumentStorage::ArgumentStorage(const std::vector<script::Datum>& arguments, script::Layout layout,
                                 bool misaligned)
    : layout_(std::move(layout)), params_(arguments.size() + 2) {
  std::size_t widest = 16;
  std::size_t room = layout_.size + most_oversize + 2 * margin;
  for (const script::Datum& argument : arguments) {
    widest = std::max(widest, argument.alignment);
    room += argument.size + argument.alignment + margin + 2;
  }
  bytes_.assign(room + widest + 2, script::poison);

  auto next = reinterpret_cast<std::uintptr_t>(bytes_.data());
  const auto take = [&](std::size_t size, std::size_t alignment) {
    const std::uintptr_t at = script::align_up(next + margin, alignment) | (misaligned ? 1 : 0);
    next = at + size;
    return &bytes_[at - reinterpret_cast<std::uintptr_t>(bytes_.data())];
  };
  // Last first, so that a driver cannot get by with one copy from the first pointer.
  for (std::size_t i = arguments.size(); i-- > 0;) {
    params_[i] = take(arguments[i].size, arguments[i].alignment);
  }
  packed_ = take(layout_.size, widest);
  std::vector<std::size_t> sizes;
  for (std::size_t i = 0; log::is_exporting() && i < arguments.size(); ++i)
    sizes.push_back(arguments[i].size);
  log::add_sizes(static_cast<const void*>(params_.data()), sizes);
  log::add_sizes(packed_, {layout_.size});
  if (misaligned) log::note(log::Op::Refuse, "its arguments are misaligned on purpose");
  // The array has no terminator: a driver that counts its entries finds one too many.
  params_[arguments.size()] = packed_ + script::align_up(layout_.size, 16);
}

void ArgumentStorage::fill(const std::vector<script::Datum>& arguments,
                           const script::Surroundings& surroundings) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].kept) continue;
    const std::span value(static_cast<std::uint8_t*>(params_[i]), arguments[i].size);
    arguments[i].write(value, surroundings);
    std::copy(value.begin(), value.end(), packed_ + layout_.offsets[i]);
  }
}

Handover ArgumentStorage::hand_over(Method method, std::string_view form_name,
                                    std::size_t stated_size) {
  if (form_name.empty()) form_name = method == Method::Params ? "params" : "extra";
  const Form& form = row_named(forms, form_name);
  size_ = stated_size;
  extra_.clear();
  for (const char key : std::string_view(form.extra != nullptr ? form.extra : "")) {
    if (key == 'P') extra_.insert(extra_.end(), {CU_LAUNCH_PARAM_BUFFER_POINTER, packed_});
    if (key == 'S') extra_.insert(extra_.end(), {CU_LAUNCH_PARAM_BUFFER_SIZE, &size_});
    if (key == '?') extra_.insert(extra_.end(), {reinterpret_cast<void*>(0x7F), &size_});
  }
  extra_.push_back(CU_LAUNCH_PARAM_END);
  handed_over_ = image();
  return {form.params ? params_.data() : nullptr, form.extra != nullptr ? extra_.data() : nullptr};
}

script::Bytes ArgumentStorage::image() const {
  script::Bytes all = bytes_;
  const auto append = [&all](const void* data, std::size_t size) {
    all.insert(all.end(), static_cast<const std::uint8_t*>(data),
               static_cast<const std::uint8_t*>(data) + size);
  };
  append(params_.data(), params_.size() * sizeof(void*));
  append(extra_.data(), extra_.size() * sizeof(void*));
  append(&size_, sizeof size_);
  return all;
}

bool ArgumentStorage::untouched() const { return image() == handed_over_; }

void ArgumentStorage::spoil() { std::fill(bytes_.begin(), bytes_.end(), script::poison); }

script::Bytes ArgumentStorage::packed() const { return {packed_, packed_ + layout_.size}; }

}  // namespace cuconform::exec
