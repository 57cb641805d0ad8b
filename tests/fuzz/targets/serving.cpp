// What hosts and the publisher read from each other, and the publisher from its SM's files.
#include <map>

#include "map/format/sealing.h"
#include "map/serving/site.h"
#include "opensm/options.h"
#include "tests/fuzz/targets/support.h"
#include "tests/fuzz/targets/targets.h"

namespace acmd::fuzz {

void map_offer(Bytes input) {
  require(!map::verify(input, {9}), "nothing is signed by chance");
  const map::Seal seal{"secret"};
  require(!seal.open(input), "nor sealed");
  require(!map::Seal{seal.folder()}.open(seal.seal(input)), "a folder's name opens nothing");
  require(input.empty() || std::ranges::equal(seal.open(seal.seal(input)).value(), input),
          "a sealed file opens");
  map::MadData data{};
  store_bytes(data, 0, input.first(std::min(input.size(), data.size())));
  if (const auto query = map::Query::parse(data))
    require(map::Query::parse(query->encode()) == query, "a query reads back");
  const auto offer = map::Offer::parse(data);
  if (!offer) return;
  require(map::Offer::parse(offer->encode()) == offer, "an offer reads back");
  for (const std::string& location : offer->locations) {
    require_printable(location);
    require(location.starts_with("http"), "an offer names no folder");
  }
}

void map_site(Bytes input) {
  const map::Secret secret{{0xAB}};
  const std::map<std::string, int> files{
      {"metrics", 1}, {"8001/head", 2}, {"8002/head", 3}, {publisher::grant_path(secret, {0x8001}), 4}};
  const std::string_view path = as_text(input);
  const auto request = publisher::SiteRequest::parse(path);
  const int* const found = request ? request->find_in(files) : nullptr;
  const int allowed = path == "/metrics" ? 1 : path == fmt::format("/{}/8001/head", secret) ? 2 : 0;
  require((found != nullptr ? *found : 0) == allowed, "a file is served only with its own secret");

  if (const auto change = publisher::SiteChange::parse(input))
    require(change->size() <= input.size(), "a change lies within the stream");
}

void sm_options(Bytes input) {
  const std::string text{as_text(input)};
  require(opensm::Options::from_file(text + "\nsa_key 7").sa_key == 7U, "the last line counts");
  require(opensm::Options::from_arguments(text + std::string{"\0x\0-F\0/f", 8}).config_file == "/f",
          "the last flag counts");
}

}  // namespace acmd::fuzz
