// GIDs from the kernel's neighbour table. It looks again and again while a probe is out: a subscription to
// that table would wake the daemon for every ARP exchange of the host.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "base/log.h"
#include "base/ticket.h"
#include "fabric/rtnetlink.h"

namespace acmd {

class Neighbours {
 public:
  // Further look-ups find nothing. The kernel's table holds 1,024 entries by default, for the whole host.
  static constexpr size_t kMaxProbes = 256;
  // The kernel takes three seconds to give up on an entry's old owner, and only then asks for a new one.
  static constexpr Duration kPatience = 4s;

  Neighbours(Scheduler& scheduler, Log& log, Rtnetlink& kernel);
  ~Neighbours();

  // As IpStack::find_neighbour().
  Ticket find(const Address& destination, int interface_index, std::function<void(std::optional<Gid>)> done);

 private:
  struct Search;

  void look(Search& search);
  void finish(Search& search, std::optional<Gid> gid);

  Scheduler& scheduler_;
  Log& log_;
  Rtnetlink& kernel_;
  std::list<Search> searches_;
  size_t probing_ = 0;
};

}  // namespace acmd
