// Verbs that declare, set and show buffers.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "exec/resources/host_word.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

using script::Bytes;
using script::Datum;
using script::Place;

void declare_buffer(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("name");
  const std::size_t size = statement.get<script::Shape>("shape").size();
  // Elsewhere the host may not touch managed memory while any kernel, a gate included, is running.
  if (statement.verb == "managed") require_feature(frame, "concurrent-managed-access");
  if (statement.verb == "registered") require_feature(frame, "host-register");
  Buffer& buffer =
      frame.case_state().buffers.get(frame.session().library, frame.plan().setting.lookup,
                                     frame.context().handle, statement.verb, name, size);
  frame.objects().name(name, buffer);
  log::note(Op::Name, name, buffer.device);
  Bytes content(size, script::poison);
  if (statement.has("values")) statement.get<Datum>("values").write(content, frame.surroundings());
  frame.fill(buffer, content);
}

void require_page_locked(Frame& frame, const Statement& statement) {
  if (frame.buffer(statement.place("place")).registration.get() != nullptr) {
    require_feature(frame, "locking-registration");
  }
}

void set_on_host(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  Bytes content(place.shape.size());
  statement.get<Datum>("values").write(content, frame.surroundings());
  log::note(Op::Store, Address(frame.host(place)), content);
  std::copy(content.begin(), content.end(), frame.host(place));
  drain_stores();
  frame.require_sound_gates();
}

std::uint64_t element_bits(const Bytes& bytes, const script::Scalar& type, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * type.size], type.size);
  return bits;
}

std::string show_element(const Bytes& bytes, const script::Scalar& type, std::size_t index,
                         bool decimal) {
  if (is_poison(std::span(bytes).subspan(index * type.size, type.size))) return "poison";
  const std::uint64_t bits = element_bits(bytes, type, index);
  return decimal ? type.show_decimal(bits) : type.show(bits);
}

void print(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  const Bytes bytes = frame.read(place);
  const script::Scalar& type = *place.shape.type;
  std::string line = place.text + " =";
  for (std::size_t i = 0; i < place.shape.count; ++i) {
    line += statement.has("indexed") ? text(" {}:", place.offset / type.size + i) : " ";
    line += show_element(bytes, type, i, statement.has("decimal"));
  }
  if (statement.has("decimal") && type.is_half()) return frame.say(line);
  const log::Value shown =
      log::term(statement.has("indexed") ? Op::ShownFrom : Op::Shown, log::word(type.name),
                type.kind == script::Scalar::Kind::Bits ? Op::Yes : Op::No, frame.reading(place),
                place.offset / type.size);
  frame.say(line, log::term(Op::Joined, place.text + " =", shown));
}

void check_printable(const Statement& statement) {
  constexpr std::size_t most = 4096;
  if (statement.place("place").shape.count > most) {
    statement.fail(text("'print' shows at most {} elements; use 'compare' or a range", most));
  }
}

double tolerance_of(const Statement& statement) {
  const std::string word = statement.word("tolerance");
  double tolerance = -1;
  if (std::from_chars(word.data(), &word[word.size()], tolerance).ptr != &word[word.size()] ||
      !std::isfinite(tolerance) || tolerance < 0) {
    statement.fail(text("a tolerance is a number such as 2 or 1e-3, not '{}'", word));
  }
  return tolerance;
}

void check_tolerance(const Statement& statement) {
  if (!statement.has("tolerance")) return;
  tolerance_of(statement);
  if (!statement.place("place").shape.type->is_real())
    statement.fail("a tolerance needs a buffer of f16, bf16, f32 or f64");
}

// Any NaN is like any other, and no number is near a NaN or an infinity.
bool is_near(const script::Scalar& type, std::uint64_t actual, std::uint64_t expected,
             double tolerance, bool in_ulps) {
  const double got = type.real(actual);
  const double wanted = type.real(expected);
  if (!std::isfinite(got) || !std::isfinite(wanted))
    return got == wanted || (std::isnan(got) && std::isnan(wanted));
  if (!in_ulps) return std::abs(got - wanted) <= tolerance * std::abs(wanted);
  const std::uint64_t sign = 1ULL << (8 * type.size - 1);
  const auto [low, high] = std::minmax({actual & ~sign, expected & ~sign});
  return static_cast<double>(((actual ^ expected) & sign) != 0 ? high + low : high - low) <=
         tolerance;
}

std::string nearness(const Statement& statement, const Bytes& actual, const Bytes& expected) {
  const Place& place = statement.place("place");
  const script::Scalar& type = *place.shape.type;
  const double tolerance = tolerance_of(statement);
  const bool in_ulps = statement.word("unit") != "relative";
  std::size_t wrong = 0;
  Words first;
  for (std::size_t i = 0; i < place.shape.count; ++i) {
    const std::uint64_t wanted = element_bits(expected, type, i);
    if (is_near(type, element_bits(actual, type, i), wanted, tolerance, in_ulps) || ++wrong > 3)
      continue;
    first.push_back(text("{} is {}, not {}", place.offset / type.size + i,
                         show_element(actual, type, i, true), type.show_decimal(wanted)));
  }
  if (wrong == 0) return place.text + " matches";
  return text("{} differs in {} of {}: {}", place.text, wrong, place.shape.count,
              join(first, "; "));
}

void compare(Frame& frame, const Statement& statement) {
  const Place& place = statement.place("place");
  const Bytes actual = frame.read(place);
  Bytes expected(actual.size());
  statement.get<Datum>("values").write(expected, frame.surroundings());
  if (statement.has("tolerance")) return frame.say(nearness(statement, actual, expected));
  const auto found = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
  const log::Value how = log::either(
      place.text, log::term(Op::Equal, frame.reading(place), expected), "matches", "differs");
  if (found == actual.end()) return frame.say(place.text + " matches", how);
  const script::Scalar& type = *place.shape.type;
  const std::size_t index = (found - actual.begin()) / type.size;
  frame.say(text("{} differs from element {} on", place.text, place.offset / type.size + index),
            how);
}

}  // namespace

void add_memory_verbs(Language& language) {
  Words& page_locked = language.grammar.sets["page-locked"] = host_memory_names();
  std::erase(page_locked, "pageable");
  std::erase(page_locked, "managed");
  language.add({
      {"<memory:@memory> <name:+buffer> <shape:shape> [= <values:values>]", nullptr,
       declare_buffer},
      {"require locked <place:place>", nullptr, require_page_locked},
      {"set <place:place@host-places> = <values:values>", set_on_host},
      {"print <place:place> [indexed] [decimal]", print, nullptr, check_printable},
      {"compare <place:place> with <values:values> [within <tolerance:word> "
       "<unit:ulp|ulps|relative>]",
       compare, nullptr, check_tolerance},
  });
}

}  // namespace cuconform::exec
