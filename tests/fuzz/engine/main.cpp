// libFuzzer's entry points. One program holds all targets: `fuzzer --target=NAME [FLAG...] [CORPUS...]`.
// libFuzzer leaves alone the flags that start with two dashes.
#include <fmt/core.h>

#include <cstdlib>
#include <span>

#include "tests/fuzz/targets/targets.h"

namespace {

void (*chosen)(acmd::Bytes) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const char* argument : std::span{*argv, static_cast<size_t>(*argc)}) {
    for (const acmd::fuzz::Target& target : acmd::fuzz::kTargets) {
      if (argument == fmt::format("--target={}", target.name)) chosen = target.run;
    }
  }
  if (chosen != nullptr) return 0;
  fmt::print(stderr, "Give --target=NAME, with one of:\n");
  for (const acmd::fuzz::Target& target : acmd::fuzz::kTargets) fmt::print(stderr, "  {}\n", target.name);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen({data, size});
  return 0;
}
