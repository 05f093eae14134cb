// Verbs that declare, fill, copy and show buffers.
#include <algorithm>
#include <cstring>

#include "exec/frame.hpp"

namespace cuconform::exec {
namespace {

using script::Bytes;
using script::Datum;
using script::Place;

void declare_buffer(Frame& frame, const Statement& statement) {
  Run& run = frame.run;
  const std::string name = statement.word("name");
  const std::size_t size = statement.get<script::Shape>("shape").size();
  Buffer& buffer = run.state.buffers.get(run.session.library, run.setting.lookup,
                                         frame.context().handle, statement.verb, name, size);
  frame.objects.name(name, buffer);
  Bytes content(size, script::poison);
  if (statement.has("values")) statement.get<Datum>("values").write(content, frame.surroundings());
  if (buffer.on_device()) {
    run.session.plumbing.call<Id::MemcpyHtoD_v2>(buffer.device, content.data(), size);
  } else {
    std::copy(content.begin(), content.end(), buffer.host);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // drains write-combining buffers
  }
}

void set_on_host(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  Bytes content(place.shape.size());
  statement.get<Datum>("values").write(content, frame.surroundings());
  std::copy(content.begin(), content.end(), frame.host(place));
  std::atomic_thread_fence(std::memory_order_seq_cst);
  frame.require_sound_gates();
}

std::string show_element(const Bytes& bytes, const script::Scalar& type, std::size_t index) {
  const auto element = std::span(bytes).subspan(index * type.size, type.size);
  // Narrower types need all of their values.
  if (type.size >= 4 &&
      std::all_of(element.begin(), element.end(), [](auto b) { return b == script::poison; })) {
    return "poison";
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, element.data(), element.size());
  return type.show(bits);
}

void print(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  const Bytes bytes = frame.read(place);
  const script::Scalar& type = *place.shape.type;
  std::string line = place.text + " =";
  for (std::size_t i = 0; i < place.shape.count; ++i) {
    line += statement.has("indexed") ? text(" {}:", place.offset / type.size + i) : " ";
    line += show_element(bytes, type, i);
  }
  frame.say(line);
}

void check_printable(const Statement& statement) {
  constexpr std::size_t most = 4096;
  if (statement.place("place").shape.count > most) {
    statement.fail(text("'print' shows at most {} elements; use 'compare' or a range", most));
  }
}

void compare(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  const Bytes actual = frame.read(place);
  Bytes expected(actual.size());
  statement.get<Datum>("values").write(expected, frame.surroundings());
  const auto found = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
  if (found == actual.end()) return frame.say(place.text + " matches");
  const script::Scalar& type = *place.shape.type;
  const std::size_t index = (found - actual.begin()) / type.size;
  frame.say(text("{} differs from element {} on", place.text, place.offset / type.size + index));
}

void copy(Frame& frame, const Statement& statement) {
  const Place& to = statement.place("to");
  const Place& from = statement.place("from");
  const std::size_t size = to.shape.size();
  const bool to_device = frame.buffer(to).on_device();
  const bool from_device = frame.buffer(from).on_device();
  const bool async = statement.has("stream");
  CUstream stream = frame.stream(statement);
  const driver::Api& cu = frame.cu;
  if (statement.has("generic") || (!to_device && !from_device)) {
    if (async)
      return cu.call<Id::MemcpyAsync>(frame.address(to), frame.address(from), size, stream);
    cu.call<Id::Memcpy>(frame.address(to), frame.address(from), size);
  } else if (!from_device) {
    if (async)
      return cu.call<Id::MemcpyHtoDAsync_v2>(frame.address(to), frame.host(from), size, stream);
    cu.call<Id::MemcpyHtoD_v2>(frame.address(to), frame.host(from), size);
  } else if (!to_device) {
    if (async)
      return cu.call<Id::MemcpyDtoHAsync_v2>(frame.host(to), frame.address(from), size, stream);
    cu.call<Id::MemcpyDtoH_v2>(frame.host(to), frame.address(from), size);
  } else {
    if (async)
      return cu.call<Id::MemcpyDtoDAsync_v2>(frame.address(to), frame.address(from), size, stream);
    cu.call<Id::MemcpyDtoD_v2>(frame.address(to), frame.address(from), size);
  }
}

void check_sizes_match(const Statement& statement) {
  const Place& to = statement.place("to");
  const Place& from = statement.place("from");
  if (to.shape.size() != from.shape.size()) {
    statement.fail(text("'{}' has {} bytes and '{}' has {}", to.text, to.shape.size(), from.text,
                        from.shape.size()));
  }
}

template <Id plain, Id async, class Element>
void fill_with(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  const auto value = static_cast<Element>(statement.get<Datum>("value").pieces[0].values[0]);
  if (!statement.has("stream"))
    return frame.cu.call<plain>(frame.address(place), value, place.shape.count);
  frame.cu.call<async>(frame.address(place), value, place.shape.count, frame.stream(statement));
}

void fill(Frame& frame, const Statement& statement) {
  switch (statement.place("place").shape.type->size) {
    case 1:
      return fill_with<Id::MemsetD8_v2, Id::MemsetD8Async, std::uint8_t>(frame, statement);
    case 2:
      return fill_with<Id::MemsetD16_v2, Id::MemsetD16Async, std::uint16_t>(frame, statement);
    default:
      return fill_with<Id::MemsetD32_v2, Id::MemsetD32Async, std::uint32_t>(frame, statement);
  }
}

void check_fill(const Statement& statement) {
  const script::Piece& piece = statement.get<Datum>("value").pieces[0];
  if (piece.source != script::Piece::Source::Listed || piece.values.size() != 1 ||
      piece.shape.type->size > 4) {
    statement.fail("'fill' is a memset: it takes one value of 1, 2 or 4 bytes");
  }
}

}  // namespace

void add_memory_verbs(Language& language) {
  language.add({
      {"<memory:@memory> <name:+buffer> <shape:shape> [= <values:values>]", nullptr,
       declare_buffer},
      {"set <place:place@host-memory> = <values:values>", set_on_host},
      {"print <place:place> [indexed]", print, nullptr, check_printable},
      {"compare <place:place> with <values:values>", compare},
      {"copy <from:place> to <to:place> [on <stream:stream>] [generic]", copy, nullptr,
       check_sizes_match},
      {"fill <place:place> with <value:values> [on <stream:stream>]", fill, nullptr, check_fill},
  });
}

}  // namespace cuconform::exec
