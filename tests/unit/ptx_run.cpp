#include <atomic>
#include <thread>

#include "ptx_support.hpp"

namespace ptx_test {
namespace {

TEST_CASE("every state space can be reached by name, by register and by generic address") {
  Device device(R"(
    .local .align 8 .b8 stack[8];
    .shared .u32 tile[2];
    ld.const.u32 %r0, [table+8];
    ld.global.u64 %d0, [pointer]; ld.u32 %r1, [%d0];
    st.local.u32 [stack+4], 7; cvta.local.u64 %d0, stack; ld.u32 %r2, [%d0+4];
    mov.u64 %d0, tile; cvta.shared.u64 %d0, %d0; st.u32 [%d0+4], 8;
    mov.u32 %r3, tile; add.u32 %r3, %r3, 8; ld.shared.u32 %r3, [%r3+-4];
    st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};
    mov.u64 %d0, out; ld.param.u8 %r0, [%d0+5];
    st.shared.u32 [dynamic+12], 0x80; ld.shared.s8 %r1, [dynamic+12];
    mov.u32 %r2, %dynamic_smem_size; ld.global.nc.u32 %r3, [grid+8];
    st.global.v4.u32 [%out+16], {%r0, %r1, %r2, %r3};)",
                R"(.const .u32 table[] = {1, 2, 3};
    .global .u32 grid[2][2] = {{4, 5}, {6, 9}};
    .global .u64 pointer = generic(grid) + 4;
    .extern .shared .align 16 .b8 dynamic[];)");
  Launch launch;
  launch.dynamic_shared_bytes = 16;
  device.run(launch);
  CHECK(device.first(8) == Words{3, 5, 7, 8, 0x70, 0xffffff80, 16, 6});
  CHECK(device.module.find_variable("table")->size == 12);
}

TEST_CASE("functions take arguments, return results and recurse") {
  Device device(R"({
    .param .b32 n; .param .b32 result;
    st.param.b32 [n], 5; call (result), factorial, (n); ld.param.b32 %r0, [result]; }
    call (%r1), twice, (%r0);
    st.v2.u32 [%out], {%r0, %r1};)",
                R"(.func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; ret; }
    .func (.param .b32 product) factorial(.param .b32 of) {
      .reg .b32 a, b; .reg .pred last;
      ld.param.b32 a, [of]; mov.b32 b, 1; setp.eq.u32 last, a, 1; @last bra DONE;
      { .param .b32 n; .param .b32 result;
        sub.u32 b, a, 1; st.param.b32 [n], b; call (result), factorial, (n);
        ld.param.b32 b, [result]; }
      DONE: mul.lo.u32 a, a, b; st.param.b32 [product], a; ret; })");
  device.run();
  CHECK(device.first(2) == Words{120, 240});
}

TEST_CASE("bad accesses are faults") {
  using Kind = Fault::Kind;
  const std::pair<const char*, Fault::Kind> bodies[] = {
      {"mov.u64 %d0, 0; ld.u32 %r0, [%d0];", Kind::IllegalAddress},
      {"st.global.u32 [%out+1024], 1;", Kind::IllegalAddress},
      {"ld.global.u32 %r0, [%out+-4];", Kind::IllegalAddress},
      {".shared .u32 s; st.shared.u32 [s+4096], 1;", Kind::IllegalAddress},
      {".local .u32 l; st.local.u32 [l+4096], 1;", Kind::IllegalAddress},
      {"mov.u64 %d0, out; ld.param.u32 %r0, [%d0+4096];", Kind::IllegalAddress},
      {"call endless;", Kind::IllegalAddress},
      {"ld.u32 %r0, [%out+2];", Kind::MisalignedAddress},
      {"ld.v4.u32 {%r0, %r1, %r2, %r3}, [%out+8];", Kind::MisalignedAddress},
      {"trap;", Kind::Trap},
  };
  for (const auto& body : bodies) {
    CAPTURE(std::string(body.first));
    Device device(body.first, ".func endless() { call endless; ret; }");
    Grid grid = device.start();
    REQUIRE(Device::finish(grid) == Progress::Faulted);
    CHECK(grid.fault().kind == body.second);
  }
  Device device("ld.u32 %r0, [%out];\nst.u32 [%out], 1;");
  device.writable = false;
  Grid grid = device.start();
  REQUIRE(Device::finish(grid) == Progress::Faulted);
  CHECK(grid.fault().message ==
        "illegal access to 4 bytes at global address 0x700000000000 in k, line 8");
}

TEST_CASE("every thread of a grid runs once, with its own coordinates") {
  Device device(R"(
    mov.u32 %r0, %ctaid.z; mov.u32 %r1, %nctaid.y; mov.u32 %r2, %ctaid.y; mad.lo.u32 %r0, %r0, %r1, %r2;
    mov.u32 %r1, %nctaid.x; mov.u32 %r2, %ctaid.x; mad.lo.u32 %r0, %r0, %r1, %r2;
    mov.u32 %r1, %ntid.z; mov.u32 %r2, %tid.z; mad.lo.u32 %r0, %r0, %r1, %r2;
    mov.u32 %r1, %ntid.y; mov.u32 %r2, %tid.y; mad.lo.u32 %r0, %r0, %r1, %r2;
    mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x; mad.lo.u32 %r0, %r0, %r1, %r2;
    mad.wide.u32 %d0, %r0, 4, %out; red.add.u32 [%d0], 1;)");
  Launch launch;
  launch.grid = {50, 7, 3};
  launch.block = {2, 3, 4};
  for (const bool random : {false, true}) {
    device.words.assign(25200, 0);
    launch.random = random;
    device.run(launch);
    CHECK(device.words == Words(25200, 1));
  }
}

TEST_CASE("threads meet at block and warp barriers, without those that exited") {
  Device device(R"(
    .shared .u32 ids[40];
    mov.u32 %r0, %tid.x; setp.ge.u32 %p0, %r0, 40; @%p0 exit;
    mov.u32 %r8, ids; mad.lo.u32 %r1, %r0, 4, %r8; st.shared.u32 [%r1], %r0;
    bar.sync 0;
    ld.shared.u32 %r1, [ids+156];
    setp.lt.u32 %p0, %r0, 3; barrier.red.popc.u32 %r2, 1, %p0;
    shfl.sync.down.b32 %r3, %r0, 5, 31, -1;
    vote.sync.ballot.b32 %r4, %p0, -1;
    setp.eq.u32 %p0, %r0, 1; @%p0 st.v4.u32 [%out], {%r1, %r2, %r3, %r4};)");
  Launch launch = shaped(1, 64);
  for (; launch.seed < 10; ++launch.seed, launch.random = true) {
    device.run(launch);
    CHECK(device.first(4) == Words{39, 3, 6, 7});
  }
}

TEST_CASE("the blocks of a cluster know their ranks and share memory") {
  Device device(R"(
    .shared .u32 mine;
    mov.u32 %r0, %ctaid.x; st.shared.u32 [mine], %r0;
    barrier.cluster.arrive; barrier.cluster.wait;
    mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1;
    mov.u32 %r2, mine; mapa.shared::cluster.u32 %r2, %r2, %r1; ld.shared::cluster.u32 %r2, [%r2];
    barrier.cluster.arrive; barrier.cluster.wait;
    mov.u32 %r3, %clusterid.x; mad.wide.u32 %d0, %r0, 8, %out; st.v2.u32 [%d0], {%r2, %r3};)");
  Launch launch = shaped(4, 1);
  launch.cluster = {2, 1, 1};
  device.run(launch);
  CHECK(device.first(8) == Words{1, 0, 0, 0, 3, 1, 2, 1});
}

TEST_CASE("resident blocks, and all blocks of a cooperative grid, can wait for each other") {
  Device device(R"(
    red.add.u32 [%out], 1;
    mov.u32 %r1, %nctaid.x; mov.u32 %r2, %ntid.x; mul.lo.u32 %r1, %r1, %r2;
    WAIT: ld.acquire.gpu.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra WAIT;)");
  Launch launch = shaped(kResidentBlocks, 16);
  SUBCASE("ordinary") {}
  SUBCASE("cooperative") {
    launch = shaped(kResidentBlocks + 100, 1);
    launch.cooperative = true;
  }
  device.run(launch);
  CHECK(device.words[0] == launch.grid[0] * launch.block[0]);
}

TEST_CASE("a polling grid is spinning, and a computing grid is running") {
  Device gate(R"(WAIT: mov.u64 %d0, %globaltimer; ld.volatile.u32 %r0, [%out];
                 setp.eq.u32 %p0, %r0, 0; @%p0 bra WAIT;)");
  Grid held = gate.start(shaped(2, 4));
  CHECK(held.run() == Progress::Spinning);
  gate.words[0] = 1;
  CHECK(held.run() == Progress::Finished);

  Device counter("LOOP: ld.u32 %r0, [%out]; add.u32 %r1, %r1, %r0; bra LOOP;");
  CHECK(counter.start().run() == Progress::Running);
}

TEST_CASE("the global timer counts real nanoseconds, and nanosleep takes them") {
  Device device(R"(mov.u64 %d0, %globaltimer; nanosleep.u32 500000; mov.u64 %d1, %globaltimer;
                   sub.u64 %d0, %d1, %d0; st.u64 [%out], %d0;)");
  const auto before = std::chrono::steady_clock::now();
  device.run();
  CHECK(device.words[0] >= 500000);
  CHECK(std::chrono::nanoseconds(device.words[0]) <= std::chrono::steady_clock::now() - before);
}

TEST_CASE("a host thread and a running kernel hand data to each other") {
  Device device(R"(
    WAIT: ld.acquire.sys.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra WAIT;
    ld.u32 %r0, [%out+4]; add.u32 %r0, %r0, 1; st.u32 [%out+8], %r0;
    fence.acq_rel.sys; st.relaxed.sys.u32 [%out+12], 1;)");
  const std::jthread scheduler([&device] {
    Grid grid = device.start();
    Device::finish(grid);
  });
  device.words[1] = 41;
  std::atomic_ref(device.words[0]).store(1);
  for (int naps = 0; std::atomic_ref(device.words[3]).load() == 0 && naps < 20000; ++naps) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  CHECK(device.words[2] == 42);
}

}  // namespace
}  // namespace ptx_test
