#include "control/records.h"

#include <nlohmann/json.hpp>

namespace acmd {

Json json_of(Rate rate) {
  if (!rate.known()) return nullptr;
  return rate.mbps() % 1000 == 0 ? Json(rate.mbps() / 1000) : Json(rate.mbps() / 1000.0);
}

Json json_of(Mtu mtu) { return mtu.known() ? Json(mtu.bytes()) : Json(); }

Json json_seconds(Duration duration) {
  return static_cast<double>(std::chrono::round<std::chrono::microseconds>(duration).count()) / 1e6;
}

Json json_of(const PathRecord& path, Rate port_rate) {
  // Member by member, which takes half the time of an initializer list: a listing has many thousands.
  Json json = Json::object();
  json.get_ref<Json::object_t&>().reserve(17);
  json["sgid"] = path.sgid.to_string();
  json["dgid"] = path.dgid.to_string();
  json["slid"] = path.slid.value;
  json["dlid"] = path.dlid.value;
  json["pkey"] = path.pkey.to_string();
  json["sl"] = path.sl;
  json["mtu"] = json_of(path.mtu.value);
  json["rate_gbps"] = json_of(path.rate.value);
  json["rate_code"] = path.rate.value.code;
  json["lifetime_code"] = path.lifetime.value.code;
  json["service_id"] = fmt::format("{:#x}", path.service_id);
  json["qos_class"] = path.qos_class;
  json["tclass"] = path.tclass;
  json["flow_label"] = path.flow_label;
  json["hop_limit"] = path.hop_limit;
  json["reversible"] = path.reversible;
  if (const auto delay = inter_packet_delay(port_rate, path.rate.value)) json["inter_packet_delay"] = *delay;
  return json;
}

Json json_of(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"severity", name_of(finding.severity)},
                    {"check", name_of(finding.check)},
                    {"problem", finding.problem},
                    {"cure", finding.cure}});
  }
  return list;
}

}  // namespace acmd
