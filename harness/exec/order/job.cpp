#include "exec/order/job.hpp"

#include <algorithm>

#include "exec/order/hold.hpp"
#include "exec/resources/host_word.hpp"

namespace cuconform::exec {
namespace {

// No byte is zero, which is what destinations start as.
const script::Bytes& source_content() {
  static const script::Bytes content = [] {
    script::Bytes bytes(Box::bytes);
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::uint8_t>(i % 251 + 1);
    return bytes;
  }();
  return content;
}

script::Bytes expected_content(const Effect& effect, const Transfer& transfer) {
  script::Bytes source = source_content();
  for (std::size_t i = 0; effect.fill != 0 && i < source.size(); ++i) {
    source[i] = static_cast<std::uint8_t>(Job::value >> (8 * (i % effect.fill)));
  }
  script::Bytes bytes(Box::bytes);
  transfer.imitate(source.data(), bytes.data());
  return bytes;
}

}  // namespace

Job& Job::make(Frame& frame, const WorkKind& kind) {
  // The first use of a kind can make the driver load code, which waits for every stream.
  // Each entry point is tried, so that a missing one fails here whichever variants ran before.
  Context& context = frame.context();
  const std::string way = text("{} {} {}", kind.name, static_cast<int>(frame.cu().family()),
                               static_cast<int>(frame.cu().lookup()));
  if (!context.warmed.contains(way)) {
    Job& first = frame.objects().keep<Job>(frame, kind);
    context.scratch.upload();
    frame.plumbing().call<Id::CtxSynchronize>();
    first.submit(frame, context.control());
    frame.plumbing().call<Id::CtxSynchronize>();
    first.submitted_ = false;  // later uploads wipe its trace
    if (kind.effect.to != Where::Traceless) first.progress(frame, 100ms);
    context.warmed.insert(way);
  }
  return frame.objects().keep<Job>(frame, kind);
}

Job::Job(Frame& frame, const WorkKind& of)
    : kind(of),
      event(frame.cu()),
      allocation(frame.plumbing()),
      graph(frame.cu()),
      executable(frame.cu()),
      context_(frame.context()) {
  const auto& [from, to, box, fill] = kind.effect;
  transfer = {allocate(frame, from, box.from, source_content()),
              allocate(frame, to, box.to, script::Bytes(Box::bytes)),
              box.width,
              box.height,
              box.depth,
              value,
              context_.handle};
  if (to == Where::Nowhere) event.make<Id::EventCreate>(CU_EVENT_DISABLE_TIMING);
  if (leaves_trace() && transfer.to.type != CU_MEMORYTYPE_HOST) {
    glimpse_ = context_.scratch.pinned(1).host;
    context_.observer();
  }
  if (kind.prepare != nullptr) kind.prepare(frame, *this);
  frame.ending().when_idle(frame.context(),
                           [this, &session = frame.session()] { verify(session.plumbing); });
}

TransferEnd Job::allocate(Frame& frame, Where where, Corner corner, const script::Bytes& content) {
  if (where == Where::Mark)
    where = gate_trial(frame).mapped_memory_is_live ? Where::Pinned : Where::Device;
  TransferEnd end{.pitch = Box::pitch, .rows = Box::rows, .corner = corner};
  if (where == Where::Device || where == Where::Pinned) {
    Scratch& scratch = context_.scratch;
    const Span span =
        where == Where::Device ? scratch.device(Box::bytes) : scratch.pinned(Box::bytes);
    std::copy(content.begin(), content.end(), span.host);
    end.type = where == Where::Device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    end.host = span.host;
    end.device = span.device;
    if (where == Where::Device || content[0] != 0) {
      log::note(where == Where::Device ? Op::Upload : Op::Store, Address(span.device), content);
    }
  } else if (where == Where::Array) {
    end.type = CU_MEMORYTYPE_ARRAY;
    end.array = context_.scratch.array(Box::bytes);
    frame.plumbing().call<Id::MemcpyHtoA_v2>(end.array, 0U, content.data(), content.size());
  }
  return end;
}

bool Job::leaves_trace() const {
  return kind.effect.to != Where::Nowhere && kind.effect.to != Where::Traceless;
}

void Job::submit(Frame& frame, CUstream stream) {
  stream_ = stream;
  is_logged_ = log::is_exporting() && !log::Aside::is_on();
  thread_ = std::this_thread::get_id();
  behind_ = frame.is_per_thread(stream) ? frame.gates().held_by_this_thread() : nullptr;
  kind.submit(frame, *this, stream);
  submitted_ = true;
}

void Job::nudge(const Frame& frame) const {
  // On another thread, these handles would name another stream.
  if (frame.is_per_thread(stream_) && thread_ != std::this_thread::get_id()) return;
  (void)frame.cu().ready<Id::StreamQuery>(stream_);
}

bool Job::landed_on_host() const {
  const TransferEnd& to = transfer.to;
  return to.type == CU_MEMORYTYPE_HOST && glance(to.host + to.offset()) != 0;
}

log::Value Job::is_done(const Frame& frame, bool nudges) const {
  if (!log::is_exporting()) return {};
  const log::Aside aside;
  if (nudges && !(frame.is_per_thread(stream_) && thread_ != std::this_thread::get_id())) {
    nudge(frame);
    return log::term(Op::Then, Op::StreamQuery, is_done(frame, false));
  }
  if (!leaves_trace()) {
    (void)frame.cu().ready<Id::EventQuery>(event.get());
    return {Op::Query};
  }
  const TransferEnd& to = transfer.to;
  if (glimpse_ == nullptr)
    return log::term(Op::NonZero, log::term(Op::FirstByte, Address(to.pointer())));
  CUstream observer = context_.observer();
  return log::term(
      Op::NonZero,
      to.array != nullptr
          ? log::term(Op::GlimpseArray, observer, Address(glimpse_), to.array, to.offset())
          : log::term(Op::Glimpse, observer, Address(glimpse_), Address(target())));
}

Progress Job::progress(Frame& frame, Clock::duration limit) {
  const log::Aside aside;
  const auto as_progress = [](bool done) { return done ? Progress::Done : Progress::Pending; };
  if (!leaves_trace()) return as_progress(frame.cu().ready<Id::EventQuery>(event.get()));
  if (glimpse_ == nullptr) return as_progress(landed_on_host());

  const driver::Api& cu = frame.plumbing();
  CUstream observer = context_.observer();
  if (const TransferEnd& to = transfer.to; to.array != nullptr) {
    cu.call<Id::MemcpyAtoHAsync_v2>(glimpse_, to.array, to.offset(), 1U, observer);
  } else {
    cu.call<Id::MemcpyDtoHAsync_v2>(glimpse_, target(), 1U, observer);
  }
  if (!poll(limit, [&] { return cu.ready<Id::StreamQuery>(observer); })) return Progress::Unknown;
  return as_progress(glance(glimpse_) != 0);
}

void Job::verify(const driver::Api& cu) const {
  if (submitted_ && kind.verify != nullptr) {
    if (is_logged_)
      log::note(Op::Refuse, text("only the runner can check the effect of {}", kind.name));
    kind.verify(cu, *this);
  }
  if (!submitted_ || !leaves_trace()) return;
  const TransferEnd& to = transfer.to;
  script::Bytes actual(Box::bytes);
  if (to.array != nullptr) {
    const log::Aside aside;
    cu.call<Id::MemcpyAtoH_v2>(actual.data(), to.array, 0U, actual.size());
  } else {
    std::copy_n(to.host, actual.size(), actual.begin());
  }
  const script::Bytes expected = expected_content(kind.effect, transfer);
  if (is_logged_ && log::is_exporting() && !(behind_ != nullptr && behind_->orphaned)) {
    const log::Value read = to.array != nullptr
                                ? log::term(Op::DownloadArray, to.array, Box::bytes)
                                : log::term(to.type == CU_MEMORYTYPE_HOST ? Op::Load : Op::Download,
                                            Address(to.device), Box::bytes);
    log::check(actual == expected, log::term(Op::Equal, read, expected),
               text("{} had a wrong effect", kind.name));
  }
  const auto [found, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  if (found == actual.end()) return;
  const bool untouched =
      std::all_of(actual.begin(), actual.end(), [](auto byte) { return byte == 0; });
  if (untouched && behind_ != nullptr && behind_->orphaned) return;
  throw driver::Failure(untouched
                            ? text("{} succeeded and had no effect", kind.name)
                            : text("{} left {:#04x} at byte {} of its destination, not {:#04x}",
                                   kind.name, *found, found - actual.begin(), *wanted),
                        std::string(kind.name));
}

}  // namespace cuconform::exec
