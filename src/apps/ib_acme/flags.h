// ib_acme's command line, which is that of ibacm's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

namespace acmd::acme {

// The values are the letters of -f.
enum class Format : char { guess = 'u', ip = 'i', name = 'n', lid = 'l', gid = 'g' };

enum class CounterView : uint8_t { none, row, column, each_endpoint, source };

struct Flags {
  bool asks_daemon() const { return destinations || counters != CounterView::none || endpoints; }
  bool writes_files() const { return address_file || option_file; }

  std::optional<std::string> destinations;
  std::optional<std::string> sources;
  Format format = Format::guess;
  bool verify = false;
  bool no_delay = false;
  unsigned repetitions = 1;

  CounterView counters = CounterView::none;
  bool endpoints = false;
  unsigned endpoint = 0;  // Of -e and -P alike. Zero for all.

  std::optional<std::string> services;
  std::string run_dir = "/run";

  std::optional<std::string> address_file;
  std::optional<std::string> option_file;
  std::string directory = "/etc/rdma";

  bool verbose = false;
  bool help = false;
  bool version = false;
};

// The error is empty where getopt has printed it.
Result<Flags> parse_flags(int argc, char** argv);
void print_usage();

}  // namespace acmd::acme
