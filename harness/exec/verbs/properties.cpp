// Verbs that read and set what a driver knows about a stream.
#include <algorithm>
#include <array>

#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

// What each answer starts as, so that a call which writes nothing is noticed.
constexpr int unwritten = 0x4DCDCDCD;

constexpr std::array<std::string_view, 4> policy_names{"auto", "spin", "yield", "blocking-sync"};

// Ids are numbered in the order in which the variant first sees them.
struct SeenIds {
  std::mutex mutex;
  std::vector<unsigned long long> ids;
};

const char* const seen_ids = "the stream ids";

std::string id_of(Frame& frame, CUstream stream) {
  unsigned long long id = unwritten;
  frame.cu().call<Id::StreamGetId>(stream, &id);
  if (id == unwritten) return "unwritten";
  auto& [mutex, ids] = frame.objects().get<SeenIds>(seen_ids);
  const std::lock_guard lock(mutex);
  if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
  return text("#{}", std::find(ids.begin(), ids.end(), id) - ids.begin() + 1);
}

std::string flags_of(Frame& frame, CUstream stream) {
  unsigned flags = unwritten;
  frame.cu().call<Id::StreamGetFlags>(stream, &flags);
  if (flags == CU_STREAM_DEFAULT) return "blocking";
  return flags == CU_STREAM_NON_BLOCKING ? "non-blocking" : text("{:#x}", flags);
}

struct Priorities {
  int low = 0;
  int high = 0;

  explicit Priorities(const Frame& frame) {
    frame.cu().call<Id::CtxGetStreamPriorityRange>(&low, &high);
    if (low == high) throw driver::Unsupported("the device has one stream priority");
  }
  [[nodiscard]] std::string name(int priority) const {
    if (priority == low) return "low";
    return priority == high ? "high" : std::to_string(priority);
  }
};

std::string priority_of(Frame& frame, CUstream stream) {
  int priority = unwritten;
  frame.cu().call<Id::StreamGetPriority>(stream, &priority);
  return Priorities(frame).name(priority);
}

std::string context_name(Frame& frame, CUcontext context) {
  if (context == nullptr) return "unwritten";
  if (context == frame.context().handle) return "current";
  return frame.session().keeps(context) ? "other" : "unknown";
}

std::string context_of(Frame& frame, CUstream stream) {
  CUcontext context = nullptr;
  frame.cu().call<Id::StreamGetCtx>(stream, &context);
  return context_name(frame, context);
}

std::string contexts_of(Frame& frame, CUstream stream) {
  CUcontext context = nullptr;
  auto* green = reinterpret_cast<CUgreenCtx>(&context);  // the driver must clear it
  frame.cu().call<Id::StreamGetCtx_v2>(stream, &context, &green);
  return context_name(frame, context) + (green == nullptr ? "" : " and a green one");
}

std::string device_of(Frame& frame, CUstream stream) {
  CUdevice device = unwritten;
  frame.cu().call<Id::StreamGetDevice>(stream, &device);
  return device == frame.device().handle ? "own" : std::to_string(device);
}

CUstreamAttrValue attribute_of(const driver::Api& cu, CUstream stream, CUstreamAttrID attribute) {
  CUstreamAttrValue value{};
  value.priority = unwritten;
  cu.call<Id::StreamGetAttribute>(stream, attribute, &value);
  return value;
}

// The union is read as its `int`, since a driver may leave any bits in the enumeration.
std::string policy_of(Frame& frame, CUstream stream) {
  const auto policy = static_cast<unsigned>(
      attribute_of(frame.cu(), stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY).priority);
  const unsigned index = policy - CU_SYNC_POLICY_AUTO;
  return index < policy_names.size() ? std::string(policy_names[index]) : text("{:#x}", policy);
}

std::string priority_attribute_of(Frame& frame, CUstream stream) {
  return Priorities(frame).name(
      attribute_of(frame.cu(), stream, CU_STREAM_ATTRIBUTE_PRIORITY).priority);
}

constexpr Named<std::string (*)(Frame&, CUstream)> properties[]{
    {"id", id_of},
    {"flags", flags_of},
    {"priority", priority_of},
    {"context", context_of},
    {"contexts", contexts_of},
    {"device", device_of},
    {"policy", policy_of},
    {"priority-attribute", priority_attribute_of},
};

void prepare_ask(Frame& frame, const Statement& /*statement*/) {
  frame.objects().obtain<SeenIds>(seen_ids);
}

void ask_property(Frame& frame, const Statement& statement) {
  const auto& property = row_named(properties, statement.word("property"));
  const std::string line = text("{} of {}: {}", property.name, statement.word("stream"),
                                property.value(frame, frame.stream(statement)));
  // An id differs from run to run.
  property.name == "id" ? frame.say(line) : frame.say_from_answers(line);
}

// The default streams outlive the variant, and a faulty driver may have changed either. They get
// the documented defaults, since NVIDIA's driver refuses the policy that it reports at first.
void restore_default_streams(Frame& frame, const Statement& /*statement*/) {
  frame.at_end([&cu = frame.plumbing(), context = frame.context().handle] {
    const auto restore = [&cu](CUstream stream, CUstreamAttrID attribute, CUstreamAttrValue value) {
      if (attribute_of(cu, stream, attribute).priority != value.priority)
        cu.call<Id::StreamSetAttribute>(stream, attribute, &value);
    };
    cu.call<Id::CtxSetCurrent>(context);
    for (CUstream stream : {CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
      restore(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY,
              {.syncPolicy = CU_SYNC_POLICY_AUTO});
      restore(stream, CU_STREAM_ATTRIBUTE_PRIORITY, {.priority = 0});
    }
  });
}

void give_policy(Frame& frame, const Statement& statement) {
  const auto* found = std::find(policy_names.begin(), policy_names.end(), statement.word("policy"));
  CUstreamAttrValue value{};
  value.syncPolicy =
      static_cast<CUsynchronizationPolicy>(CU_SYNC_POLICY_AUTO + (found - policy_names.begin()));
  frame.cu().call<Id::StreamSetAttribute>(frame.stream(statement),
                                          CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value);
}

void give_priority(Frame& frame, const Statement& statement) {
  const Priorities range(frame);
  CUstreamAttrValue value{};
  value.priority = statement.word("priority") == "high" ? range.high : range.low;
  frame.cu().call<Id::StreamSetAttribute>(frame.stream(statement), CU_STREAM_ATTRIBUTE_PRIORITY,
                                          &value);
}

void give_attributes(Frame& frame, const Statement& statement) {
  frame.cu().call<Id::StreamCopyAttributes>(frame.stream(statement),
                                            frame.stream(statement, "source"));
}

}  // namespace

void add_property_verbs(Language& language) {
  language.grammar.sets["properties"] = names_in(properties);
  language.grammar.sets["policies"] = Words(policy_names.begin(), policy_names.end());
  language.add({
      {"ask <property:@properties> of <stream:stream>", ask_property, prepare_ask},
      {"give <stream:stream> policy <policy:@policies>", give_policy, restore_default_streams},
      {"give <stream:stream> priority <priority:high|low>", give_priority, restore_default_streams},
      {"give <stream:stream> attributes of <source:stream>", give_attributes,
       restore_default_streams},
  });
}

}  // namespace cuconform::exec
