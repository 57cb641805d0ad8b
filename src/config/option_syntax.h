// The kinds of value that options have: for each, how it is read and how it is written back.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/option_table.h"

namespace acmd::syntax {

using Lines = std::vector<std::string>;

template <class T>
struct Syntax {
  OptionValue::Shape shape = OptionValue::Shape::word;
  std::string accepted;
  std::function<Result<>(T&, OptionInput&)> read;
  std::function<Lines(const T&)> show;
};

// The place among `words`, which may list further spellings after the first with '|' between them.
Syntax<unsigned> choice(std::vector<std::string_view> words);
Syntax<unsigned> number(unsigned least, unsigned most);
Syntax<std::optional<unsigned>> sa_depth(unsigned most);
Syntax<unsigned> log_level();
Syntax<bool> flag(std::string_view yes = "yes", std::string_view no = "no");
Syntax<std::string> path();
Syntax<std::string> log_target();
Syntax<Duration> milliseconds();
enum class Zero : uint8_t { allowed, refused };
Syntax<std::optional<Duration>> minutes(Zero zero);
Syntax<Mtu> mtu();
Syntax<Rate> rate();
Syntax<AddressFallback> fallback();
Syntax<std::optional<std::vector<ServiceIdRange>>> service_ids();
Syntax<std::vector<std::string>> map_locations();
Syntax<std::optional<Account>> group();
Syntax<std::vector<UserPartitions>> user_partitions();
Syntax<std::optional<ListenAddress>> listen_address();
Syntax<std::vector<ProviderLine>> providers();

}  // namespace acmd::syntax
