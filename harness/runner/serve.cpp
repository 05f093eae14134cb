// Answers a supervisor's requests; docs/runner-protocol.md describes them.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <numeric>

#include "exec/run.hpp"
#include "exec/verbs/language.hpp"
#include "runner/events.hpp"
#include "runner/print.hpp"

namespace cuconform::runner {
namespace {

using nlohmann::json;

class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) { fcntl(socket, F_SETFD, FD_CLOEXEC); }

  std::optional<json> receive() {
    std::size_t end = 0;
    while ((end = pending_.find('\n')) == std::string::npos) {
      std::array<char, 65536> chunk;
      const ssize_t count = read(socket_, chunk.data(), chunk.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return std::nullopt;
      pending_.append(chunk.data(), count);
    }
    json request = json::parse(pending_.substr(0, end));
    pending_.erase(0, end + 1);
    return request;
  }

  void send(const json& event) const {
    // Text from a driver or a case need not be UTF-8.
    const std::string line = event.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
    for (std::size_t sent = 0; sent < line.size();) {
      const ssize_t count = write(socket_, line.data() + sent, line.size() - sent);
      if (count < 0 && errno != EINTR) _exit(2);  // the supervisor has gone
      sent += std::max<ssize_t>(count, 0);
    }
  }

 private:
  int socket_;
  std::string pending_;
};

class Server {
 public:
  Server(int socket, const exec::Options& options) : channel_(socket), options_(options) {}

  void serve() {
    while (const auto request = channel_.receive()) {
      try {
        answer(*request);
      } catch (const script::Error& error) {
        channel_.send({{"event", "invalid"},
                       {"file", request->at("case")},
                       {"line", error.location.line},
                       {"column", error.location.column},
                       {"message", error.what()}});
      } catch (const driver::Unusable& unusable) {
        json found = json::array();
        for (const driver::Device& each :
             session_ ? session_->devices() : std::vector<driver::Device>())
          found.push_back({{"name", each.name}, {"uuid", each.uuid}, {"ordinal", each.ordinal}});
        channel_.send({{"event", "unusable"},
                       {"path", session_ ? session_->library.path() : ""},
                       {"found", found},
                       {"cause", unusable.cause},
                       {"call", unusable.call},
                       {"code", driver::result_name(unusable.result)},
                       {"devices", session_ ? session_->devices().size() : 0},
                       {"message", unusable.what()}});
      }
    }
  }

 private:
  void answer(const json& request) {
    const std::string op = request.at("op");
    if (op == "describe") {
      channel_.send(description_event({exec::language(), request.at("case"), options_.ptx_folders},
                                      request.value("ptx", false)));
    } else if (op == "identify") {
      channel_.send(driver_event(session(request)));
    } else if (op == "initialize") {
      session(request).find_devices();
    } else if (op == "program") {
      channel_.send(program_event(request.at("log")));
    } else if (op == "run") {
      run(request);
    } else {
      throw std::runtime_error(text("unknown request '{}'", op));
    }
  }

  exec::Session& session(const json& request) {
    if (!session_) session_.emplace(options_);
    session_->library.avoid(request.value("avoid", Words()));
    return *session_;
  }

  void run(const json& request) {
    const exec::Case test(exec::language(), request.at("case"), options_.ptx_folders);
    std::vector<std::size_t> indices(test.variants.size());
    std::iota(indices.begin(), indices.end(), 0);
    indices = request.value("variants", indices);
    exec::Session& opened = session(request);
    driver::forget_calls();
    {
      exec::CaseState state;
      for (const std::size_t index : indices) {
        if (index >= test.variants.size()) throw script::Error({}, "the case changed while it ran");
        exec::Run variant(
            opened, test, state,
            {index, std::clamp(request.value("patience", 0), 0, 2), request.value("trace", false),
             request.value("peer", -1), request.value("log", ""), request.value("measure", false)});
        const exec::VariantResult outcome = variant.execute();
        if (!outcome.restart && !test.isolated) variant.clean_up();
        json event = variant_event(index, outcome);
        if (const Words calls = driver::take_first_calls(); !calls.empty()) {
          event["first_calls"] = calls;
        }
        channel_.send(event);
        // Tearing down is slow at best, and can hang once a context is spoilt.
        const bool is_spent = test.isolated && !(test.reusable && request.value("measure", false));
        if (outcome.restart || (is_spent && index == indices.back())) {
          channel_.send({{"event", "done"}});
          _exit(0);
        }
      }
    }
    opened.forget_case();
    channel_.send({{"event", "done"}});
  }

  Channel channel_;
  const exec::Options& options_;
  std::optional<exec::Session> session_;
};

}  // namespace

int serve(int socket, const exec::Options& options) {
  Server(socket, options).serve();
  return 0;
}

}  // namespace cuconform::runner
