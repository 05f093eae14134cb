// Verbs that copy and fill a case's buffers, by any of the driver's functions.
#include <algorithm>
#include <array>
#include <cstring>

#include "exec/resources/host_word.hpp"
#include "exec/resources/transfer.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

using script::Datum;
using script::Place;

constexpr Id no_function = Id::Count;

struct Forms {
  Id synchronous;
  Id asynchronous;

  [[nodiscard]] Id of(const Statement& statement) const {
    return statement.has("stream") ? asynchronous : synchronous;
  }
};

struct CopyRoute {
  std::string_view name;
  std::string_view sets;
  Forms forms;
  int dimensions = 1;
};

// clang-format off
constexpr std::array<CopyRoute, 11> copy_routes{{
  // These two choose a function by the kinds of memory.
  {"typed",        "copies async-copies",        {Id::Memcpy, Id::MemcpyAsync}},
  {"array",        "",                           {Id::Memcpy2DUnaligned_v2, Id::Memcpy2DAsync_v2}},
  {"generic",      "copies async-copies",        {Id::Memcpy, Id::MemcpyAsync}},
  {"2d",           "copies async-copies",        {Id::Memcpy2D_v2, Id::Memcpy2DAsync_v2}, 2},
  {"2d-unaligned", "copies",                     {Id::Memcpy2DUnaligned_v2, no_function}, 2},
  {"3d",           "copies async-copies",        {Id::Memcpy3D_v2, Id::Memcpy3DAsync_v2}, 3},
  {"3d-peer",      "copies async-copies",        {Id::Memcpy3DPeer, Id::Memcpy3DPeerAsync}, 3},
  {"batch",        "",                           {no_function, Id::MemcpyBatchAsync_v2}},
  {"batch-v1",     "",                           {no_function, Id::MemcpyBatchAsync}},
  {"3d-batch",     "",                           {no_function, Id::Memcpy3DBatchAsync_v2}, 3},
  {"3d-batch-v1",  "",                           {no_function, Id::Memcpy3DBatchAsync}, 3},
}};
// clang-format on

// An intra-device 2D copy may refuse a pitch that cuMemAllocPitch would not give.
constexpr std::size_t safe_pitch = 512;

const CopyRoute& route_of(const Statement& statement) {
  return row_named(copy_routes, statement.word("route", "typed"));
}

TransferEnd end_at(const Frame& frame, const Place& place) {
  if (frame.buffer(place).on_device()) return {.device = frame.address(place)};
  return {CU_MEMORYTYPE_HOST, frame.host(place), frame.address(place)};
}

// Cuts a run of bytes into rows and slices that follow one another without a gap.
void fold(Transfer& transfer, int dimensions) {
  if (dimensions > 1 && transfer.width % (2 * safe_pitch) == 0) transfer.height = 2;
  if (dimensions > 2 && transfer.width % (4 * safe_pitch) == 0) transfer.depth = 2;
  transfer.width /= transfer.height * transfer.depth;
  transfer.from.pitch = transfer.to.pitch = script::align_up(transfer.width, safe_pitch);
  transfer.from.rows = transfer.to.rows = transfer.height;
}

Forms typed_forms(const Transfer& transfer, Forms otherwise) {
  struct Typed {
    CUmemorytype from, to;
    Forms forms;
  };
  constexpr CUmemorytype host = CU_MEMORYTYPE_HOST;
  constexpr CUmemorytype device = CU_MEMORYTYPE_DEVICE;
  constexpr CUmemorytype array = CU_MEMORYTYPE_ARRAY;
  constexpr std::array<Typed, 7> all{{
      {host, device, {Id::MemcpyHtoD_v2, Id::MemcpyHtoDAsync_v2}},
      {device, host, {Id::MemcpyDtoH_v2, Id::MemcpyDtoHAsync_v2}},
      {device, device, {Id::MemcpyDtoD_v2, Id::MemcpyDtoDAsync_v2}},
      {host, array, {Id::MemcpyHtoA_v2, Id::MemcpyHtoAAsync_v2}},
      {array, host, {Id::MemcpyAtoH_v2, Id::MemcpyAtoHAsync_v2}},
      {device, array, {Id::MemcpyDtoA_v2, Id::Memcpy2DAsync_v2}},
      {array, device, {Id::MemcpyAtoD_v2, Id::Memcpy2DAsync_v2}},
  }};
  for (const Typed& typed : all) {
    if (typed.from == transfer.from.type && typed.to == transfer.to.type) return typed.forms;
  }
  return otherwise;
}

// Moves the box in one step, or in two if the statement has an array to pass through.
void run_copy(Frame& frame, const Statement& statement, const Transfer& whole,
              std::optional<TransferEnd> array) {
  const CopyRoute& route = route_of(statement);
  std::vector<Transfer> steps(array ? 2 : 1, whole);
  if (array) steps[0].to = steps[1].from = *array;
  for (const Transfer& step : steps) {
    const bool typed = route.name == "typed" || route.name == "array";
    const Forms forms = typed ? typed_forms(step, route.forms) : route.forms;
    transfer_by(frame.cu(), forms.of(statement), step, frame.stream(statement));
  }
}

Transfer transfer_of(const Frame& frame, const Statement& statement) {
  return {.from = end_at(frame, statement.place("from")),
          .to = end_at(frame, statement.place("to")),
          .width = statement.place("to").shape.size(),
          .context = frame.context().handle};
}

void make_array(Frame& frame, const Statement& statement, const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  frame.set_aside(statement, frame.objects().keep<driver::OwnedArray>(frame.cu()))
      .make<Id::Array3DCreate_v2>(&shape);
}

TransferEnd array_end(const Frame& frame, const Statement& statement, Corner corner) {
  return {.type = CU_MEMORYTYPE_ARRAY,
          .array = frame.pick_up<driver::OwnedArray>(statement).get(),
          .corner = corner};
}

void prepare_copy(Frame& frame, const Statement& statement) {
  if (route_of(statement).name != "array") return;
  const std::size_t words = statement.place("to").shape.size() / 4;
  make_array(frame, statement, {words, 0, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0});
}

void copy_place(Frame& frame, const Statement& statement) {
  Transfer transfer = transfer_of(frame, statement);
  const CopyRoute& route = route_of(statement);
  fold(transfer, route.dimensions);
  run_copy(frame, statement, transfer,
           route.name == "array" ? std::optional(array_end(frame, statement, {})) : std::nullopt);
}

void check_route(const Statement& statement) {
  const CopyRoute& route = route_of(statement);
  if (route.forms.of(statement) == no_function) {
    statement.fail(text("a copy via {} {}", route.name,
                        statement.has("stream") ? "takes no stream" : "needs 'on' and a stream"));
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

void check_copy(const Statement& statement) {
  check_sizes_match(statement);
  check_route(statement);
  constexpr std::size_t widest_array = 4 << 16;
  const std::size_t size = statement.place("to").shape.size();
  if (route_of(statement).name == "array" && (size % 4 != 0 || size > widest_array)) {
    statement.fail(text("an array holds whole 4-byte words, and {} bytes at most", widest_array));
  }
}

// No two of the numbers that describe the box agree, so a driver that mixes any up is noticed.
constexpr std::size_t box_block_bytes = 40960;

void prepare_box(Frame& frame, const Statement& statement) {
  if (!statement.has("through-array")) return;
  const std::size_t depth = route_of(statement).dimensions == 3 ? 9 : 0;
  make_array(frame, statement, {96, 11, depth, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0});
}

void copy_box(Frame& frame, const Statement& statement) {
  const Place& to = statement.place("to");
  const std::size_t solid = route_of(statement).dimensions == 3 ? 1 : 0;
  Transfer box = transfer_of(frame, statement);
  box.from.pitch = 2 * safe_pitch;
  box.from.rows = 7;
  box.from.corner = {13, 1, 2 * solid};
  box.to.pitch = safe_pitch;
  box.to.rows = 10;
  box.to.corner = {22, 5, 4 * solid};
  box.width = 37;
  box.height = 4;
  box.depth = 1 + 2 * solid;
  script::Bytes expected = frame.read(to);
  box.imitate(frame.read(statement.place("from")).data(), expected.data());

  std::optional<TransferEnd> array;
  if (statement.has("through-array")) array = array_end(frame, statement, {40, 6, 5 * solid});
  run_copy(frame, statement, box, array);
  if (statement.has("stream")) frame.cu().call<Id::StreamSynchronize>(frame.stream(statement));
  const script::Bytes actual = frame.read(to);
  const auto wrong = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
  frame.say(wrong == actual.end()
                ? to.text + " holds the box"
                : text("{} is wrong from byte {} on", to.text, wrong - actual.begin()),
            log::either(to.text, log::term(Op::Equal, frame.reading(to), expected), "holds the box",
                        "is wrong"));
}

void check_box(const Statement& statement) {
  check_sizes_match(statement);
  check_route(statement);
  if (route_of(statement).dimensions == 1) statement.fail("a box needs a 2D or 3D route");
  if (statement.place("to").shape.size() < box_block_bytes)
    statement.fail(text("a box needs buffers of {} bytes or more", box_block_bytes));
}

void relay_on_host(void* transfer) {
  const auto& what = *static_cast<const Transfer*>(transfer);
  std::memmove(what.to.host, what.from.host, what.width);
  drain_stores();
}

void relay(Frame& frame, const Statement& statement) {
  Transfer& transfer = frame.objects().keep<Transfer>(transfer_of(frame, statement));
  log::meaning(&transfer, log::term(Op::Relay, Address(transfer.to.host),
                                    Address(transfer.from.host), transfer.width));
  frame.run_on_host<relay_on_host>(frame.stream(statement), statement.word("route") == "callback",
                                   Op::RunRelay, &transfer);
}

void fill_place(Frame& frame, const Statement& statement) {
  constexpr std::array<Forms, 6> memsets{{
      {Id::MemsetD8_v2, Id::MemsetD8Async},
      {Id::MemsetD16_v2, Id::MemsetD16Async},
      {Id::MemsetD32_v2, Id::MemsetD32Async},
      {Id::MemsetD2D8_v2, Id::MemsetD2D8Async},
      {Id::MemsetD2D16_v2, Id::MemsetD2D16Async},
      {Id::MemsetD2D32_v2, Id::MemsetD2D32Async},
  }};
  const Place& place = statement.place("place");
  const bool planar = statement.word("route") == "2d";
  Transfer transfer{.from = {},
                    .to = end_at(frame, place),
                    .width = place.shape.size(),
                    .value = statement.get<Datum>("value").pieces[0].values[0]};
  fold(transfer, planar ? 2 : 1);
  const Forms forms = memsets.at(place.shape.type->size / 2 + (planar ? 3 : 0));
  transfer_by(frame.cu(), forms.of(statement), transfer, frame.stream(statement));
}

void check_fill(const Statement& statement) {
  const script::Piece& piece = statement.get<Datum>("value").pieces[0];
  if (piece.source != script::Piece::Source::Listed || piece.values.size() != 1 ||
      piece.shape.type->size > 4) {
    statement.fail("'fill' is a memset: it takes one value of 1, 2 or 4 bytes");
  }
}

// Buffers and contexts outlive the variant, so both forms are undone when it ends.
void sync_memops_of_buffer(Frame& frame, const Statement& statement) {
  const CUdeviceptr address = frame.address(statement.place("place"));
  const auto set = [address](const driver::Api& cu, std::uint64_t on) {
    cu.call<Id::PointerSetAttribute>(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
  };
  set(frame.cu(), 1);
  frame.at_end([set, &session = frame.session()] { set(session.plumbing, 0); });
}

void sync_memops_of_context(Frame& frame, const Statement& /*statement*/) {
  unsigned flags = 0;
  frame.cu().call<Id::CtxGetFlags>(&flags);
  flags &= ~static_cast<unsigned>(CU_CTX_MAP_HOST);  // always on, and not for cuCtxSetFlags
  frame.cu().call<Id::CtxSetFlags>(flags | CU_CTX_SYNC_MEMOPS);
  frame.at_end([flags, context = frame.context().handle, &cu = frame.plumbing()] {
    cu.call<Id::CtxSetCurrent>(context);
    cu.call<Id::CtxSetFlags>(flags & ~static_cast<unsigned>(CU_CTX_SYNC_MEMOPS));
  });
}

}  // namespace

void add_copy_verbs(Language& language) {
  script::Sets& sets = language.grammar.sets;
  sets["copy-routes"] = names_in(copy_routes);
  for (const CopyRoute& route : copy_routes) {
    for (const std::string& set : split(route.sets)) sets[set].emplace_back(route.name);
  }
  language.add({
      {"copy <from:place> to <to:place> [on <stream:stream>] [via <route:@copy-routes>]",
       copy_place, prepare_copy, check_copy},
      {"copy-box <from:place> to <to:place> via <route:@copy-routes> [on <stream:stream>] "
       "[through-array]",
       copy_box, prepare_box, check_box},
      {"relay <from:place@host-places> to <to:place@host-places> [on <stream:stream>] "
       "[via <route:host-function|callback>]",
       relay, nullptr, check_sizes_match},
      {"fill <place:place> with <value:values> [on <stream:stream>] [via <route:1d|2d>]",
       fill_place, nullptr, check_fill},
      {"sync-memops context", sync_memops_of_context},
      {"sync-memops <place:place>", sync_memops_of_buffer},
  });
}

}  // namespace cuconform::exec
