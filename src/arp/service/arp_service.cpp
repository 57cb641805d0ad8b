#include "arp/service/arp_service.h"

#include "arp/kernel/neighbour_table.h"

namespace acmd {

void ArpService::configure(const Options& options) {
  raise_limits_ = options.raise_neighbour_limits;
  sync();
}

void ArpService::set_addresses(std::vector<InterfaceAddress> addresses) {
  addresses_ = std::move(addresses);
  sync();
}

void ArpService::sync() {
  if (raise_limits_) arp::raise_table_limits(addresses_, log_);
}

void ArpService::add_findings(std::vector<Finding>& findings) const {
  for (Finding& finding : arp::small_table_findings(addresses_)) findings.push_back(std::move(finding));
}

}  // namespace acmd
