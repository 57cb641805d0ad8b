#include "server/control/map_call.h"

#include <nlohmann/json.hpp>

#include "host/resolver.h"

namespace acmd {

void try_map(ControlCall& call, Scheduler& scheduler, Resolver& resolver) {
  // acmctl waits for 15 s.
  constexpr Duration kLongestTry = 12s;
  if (!call.arguments_ok()) return;
  resolver.fetch_maps();
  call.end_with_client();
  const auto timer = std::make_shared<Timer>(scheduler, [&call] { call.wake(); });
  call.produce([&call, &scheduler, &resolver, timer, deadline = scheduler.now() + kLongestTry] {
    const bool ended = std::ranges::none_of(resolver.maps(), &MapView::fetching);
    if (!ended && scheduler.now() < deadline) {
      timer->start(20ms);
      return false;
    }
    call.finish({{"ended", ended}});
    return true;
  });
}

}  // namespace acmd
