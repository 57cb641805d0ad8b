#include "protocol/control.h"

#include <absl/strings/escaping.h>

#include <nlohmann/json.hpp>

#include "base/number.h"

namespace acmd {
namespace {

// Thrown to stop the parser at the first value that is past a limit.
struct PastControlLimit {
  std::string message;
};

Json parse_flat_json(std::string_view line) {
  using Event = Json::parse_event_t;
  size_t keys = 0;
  size_t values = 0;
  return Json::parse(line, [&](int depth, Event event, const Json&) {
    if ((event == Event::object_start && depth != 0) || (event == Event::array_start && depth != 1)) {
      throw PastControlLimit{"a request is one object of scalars and lists of scalars"};
    }
    if (event == Event::array_start) values = 0;
    if (event == Event::key && ++keys > kMaxControlKeys) {
      throw PastControlLimit{fmt::format("a request has at most {} members", kMaxControlKeys)};
    }
    if (event == Event::value && depth == 2 && ++values > kMaxControlList) {
      throw PastControlLimit{fmt::format("a list has at most {} values", kMaxControlList)};
    }
    return true;
  });
}

}  // namespace

std::string to_line(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

Result<ControlRequest> ControlRequest::parse(std::string_view line) {
  if (line.size() >= kMaxControlRequest) return fail("a request has at most {} bytes", kMaxControlRequest);
  // The parser would take it for the end.
  if (line.find('\0') != std::string_view::npos) return fail("the request holds a zero byte");
  try {
    auto json = std::make_shared<const Json>(parse_flat_json(line));
    if (!json->is_object()) return fail("a request is a JSON object");
    return ControlRequest{std::move(json)};
  } catch (const PastControlLimit& refusal) {
    return tl::unexpected(refusal.message);
  } catch (const Json::exception& error) {
    return fail("the request is not JSON: {}", printable(std::string_view{error.what()}.substr(0, 200)));
  }
}

const Json* ControlRequest::find(std::string_view key) {
  read_.emplace(key);
  const auto found = json_->find(std::string{key});
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

void ControlRequest::reject(std::string_view key, std::string_view why) {
  if (fault_.empty()) fault_ = fmt::format("{}: {}", key, why);
}

Result<> ControlRequest::check() const {
  if (!fault_.empty()) return tl::unexpected(fault_);
  for (auto member = json_->begin(); member != json_->end(); ++member) {
    if (!read_.contains(member.key())) return fail("unknown argument '{}'", excerpt(member.key()));
  }
  return {};
}

bool ControlRequest::flag(std::string_view key) {
  const Json* const value = find(key);
  if (value == nullptr) return false;
  if (value->is_boolean()) return value->get<bool>();
  reject(key, "must be true or false");
  return false;
}

std::optional<uint64_t> ControlRequest::number(std::string_view key, uint64_t largest) {
  const Json* const value = find(key);
  if (value == nullptr) return std::nullopt;
  std::optional<uint64_t> number;
  if (value->is_number_unsigned()) number = value->get<uint64_t>();
  if (value->is_string()) number = parse_number<uint64_t>(value->get_ref<const std::string&>());
  if (number && *number <= largest) return number;
  reject(key, fmt::format("must be a whole number from 0 to {}", largest));
  return std::nullopt;
}

std::optional<std::string> ControlRequest::unescape(std::string_view key, const Json& value) {
  std::string text;
  if (value.is_string() && absl::CUnescape(value.get_ref<const std::string&>(), &text)) return text;
  reject(key, "must be text, in which a backslash starts an escape as in C");
  return std::nullopt;
}

std::optional<std::string> ControlRequest::text(std::string_view key) {
  const Json* const value = find(key);
  return value == nullptr ? std::nullopt : unescape(key, *value);
}

std::vector<std::string> ControlRequest::texts(std::string_view key) {
  std::vector<std::string> texts;
  const Json* const list = find(key);
  if (list == nullptr) return texts;
  if (!list->is_array()) reject(key, "must be a list");
  for (const Json& value : *list) {
    if (auto text = unescape(key, value)) texts.push_back(std::move(*text));
  }
  return texts;
}

template <class T>
std::optional<T> ControlRequest::parsed(std::string_view key, Result<T> (*parse_text)(std::string_view)) {
  const auto given = text(key);
  if (!given) return std::nullopt;
  const Result<T> value = parse_text(*given);
  if (value) return *value;
  reject(key, value.error());
  return std::nullopt;
}

Address ControlRequest::address(std::string_view key) {
  return parsed(key, parse_spelt_address).value_or(Address{});
}

std::vector<Address> ControlRequest::addresses(std::string_view key) {
  std::vector<Address> addresses;
  for (const std::string& given : texts(key)) {
    const Result<Address> address = parse_spelt_address(given);
    if (!address) reject(key, address.error());
    addresses.push_back(address.value_or(Address{}));
  }
  return addresses;
}

PKey ControlRequest::pkey() {
  const auto given = text("pkey");
  if (!given) return {};
  const PKey pkey = PKey::parse(*given).value_or(PKey{});
  if (!pkey) reject("pkey", fmt::format("'{}' is not a P_Key: write one in hex, as 0x8001", excerpt(*given)));
  return pkey;
}

PathConstraints ControlRequest::constraints() {
  PathConstraints constraints;
  const auto read = [this]<class T>(std::optional<T>& field, std::string_view key, uint64_t largest) {
    if (const auto value = number(key, largest)) field = static_cast<T>(*value);
  };
  constraints.rate = parsed("rate", Selected<Rate>::parse);
  constraints.mtu = parsed("mtu", Selected<Mtu>::parse);
  constraints.lifetime = parsed("lifetime", Selected<Lifetime>::parse);
  read(constraints.sl, "sl", 15);
  read(constraints.service_id, "service_id", UINT64_MAX);
  read(constraints.qos_class, "qos_class", 0xFFF);
  read(constraints.tclass, "tclass", 0xFF);
  constraints.reversible = !flag("one_way");
  return constraints;
}

}  // namespace acmd
