// What the host does between calls, and the terms in which that is told. Operands follow each name.
// A log holds their numbers, so a change here needs a new version in log/file.cpp.
#pragma once

#include <cstdint>

namespace cuconform::log {

// clang-format off
enum class Op : std::uint8_t {
  None,

  // Values, in `bits` or `data`. A Word is one of the case language's, such as u32 or ==.
  Number, Address, Text, Word, Data, Yes, No,
  Hex, Signed,  // number
  Variable,  // of the case: name, serial, and maybe its value; `bits` is its address
  Read,      // a term of the case: value, and maybe the variable that holds it, and the offset

  // The host's own objects: name, key.
  Pages, Thread, Counter, Callback,
  // Its functions and their data.
  Increment, CopyWord, Mark, WaitAtGate, SharedBytes, CountCall, CountCallback, RunRelay,
  AsCallback,  // function
  Relay,       // to, from, size
  PoisonedArguments,

  // Bytes: address, size.
  Load, Download, DownloadArray,
  BytesOf,  // term

  // Numbers and truths.
  FirstByte, Flag,  // address
  FirstWord,        // bytes
  Glimpse,          // stream, landing place, address
  GlimpseArray,     // stream, landing place, array, offset
  Query,            // the thread's latest of a stream or an event, made again
  StreamQuery,      // the same, of a stream
  SameAnswers,      // whether the statement's calls answer as they did in this log
  SameAnswer,       // the same, of the latest call
  IsWritten,        // pointer, size
  HasEnded,         // gate
  AllRight,         // whether all Results were
  Status,           // of the latest Attempt
  Blocked,          // whether the latest Watch was
  Overtakes,        // milliseconds, test
  IsSet, NonZero, AddressOf,  // value
  Equal, Then,      // value, value
  Operation,        // value, word, value
  SameText,         // characters, text, their room

  // Text.
  Joined,      // text, text
  Either,      // test, text, text
  AsBefore,    // the same, where the first text is the only one that the log knows
  OrPoison,    // subject, and the text after it unless a term in that is poison
  Decimal,     // number
  Shown,       // type, in hex, bytes
  ShownFrom,   // the same, and the first index
  StatusName,
  Report,      // callback

  // Steps.
  Store, Upload,  // address, bytes
  Zero,           // address, size
  Allocate,       // pages, alignment, size rounded up, address, size
  Shut, Release, Preopen,  // gate
  ShutAt,         // gate, its value, its key
  Inputs,         // address, threads, cell, the columns of a batch
  Results,        // the same
  Raise,          // address, value
  Ask, Until,     // test
  AwaitCallback,  // callback
  ExpectStream,   // callback, stream
  Require,        // test, and why the run shows nothing without it
  Insist,         // test, complaint
  EndCapture,     // stream
  Define,         // variable, term
  Say,            // line, and how to tell it if there is a way
  Observe,        // how to tell it
  Observed,       // the line that stands for an observation
  Refuse,         // why there can be no program
  Failed,         // a check did not hold: its complaint, or else it is the latest step's

  // Blocks, each until its End.
  Attempt, Watch, End,
  Loop, Turn, EndLoop,
  // A block of a thread's starts with Begin there, and is placed by Run or Start: thread.
  Begin, Run, Start, Wait, Join,

  // The second process has a log of its own. It runs from a HandOver here to its next HandBack.
  HandOver, HandBack, AwaitExit, Kill,
  Gives, Takes,  // variable

  // Notes.
  Statement,  // line
  Name,       // name, handle or address
  Means,      // pointer, what it stands for
  Holds,      // variable, handle
  Uses,       // a Read, which its value means for the rest of the statement
  Spans,      // address, size
  Needs,      // an address that goes into untyped data
  Derives,    // address, the term that gave it
  Embeds,     // bytes that go into untyped data, and whose words may be addresses or handles
  Guard,      // the next kernel's arguments must come back as they were
  Pattern,    // bytes, seed
  Remark,     // text, for the trace

  Count
};
// clang-format on

}  // namespace cuconform::log
