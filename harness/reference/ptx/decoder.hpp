// Turns the text of one instruction into an Instruction of the function being parsed.
#pragma once

#include <string_view>

#include "reference/ptx/arithmetic.hpp"
#include "reference/ptx/code.hpp"
#include "reference/ptx/opcode.hpp"
#include "reference/ptx/symbols.hpp"
#include "reference/ptx/tokens.hpp"

namespace reference::ptx {

class Decoder {
 public:
  // The guard and the name have been read already.
  Decoder(Tokens& tokens, Symbols& symbols, bool in_kernel, Source guard, std::string_view name);
  void decode();

 private:
  Source next_source(Type type, Fit fit = Fit::Exact);
  // For an instruction that runs as two.
  void begin_second_half();

  // decode_compute.cpp
  void arithmetic();
  void float_modifiers();
  void add_with_carry();
  void comparison();
  void select_by_sign();
  void dot();
  void packing_conversion();
  void conversion();
  void move();
  void move_packed();
  unsigned count_listed() const;
  void address_conversion();
  void space_test();
  void map_to_rank();
  void active_mask();

  // decode_effects.cpp
  unsigned access_modifiers();
  void order(bool always_strong);
  void bracketed_address();
  void load();
  void store();
  void atomic();
  void fence();
  void prefetch();
  void grid_dependency();
  void branch();
  void call();
  std::vector<Passed> passed_list(bool results);
  void leave();
  void sleep();
  void barrier();
  void shuffle();
  void vote();
  void match();
  void reduce();

  // decode_async.cpp
  void copy();
  void bulk_copy();
  void group_copies(uint8_t mode);
  void memory_barrier();
  void update_barrier(Source arrivals, Source bytes, bool expects);
  void test_barrier();

  // decode_matrix.cpp
  void matrix();
  void matrix_product(MatrixOperation& operation);
  void matrix_move(MatrixOperation& operation);
  void fragment_registers(Fragment& fragment, bool written);

  Tokens& tokens_;
  Symbols& symbols_;
  bool in_kernel_;
  Opcode opcode_;
  Instruction made_;
};

}  // namespace reference::ptx
