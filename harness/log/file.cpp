#include "log/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace cuconform::log {
namespace {

using api::Kind;
using api::Type;

// Functions and types go by their places in the tables, which depend on cuda.h.
struct Header {
  std::array<char, 14> magic{"cuconform log"};
  std::uint8_t version = 1;
  std::uint8_t is_cut = 0;
  std::uint32_t cuda = CUDA_VERSION;
  std::uint32_t types = api::types().size();
};

using Size = std::uint32_t;
enum Packet : std::uint8_t { Start, Return, HostEvent };
// What follows a value's first byte. All else is zero, or implied.
enum Has : std::uint8_t {
  Bits = 1,
  Parts = 2,
  Meaning = 4,
  Data = 8,
  Operation = 16,
  OwnType = 32
};

const Type* implied_type(const Value* outer, const api::Field* field) {
  if (field != nullptr) return field->type;
  return outer != nullptr && outer->op == Op::None ? outer->type->element : nullptr;
}

std::span<const api::Field> fields_in(const Value& value) {
  return value.op == Op::None ? value.type->fields : std::span<const api::Field>();
}

class Encoder {
 public:
  Encoder(Packet kind, std::uint32_t thread) {
    out_.reserve(256);
    put(kind).put(thread);
  }

  Encoder& put(std::uint64_t number) {
    for (; number >= 128; number >>= 7) out_ += static_cast<char>(number | 128);
    out_ += static_cast<char>(number);
    return *this;
  }

  void put(std::string_view bytes) { put(bytes.size()).out_ += bytes; }

  void put(const Type& type) {
    const std::span<const Type> all = api::types();
    if (&type >= all.data() && &type <= &all.back()) return void(put(&type - all.data() + 1));
    put(std::uint64_t{0}).put(static_cast<unsigned>(type.kind)).put(type.size).put(type.name);
    if (type.element != nullptr) put(*type.element);
  }

  void put(std::span<const Value> values, std::span<const api::Field> fields, const Value* outer) {
    put(values.size());
    for (const Value& value : values) {
      if (!fields.empty()) put(value.field - fields.data());
      const unsigned meaning = static_cast<unsigned>(value.shape) << 3 |
                               static_cast<unsigned>(value.access) << 1 | (value.followed ? 1 : 0);
      const bool has_type =
          value.type != nullptr &&
          (value.op != Op::None || value.type != implied_type(outer, value.field));
      const bool has_meaning = value.followed || value.shape != api::Shape::Opaque;
      put((value.bits != 0 ? Bits : 0) | (value.parts.empty() ? 0 : Parts) |
          (has_meaning ? Meaning : 0) | (value.data.empty() ? 0 : Data) |
          (value.op != Op::None ? Operation : 0) | (has_type ? OwnType : 0));
      if (value.op != Op::None) put(static_cast<unsigned>(value.op));
      if (has_type) put(*value.type);
      if (value.bits != 0) put(value.bits);
      if (has_meaning) put(meaning).put(value.length);
      if (!value.data.empty()) put(value.data);
      if (!value.parts.empty()) put(value.parts, fields_in(value), &value);
    }
  }

  [[nodiscard]] std::string_view packet() const { return out_; }

 private:
  std::string out_;
};

void require(bool holds, const char* otherwise) {
  if (!holds) throw BadLog(otherwise);
}

}  // namespace

Writer::Writer(const std::string& path, std::size_t limit)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)),
      limit_(limit),
      used_(sizeof(Header)) {
  const Header header;
  if (::write(file_, &header, sizeof header) == sizeof header) return;
  close(file_);
  throw std::runtime_error("cannot write the log " + path);
}

Writer::~Writer() {
  munmap(window_.data(), window_.size());
  std::ignore = ftruncate(file_, static_cast<off_t>(used_));  // zeros end a log as well
  close(file_);
}

// The room is allocated first, since a store to a hole on a full disk would raise SIGBUS.
bool Writer::move_window(std::size_t needed) {
  constexpr std::size_t step = 1 << 18;  // whole pages on every platform
  munmap(window_.data(), window_.size());
  window_at_ = used_ / step * step;
  const std::size_t size = ((used_ + needed - window_at_) / step + 1) * step;
  const auto at = static_cast<off_t>(window_at_);
  void* mapped = used_ + needed <= limit_ && posix_fallocate(file_, at, size) == 0
                     ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, at)
                     : MAP_FAILED;
  is_cut_ = mapped == MAP_FAILED;
  window_ = is_cut_ ? std::span<char>() : std::span(static_cast<char*>(mapped), size);
  if (is_cut_) std::ignore = pwrite(file_, "\1", 1, offsetof(Header, is_cut));
  return !is_cut_;
}

// Its size is stored last, so a packet that was interrupted reads as the end.
void Writer::append(std::string_view packet) {
  const auto size = static_cast<Size>(packet.size());
  const std::size_t needed = size == packet.size() ? sizeof size + size : limit_;
  const std::lock_guard lock(mutex_);
  if (is_cut_ || (used_ + needed > window_at_ + window_.size() && !move_window(needed))) return;
  char* at = &window_[used_ - window_at_];
  packet.copy(at + sizeof size, size);
  std::atomic_signal_fence(std::memory_order_release);
  std::memcpy(at, &size, sizeof size);
  used_ += needed;
}

void Writer::write_start(const Call& call) {
  Encoder out(Start, call.thread);
  out.put(static_cast<unsigned>(call.function)).put(call.start.count());
  out.put(call.per_thread | call.looked_up << 1 | call.is_tested << 2 | call.is_aside << 3);
  out.put(call.arguments, api::parameters(call.function), nullptr);
  append(out.packet());
}

void Writer::write_return(const Call& call) {
  Encoder out(Return, call.thread);
  out.put(static_cast<unsigned>(*call.result)).put(call.duration.count());
  out.put(call.results, api::parameters(call.function), nullptr);
  append(out.packet());
}

void Writer::write(const Event& event) {
  Encoder out(HostEvent, event.thread);
  out.put(event.is_aside ? 1U : 0U).put({&event.what, 1}, {}, nullptr);
  append(out.packet());
}

class Reader::Decoder {
 public:
  explicit Decoder(Reader& reader) : rest_(reader.packet_), types_(reader.types_) {}

  std::uint64_t number(std::uint64_t most = UINT64_MAX) {
    std::uint64_t value = 0;
    for (unsigned shift = 0, byte = 128; byte >= 128; shift += 7, rest_.remove_prefix(1)) {
      require(!rest_.empty() && shift < 64, "a number is cut short");
      byte = static_cast<std::uint8_t>(rest_[0]);
      value |= std::uint64_t{byte & 127} << shift;
    }
    require(value <= most, "a number is out of range");
    return value;
  }

  std::vector<Value> values(std::span<const api::Field> fields, const Value* outer, int depth = 0) {
    require(depth < 200, "values are nested too deeply");
    std::vector<Value> all;
    for (std::size_t count = number(); all.size() < count;) {
      Value& value = all.emplace_back();
      if (!fields.empty()) value.field = &fields[number(fields.size() - 1)];
      const std::uint64_t has = number(2 * OwnType - 1);
      if ((has & Operation) != 0) value.op = Op(number(static_cast<unsigned>(Op::Count) - 1));
      const Type* implied = value.op == Op::None ? implied_type(outer, value.field) : nullptr;
      value.type = (has & OwnType) != 0 ? &type(depth) : implied;
      require(value.op != Op::None ? value.field == nullptr
                                   : value.type != nullptr && (!implied || implied == value.type),
              "a value has the wrong type");
      if ((has & Bits) != 0) value.bits = number();
      if ((has & Meaning) != 0) {
        const std::uint64_t meaning = number(static_cast<unsigned>(api::Shape::Opaque) << 3 | 7);
        value.shape = api::Shape(meaning >> 3);
        value.access = api::Access(meaning >> 1 & 3);
        value.followed = (meaning & 1) != 0;
        value.length = number();
      }
      if ((has & Data) != 0) value.data = bytes();
      if ((has & Parts) != 0) value.parts = values(fields_in(value), &value, depth + 1);
      check_parts(value);
    }
    return all;
  }

  void finish() const { require(rest_.empty(), "a packet has bytes to spare"); }

 private:
  static void check_word(std::string_view word) {
    require(std::ranges::none_of(word, [](unsigned char c) { return c < ' '; }),
            "a word is not text");
  }

  // So that a view can go by a value's type.
  static void check_parts(const Value& value) {
    require(value.op != Op::Variable || value.type != nullptr, "a variable has no type");
    if (value.op == Op::Word) check_word(value.data);
    if (value.op != Op::None) return;
    require(!value.followed || value.type->kind == Kind::Pointer, "a value is no pointer");
    const bool has_elements =
        value.type->kind == Kind::Array || (value.followed && value.shape != api::Shape::Path);
    for (const Value& part : value.parts)
      require(value.type->kind == Kind::Struct ? part.field != nullptr
                                               : !has_elements || part.op == Op::None,
              "a part has no place");
  }

  std::string_view bytes() {
    const std::size_t size = number();
    require(size <= rest_.size(), "data is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  const Type& type(int depth) {
    require(depth < 200, "types are nested too deeply");
    if (const std::size_t row = number(api::types().size())) return api::types()[row - 1];
    Type made{"", Kind(number(static_cast<unsigned>(Kind::Array))), number(), 1};
    const std::string name(bytes());
    check_word(name);
    if (made.kind == Kind::Array || made.kind == Kind::Pointer) made.element = &type(depth + 1);
    require(
        made.size != 0 && (made.size <= 8 || made.kind == Kind::Array) && made.kind != Kind::Enum,
        "a type is malformed");
    const auto known = types_.emplace(name, made).first;
    known->second.name = known->first;
    return known->second;
  }

  std::string_view rest_;
  std::map<std::string, Type>& types_;
};

Reader::Reader(std::istream& in) : in_(in) {
  const Header ours;
  Header header;
  in.read(reinterpret_cast<char*>(&header), sizeof header);
  require(in && header.magic == ours.magic, "this is no log of calls");
  require(header.version == ours.version && header.cuda == ours.cuda && header.types == ours.types,
          "another version of cuconform wrote this log");
  is_cut_ = header.is_cut != 0;
}

// It grows as bytes come, so that a false size costs nothing.
bool Reader::read_packet() {
  Size size = 0;
  in_.read(reinterpret_cast<char*>(&size), sizeof size);
  for (packet_.clear(); packet_.size() < size;) {
    const std::size_t have = packet_.size();
    packet_.resize(std::min<std::size_t>(size, have + (1 << 20)));
    in_.read(&packet_[have], static_cast<std::streamsize>(packet_.size() - have));
    require(in_.good(), "the log ends within a packet");
  }
  return size != 0;
}

std::optional<Entry> Reader::next() {
  while (!has_ended_ && !(has_ended_ = !read_packet())) {
    Decoder in(*this);
    const std::uint64_t kind = in.number(HostEvent);
    const auto thread = static_cast<std::uint32_t>(in.number(UINT32_MAX));
    if (kind == HostEvent) {
      const bool is_aside = in.number(1) != 0;
      std::vector<Value> what = in.values({}, nullptr);
      require(what.size() == 1 && what[0].op != Op::None, "an event is malformed");
      in.finish();
      return Event{thread, is_aside, std::move(what[0])};
    }
    if (kind == Start) {
      Call call{{api::Id(in.number(api::function_count - 1))}, thread};
      call.start = std::chrono::nanoseconds(in.number(INT64_MAX));
      const std::uint64_t how = in.number(15);
      std::tie(call.per_thread, call.looked_up, call.is_tested, call.is_aside) =
          std::tuple(how & 1, how & 2, how & 4, how & 8);
      const std::span<const api::Field> parameters = api::parameters(call.function);
      call.arguments = in.values(parameters, nullptr);
      require(std::ranges::equal(call.arguments, parameters, {}, &Value::field,
                                 [](const api::Field& each) { return &each; }),
              "a call has other arguments than its function");
      in.finish();
      open_.emplace(thread, std::move(call));
      continue;
    }
    require(open_.contains(thread), "a call returns that never began");
    Call call = std::move(open_.extract(std::prev(open_.upper_bound(thread))).mapped());
    call.result = CUresult(in.number(UINT32_MAX));
    call.duration = std::chrono::nanoseconds(in.number(INT64_MAX));
    call.results = in.values(api::parameters(call.function), nullptr);
    require(call.results.empty() || !call.arguments.empty(), "a call has results of nothing");
    in.finish();
    return call;
  }
  if (open_.empty()) return std::nullopt;
  return std::move(open_.extract(open_.begin()).mapped());
}

}  // namespace cuconform::log
