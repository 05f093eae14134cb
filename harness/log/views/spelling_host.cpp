// The part of Spelling for what the host does between calls.
#include <algorithm>
#include <utility>

#include "log/views/spelling.hpp"

namespace cuconform::log {

std::string Spelling::host(const Value& term) {
  using enum Op;
  // clang-format off
  static const std::map<Op, std::string_view> phrases{
    {Yes, "true"}, {No, "false"},

    {Increment, "increment"}, {CopyWord, "copy_word"}, {Mark, "mark_from_host"},
    {WaitAtGate, "wait_on_host"}, {SharedBytes, "shared_64_each"}, {RunRelay, "Relay::run"},
    {CountCall, "Calls::host_function"}, {CountCallback, "Calls::callback"},
    {AsCallback, "as_callback<{}>"}, {Relay, "new Relay{{{}, {}, {}}}"},
    {PoisonedArguments, "poisoned_params()"},

    {Load, "load({}, {})"}, {Download, "download({}, {})"}, {DownloadArray, "download_array({}, {})"},
    {BytesOf, "whole({})"}, {FirstByte, "load({}, 1)[0]"}, {Flag, "word({})"},
    {FirstWord, "word({}.data())"}, {Glimpse, "glimpse({}, {}, {})"},
    {GlimpseArray, "glimpse({}, {}, {}, {})"}, {Status, "status"}, {Blocked, "blocked"},
    {Overtakes, "overtakes({}, [] {{ return {}; }})"}, {IsSet, "is_set({})"}, {NonZero, "{} != 0"},
    {AddressOf, "&{}"}, {Equal, "{} == {}"}, {Then, "{}, {}"}, {Operation, "({} {} {})"},
    {IsWritten, "is_written({}, {})"}, {HasEnded, "has_ended({})"},
    {SameText, "std::strncmp(&{}[0], {}, {}) == 0"},

    {Joined, "{} + {}"}, {Either, "{} ? {} : {}"}, {AsBefore, "{} ? {} : {}"},
    {Decimal, "std::to_string({})"}, {Shown, "show<{}, {}>({})"}, {ShownFrom, "show<{}, {}>({}, {})"},
    {OrPoison, "or_poison({}, [] {{ return {}; }})"}, {StatusName, "name(status)"}, {Report, "{}.report()"},

    {Store, "store({}, {});"}, {Upload, "upload({}, {});"}, {Zero, "memset({}, 0, {});"},
    {Allocate, "{} = aligned_alloc({}, {});"}, {Raise, "raise_flag({}, {});"},
    {Shut, "shut({});"}, {ShutAt, "shut({}, {}, {});"}, {Release, "release({});"},
    {Preopen, "store({}, {{1}});"}, {Ask, "{};"}, {Until, "until([] {{ return {}; }});"},
    {AwaitCallback, "soon(5000, [] {{ return {}.count > 0; }});"}, {ExpectStream, "{}.stream = {};"},
    {Require, "require([] {{ return {}; }}, {});"},
    {Insist, "insist({}, {});"}, {Observe, "observe({});"},
    {EndCapture, "cuStreamEndCapture({}, lend<CUgraph>({{nullptr}}));"},

    {Inputs, "give_inputs({}, {}, {}, {});"}, {Results, "check_results({}, {}, {}, {});"},
    {AllRight, "all_right"}, {AwaitExit, "end_second();"}, {Kill, "kill_second();"},

    {Loop, "for"}, {Turn, "turn"}, {EndLoop, "end"}, {Attempt, "attempt([] {{"}, {Watch, "watch([] {{"}, {End, "}});"},
    {Run, "{}.run([] {{"}, {Start, "{}.start([] {{"}, {Wait, "{}.wait();"}, {Join, "{}.join();"},
  };

  static const std::map<Op, std::string> object_types{
    {Pages, "void*"}, {Thread, "Thread"}, {Counter, "u32"}, {Callback, "Calls"},
  };
  // clang-format on

  if (const auto type = object_types.find(term.op); type != object_types.end()) {
    std::string& token = objects_[{term.op, term[1].bits}];
    return token.empty() ? token = symbols_.add({term[0].data, type->second}) : token;
  }
  switch (term.op) {
    // clang-format off
    case Number: return std::to_string(term.bits);
    case Signed: return std::to_string(static_cast<std::int64_t>(term[0].bits));
    case Hex: return text("{:#x}", term[0].bits);
    case Address: return address(term.bits, "");
    case Text: return quote(term.data);
    case Word: return term.data;
    case Data: return bytes(term.data);
    case Define: return define(term[0], term[1]);
    case Query: return heard_->query;
    case StreamQuery: return heard_->stream_query;
    case SameAnswers: return join(heard_->answers, " && ");
    case SameAnswer: return join(heard_->latest, " && ");
    case Refuse: return refuse(term[0].data), "";
    case Needs: return value(term[0]), "";
    case Embeds: return embed(term[0].data), "";
    case Guard: return heard_->guards_arguments = true, "";
    case Means: return meanings_[term[0].bits] = value(term[1]), "";
    // clang-format on
    case Read:  // as in the runner, all but floats and structs are compared and added as numbers
      return text(
          fmt::runtime(type_of(term[0]).is_scalar() && term[0].type->kind != api::Kind::Float
                           ? "number({})"
                           : "{}"),
          read(term));
    case Holds:
      if (const std::string* token = table.handle(term[0].type, term[1].bits))
        variables_[term[0][1].bits] = *token;
      return "";
    case Uses:
      use(term[0]);
      return "";
    case Pattern:
      known_bytes_.emplace(term[0].data,
                           text("pattern({}, {:#x})", term[0].data.size(), term[1].bits));
      return "";
    case Name:
      if (const std::string* token = table.handle(nullptr, term[1].bits))
        symbols_.rename(*token, term[0].data);
      for (const char* type : {"CUdeviceptr", "void*"})
        symbols_.rename(known_address(term[1].bits, type), term[0].data);
      return "";
    case Loop:
    case EndLoop:
      heard_->loops += term.op == Loop ? 1 : -1;
      break;
    case Derives:  // it may lie in memory whose size no call has stated
      if (const std::string code = from_driver(term[1]);
          !code.empty() && table.memory(term[0].bits) == nullptr)
        table.add({"CUdeviceptr" + code, term[0].bits, term[0].bits + 1, true});
      return "";
    case Spans:
      if (const Table::Memory* known = table.memory(term[0].bits);
          known != nullptr && known->end < term[0].bits + term[1].bits)
        table.add(
            {known->name, known->start, term[0].bits + term[1].bits, known->is_device_pointer});
      return "";
    case Gives: {
      const auto found = variables_.find(term[0][1].bits);
      const std::string token = found != variables_.end() ? found->second : "";
      if (std::exchange(shared_[term[0][0].data], token) == token || token.empty()) return "";
      return text("{}({});", type_of(term[0]).name == "fd" ? "share_file" : "share", token);
    }
    case Takes:
      variables_.erase(term[0][1].bits);
      if (const std::string& token = shared_[term[0][0].data]; !token.empty())
        variables_[term[0][1].bits] = token;
      return "";
    case Allocate:
      table.add({value(term[0]), term[3].bits, term[3].bits + term[4].bits, false});
      break;
    default:
      break;
  }
  // There is no way to tell a whole if there is none for a part.
  const auto phrase = phrases.find(term.op);
  if (phrase == phrases.end()) return "";
  std::array<std::string, 4> parts;
  for (std::size_t i = 0; i < std::min(parts.size(), term.parts.size()); ++i) {
    if ((parts[i] = value(term[i])).empty()) return "";
  }
  return format_arguments(phrase->second,
                          fmt::make_format_args(parts[0], parts[1], parts[2], parts[3]));
}

}  // namespace cuconform::log
