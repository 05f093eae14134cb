// Weak mode shows what the PTX memory model allows, and never what it forbids.
#include <algorithm>

#include "ptx_support.hpp"

namespace ptx_test {
namespace {

// Each program runs in a thread of its own, over x = [%out] and y = [%out+4].
// The outcome is %r0 and %r1 of each program in turn, which start as 0.
struct Litmus {
  const char* name;
  bool allowed;
  std::vector<std::string> programs;
  Words outcome;
};

bool is_seen(const Litmus& test, bool weak, bool one_block) {
  std::string body = "mov.u32 %r0, 0; mov.u32 %r1, 0; mov.u32 %r9, ";
  body += one_block ? "%tid.x;" : "%ctaid.x;";
  for (size_t i = 0; i < test.programs.size(); ++i) {
    body += "{ setp.ne.u32 %p7, %r9, " + std::to_string(i) + "; @%p7 bra SKIP;";
    body += test.programs[i] + "SKIP: }\n";
  }
  Device device(body + "mad.wide.u32 %d0, %r9, 8, %out; st.v2.u32 [%d0+16], {%r0, %r1};");
  const auto count = static_cast<uint32_t>(test.programs.size());
  Launch launch = one_block ? shaped(1, count) : shaped(count, 1);
  launch.random = true;
  launch.weak = weak;
  for (; launch.seed < 2000; ++launch.seed) {
    std::fill_n(device.words.begin(), 4, 0);
    device.run(launch);
    if (std::equal(test.outcome.begin(), test.outcome.end(), device.words.begin() + 4)) return true;
  }
  return false;
}

Litmus message_passing(const char* name, bool allowed, const std::string& send,
                       const std::string& receive) {
  return {name,
          allowed,
          {"st.u32 [%out], 1;" + send + ".u32 [%out+4], 1;",
           receive + "ld.relaxed.gpu.u32 %r1, [%out];"},
          {0, 0, 1, 0}};
}

Litmus store_buffering(const char* name, bool allowed, const std::string& fence) {
  return {name,
          allowed,
          {"st.relaxed.gpu.u32 [%out], 1;" + fence + "ld.relaxed.gpu.u32 %r0, [%out+4];",
           "st.relaxed.gpu.u32 [%out+4], 1;" + fence + "ld.relaxed.gpu.u32 %r0, [%out];"},
          {0, 0, 0, 0}};
}

TEST_CASE("litmus tests between blocks and inside one") {
  const std::string relaxed = "ld.relaxed.gpu.u32 %r0, [%out+4];";
  const std::string acquire = "ld.acquire.gpu.u32 %r0, [%out+4];";
  const std::string prime = "ld.u32 %r2, [%out];";
  const std::string write_x = "st.relaxed.gpu.u32 [%out], 1;";
  const std::string x_then_y =
      "ld.relaxed.gpu.u32 %r0, [%out]; fence.sc.gpu;"
      "ld.relaxed.gpu.u32 %r1, [%out+4];";
  const std::string y_then_x = relaxed + "fence.sc.gpu; ld.relaxed.gpu.u32 %r1, [%out];";
  const Litmus tests[] = {
      message_passing("relaxed", true, "st.relaxed.gpu", relaxed),
      message_passing("no acquire", true, "st.release.gpu", relaxed),
      message_passing("no release", true, "st.relaxed.gpu", acquire),
      message_passing("narrow release", true, "st.release.cta", acquire),
      message_passing("narrow fence", true, "st.release.gpu", relaxed + "fence.sc.cta;"),
      message_passing("release, acquire", false, "st.release.gpu", prime + acquire),
      message_passing("fences", false, "fence.acq_rel.gpu; st.relaxed.gpu",
                      prime + relaxed + "fence.acq_rel.gpu;"),
      message_passing("atomics", false, "red.release.gpu.add",
                      prime + "atom.acquire.gpu.or.b32 %r0, [%out+4], 0;"),
      store_buffering("unfenced", true, ""),
      store_buffering("fence.acq_rel", true, "fence.acq_rel.gpu;"),
      store_buffering("fence.sc", false, "fence.sc.gpu;"),
      store_buffering("membar", false, "membar.gl;"),
      {"coherence",
       false,
       {write_x, "ld.relaxed.gpu.u32 %r0, [%out]; ld.u32 %r1, [%out];"},
       {0, 0, 1, 0}},
      {"a thread's own store", false, {"st.u8 [%out+1], 1; ld.u32 %r0, [%out];", prime}, {0}},
      {"causality through a third block",
       false,
       {write_x, "ld.relaxed.gpu.u32 %r0, [%out]; st.release.gpu.u32 [%out+4], 1;",
        prime + acquire + "ld.u32 %r1, [%out];"},
       {0, 0, 1, 0, 1, 0}},
      {"independent reads of independent writes",
       false,
       {write_x, "st.relaxed.gpu.u32 [%out+4], 1;", x_then_y, y_then_x},
       {0, 0, 0, 0, 1, 0, 1, 0}},
  };
  for (const Litmus& test : tests) {
    CAPTURE(std::string(test.name));
    CHECK(is_seen(test, true, false) == test.allowed);
    // Strong mode shows no weak outcome, and what is forbidden between blocks is so inside one.
    CHECK_FALSE(is_seen(test, !test.allowed, !test.allowed));
  }
  CHECK(is_seen(message_passing("relaxed", true, "st.relaxed.cta", relaxed), true, true));
  CHECK(is_seen(store_buffering("fence.acq_rel", true, "fence.acq_rel.cta;"), true, true));
  CHECK_FALSE(is_seen(store_buffering("fence.sc", false, "fence.sc.cta;"), true, true));
  CHECK_FALSE(is_seen(
      message_passing("block scope", false, "st.release.cta", "ld.acquire.cta.u32 %r0, [%out+4];"),
      true, true));
}

// The kernel reads the payload, polls a flag that the host sets, and reads the payload again.
std::string payload_after(const std::string& poll, const std::string& fence = "") {
  Device device("ld.u32 %r1, [%out]; WAIT:" + poll +
                ".u32 %r0, [%out+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra WAIT;" + fence +
                "ld.u32 %r1, [%out]; st.u32 [%out+8], %r1;");
  Launch launch;
  launch.weak = true;
  Grid grid = device.start(launch);
  grid.run(1000);
  device.words[0] = device.words[1] = 1;
  if (grid.run() != Progress::Finished) return "never";
  return device.words[2] == 1 ? "fresh" : "stale";
}

TEST_CASE("polling a flag that the host sets") {
  for (const char* poll : {"ld", "ld.global.cg", "ld.global.nc", "ld.acquire.cta"}) {
    CHECK(payload_after(poll) == "never");
  }
  for (const char* poll : {"ld.volatile", "ld.relaxed.sys", "ld.acquire.gpu"}) {
    CHECK(payload_after(poll) == "stale");
  }
  CHECK(payload_after("ld.acquire.sys") == "fresh");
  CHECK(payload_after("ld.volatile", "membar.sys;") == "fresh");
  CHECK(payload_after("ld.relaxed.sys", "fence.acq_rel.sys;") == "fresh");
  CHECK(payload_after("ld.relaxed.sys", "fence.acq_rel.cta;") == "stale");
}

TEST_CASE("barriers and kernel boundaries make earlier writes visible") {
  // Two threads each read the other's word, add to their own, meet, and read the other's again.
  const auto exchange = [](const std::string& id, const std::string& barrier, Launch launch) {
    Device device("mov.u32 %r0, " + id + R"(; mad.wide.u32 %d0, %r0, 4, %out;
      xor.b64 %d1, %d0, 4; ld.u32 %r1, [%d1]; ld.u32 %r1, [%d0]; add.u32 %r1, %r1, 1;
      st.u32 [%d0], %r1;)" +
                  barrier + "ld.u32 %r1, [%d1]; st.u32 [%d0+8], %r1;");
    launch.weak = true;
    for (uint32_t round = 1; round < 50; launch.seed = ++round) {
      device.run(launch);
      REQUIRE(device.first(4) == Words(4, round));
    }
  };
  exchange("%tid.x", "bar.sync 0;", shaped(1, 2));
  Launch clustered = shaped(2, 1);
  clustered.cluster = {2, 1, 1};
  exchange("%ctaid.x", "barrier.cluster.arrive; barrier.cluster.wait;", clustered);
}

}  // namespace
}  // namespace ptx_test
