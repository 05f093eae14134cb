// Lets a library export a row of the table under its real symbol, with its real signature.
#pragma once

#include "api/functions.hpp"

// CU_EXPORT(id, suffix, arity, target) defines the symbol "cu" + id + suffix, which passes its
// arguments to `target`. The assembler label keeps it clear of the declarations in cuda.h.
#define CU_EXPORT(id, suffix, arity, ...)                                                 \
  extern "C" __attribute__((visibility("default"))) CUresult export_##id##suffix(         \
      CU_DECLARE_##arity(::cuconform::api::Id::id)) __asm__("cu" #id #suffix);            \
  extern "C" CUresult export_##id##suffix(CU_DECLARE_##arity(::cuconform::api::Id::id)) { \
    return __VA_ARGS__(CU_FORWARD_##arity);                                               \
  }

#define CU_DECLARE_0(id)
#define CU_DECLARE_1(id) ::cuconform::api::Parameter<id, 0> a0
#define CU_DECLARE_2(id) CU_DECLARE_1(id), ::cuconform::api::Parameter<id, 1> a1
#define CU_DECLARE_3(id) CU_DECLARE_2(id), ::cuconform::api::Parameter<id, 2> a2
#define CU_DECLARE_4(id) CU_DECLARE_3(id), ::cuconform::api::Parameter<id, 3> a3
#define CU_DECLARE_5(id) CU_DECLARE_4(id), ::cuconform::api::Parameter<id, 4> a4
#define CU_DECLARE_6(id) CU_DECLARE_5(id), ::cuconform::api::Parameter<id, 5> a5
#define CU_DECLARE_7(id) CU_DECLARE_6(id), ::cuconform::api::Parameter<id, 6> a6
#define CU_DECLARE_8(id) CU_DECLARE_7(id), ::cuconform::api::Parameter<id, 7> a7
#define CU_DECLARE_9(id) CU_DECLARE_8(id), ::cuconform::api::Parameter<id, 8> a8
#define CU_DECLARE_10(id) CU_DECLARE_9(id), ::cuconform::api::Parameter<id, 9> a9
#define CU_DECLARE_11(id) CU_DECLARE_10(id), ::cuconform::api::Parameter<id, 10> a10

#define CU_FORWARD_0
#define CU_FORWARD_1 a0
#define CU_FORWARD_2 CU_FORWARD_1, a1
#define CU_FORWARD_3 CU_FORWARD_2, a2
#define CU_FORWARD_4 CU_FORWARD_3, a3
#define CU_FORWARD_5 CU_FORWARD_4, a4
#define CU_FORWARD_6 CU_FORWARD_5, a5
#define CU_FORWARD_7 CU_FORWARD_6, a6
#define CU_FORWARD_8 CU_FORWARD_7, a7
#define CU_FORWARD_9 CU_FORWARD_8, a8
#define CU_FORWARD_10 CU_FORWARD_9, a9
#define CU_FORWARD_11 CU_FORWARD_10, a10

// CU_EXPORT_INDIRECT(id, suffix, address) defines the same symbol, but evaluates `address` when the
// symbol is looked up. Null makes dlsym report it missing.
#define CU_EXPORT_INDIRECT(id, suffix, ...)                       \
  extern "C" void (*resolve_##id##suffix())() {                   \
    return reinterpret_cast<void (*)()>(__VA_ARGS__);             \
  }                                                               \
  extern "C" void export_##id##suffix() __asm__("cu" #id #suffix) \
      __attribute__((visibility("default"), ifunc("resolve_" #id #suffix)));
