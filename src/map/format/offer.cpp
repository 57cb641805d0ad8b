#include "map/format/offer.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

namespace acmd::map {
namespace {

constexpr uint8_t kOfferFormat = 1;
constexpr size_t kLocationsAt = sizeof(MadData) - Offer::kRoom;

uint16_t whole_ms(Duration duration) {
  return static_cast<uint16_t>(
      std::clamp<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(duration).count(), 0, UINT16_MAX));
}

}  // namespace

std::optional<Query> Query::parse(Bytes data) {
  // A later host names a later format, and still understands this one.
  if (data.size() < sizeof(MadData) || data[0] < kOfferFormat) return std::nullopt;
  return Query{.partition = {load_be<uint16_t>(data, 2)},
               .asker = {load_be<uint64_t>(data, 8)},
               .will_fetch = (data[1] & 1) != 0,
               .held_base = load_be<uint64_t>(data, 16)};
}

MadData Query::encode() const {
  MadData data{kOfferFormat, static_cast<uint8_t>(will_fetch)};
  store_be(data, 2, partition.value);
  store_be(data, 8, asker.value);
  store_be(data, 16, held_base);
  return data;
}

uint64_t base_of(const Head& head) {
  return load_be<uint64_t>((head.base_size != 0 ? head.base : head.version).bytes, 0);
}

std::string Secret::to_string() const {
  return fmt::format("{:016x}{:016x}", load_be<uint64_t>(bytes, 0), load_be<uint64_t>(bytes, 8));
}

std::optional<Offer> Offer::parse(Bytes data) {
  if (data.size() != sizeof(MadData) || data[0] != kOfferFormat) return std::nullopt;
  Offer offer{.kind = Kind{data[1]}};
  if (offer.kind == Kind::nothing || offer.kind == Kind::withdrawn) return offer;

  const auto uptime_us = load_be<uint64_t>(data, 8);
  offer.turn = std::chrono::milliseconds{load_be<uint16_t>(data, 2)};
  if (offer.kind != Kind::map || offer.turn > kLatestTurn || uptime_us > kLongestUptimeUs)
    return std::nullopt;
  offer.path_age = std::chrono::milliseconds{load_be<uint16_t>(data, 4)};
  offer.uptime = std::chrono::microseconds{uptime_us};
  offer.key = load_host<PublicKey>(data, 16);
  offer.secret = {load_host<decltype(Secret::bytes)>(data, 48)};
  offer.publisher = {load_be<uint64_t>(data, 64)};
  if (data[72] != 0) {
    offer.path =
        Traits{load_be<uint32_t>(data, 80), data[73], data[74], data[75], data[76], data[77], data[78]};
    if (offer.path->sl >= 16 || offer.path->flow_label >= 1U << 20) return std::nullopt;
  }
  for (Bytes rest = data.subspan(kLocationsAt); !rest.empty() && rest[0] != 0;
       rest = rest.subspan(1U + rest[0])) {
    if (rest[0] >= rest.size()) return std::nullopt;
    const Bytes text = rest.subspan(1, rest[0]);
    if (!is_web_location(offer.locations.emplace_back(text.begin(), text.end()))) return std::nullopt;
  }
  return offer.locations.empty() ? std::nullopt : std::optional{std::move(offer)};
}

MadData Offer::encode() const {
  MadData data{kOfferFormat, static_cast<uint8_t>(kind)};
  if (kind != Kind::map) return data;
  store_be(data, 2, whole_ms(turn));
  store_be(data, 4, whole_ms(path_age));
  // Rounded up, as a head's is down: no head may seem younger than it is.
  store_be(data, 8, static_cast<uint64_t>(std::chrono::ceil<std::chrono::microseconds>(uptime).count()));
  store_bytes(data, 16, key);
  store_bytes(data, 48, secret.bytes);
  store_be(data, 64, publisher.value);
  if (path) {
    store_bytes(data, 72,
                std::to_array<uint8_t>(
                    {1, path->sl, path->mtu, path->rate, path->lifetime, path->tclass, path->hop_limit}));
    store_be(data, 80, path->flow_label);
  }
  size_t at = kLocationsAt;
  for (const std::string& location : locations) {
    if (at + 1 + location.size() > data.size()) continue;
    data[at] = static_cast<uint8_t>(location.size());
    store_bytes(data, at + 1, {reinterpret_cast<const uint8_t*>(location.data()), location.size()});
    at += 1 + location.size();
  }
  return data;
}

bool is_web_location(std::string_view text) {
  const auto plain = [](char each) {
    return absl::ascii_isalnum(static_cast<unsigned char>(each)) ||
           std::string_view{"-._~:/[]"}.find(each) != std::string_view::npos;
  };
  return (text.starts_with("http://") || text.starts_with("https://")) && !text.ends_with("//") &&
         text.size() < Offer::kRoom && std::ranges::all_of(text, plain);
}

}  // namespace acmd::map
