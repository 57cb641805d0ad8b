#include "tests/sim/judged/clients.h"

namespace acmd::sim {

void Clients::act(Dice& dice) {
  if (dice.one_in(16)) return ask_periodically(dice);
  if (dice.one_in(24)) return start_ranks(dice);
  if (dice.one_in(setting_.hosts == kCrowd ? 10 : 40)) return start_job(dice);
  dice.one_in(2) ? connect(dice) : ask_once(dice);
  if (dice.one_in(2)) court_.pass(1ms);
}

void Clients::connect(Dice& dice) { call(any_caller(dice)); }

void Clients::ask_for_each(Dice& dice) {
  for (size_t number = 1; number <= kCast; ++number) {
    const size_t asker = 1 + dice.below(kDaemons);
    court_.ask(asker, to(any_address_of(number, dice)));
  }
}

// The time-outs are those of iSER, libfabric, NVMe-oF and NFS.
Clients::Caller Clients::any_caller(Dice& dice) {
  if (dice.one_in(3) && !called_before_.empty()) return called_before_[dice.below(called_before_.size())];
  Caller caller{.number = any_asker(dice),
                .destination = court_.host(setting_.any_host(dice)).gid(),
                .pkey = dice.one_in(8) ? kTenant : kDefaultPKey,
                .constraints = connection_to(kService + dice.below(2)),
                .timeout = dice.among<Duration>({1s, 2s, 3s, 5s})};
  switch (dice.below(10)) {
    case 0: caller.constraints.qos_class = kClass; break;
    case 1:
      caller.constraints = {.service_id = kService + 1, .tclass = dice.among<uint8_t>({0, kClass})};
      break;
    case 2:
    case 3:
      caller.constraints = kIpoibPath;
      caller.timeout = kIpoibTimeout;
      break;
    default: break;
  }
  return called_before_.emplace_back(caller);
}

void Clients::call(const Caller& caller) {
  court_.ask_kernel(caller.number, caller.destination, caller.pkey, caller.constraints, caller.timeout);
}

Address Clients::any_address_of(size_t number, Dice& dice) {
  Host& host = court_.host(number);
  switch (dice.below(7)) {
    case 0: return Address{host.lid()};
    case 1:
    case 2: return Address{host.gid()};
    case 3:
    case 4: return host.port().interfaces.front().address;
    default: return host.config.addresses->front().address;
  }
}

Question Clients::any_question(Dice& dice) {
  Question question = to(dice.one_in(4) ? dice.among({floating_ip(), floating_ip(), floating_name()})
                                        : any_address_of(setting_.any_host(dice), dice));
  if (dice.one_in(12) && !asked_before_.empty())
    question.destination = asked_before_[dice.below(asked_before_.size())];
  asked_before_.push_back(question.destination);
  switch (dice.below(18)) {
    case 0:
    case 1: question.constraints.service_id = kService; break;
    case 2: question.constraints.mtu = Selected<Mtu>::exactly(kMtu1024); break;
    case 3: question.constraints.rate = {Selector::less_than, kRate100}; break;
    case 4: question.pkey = kTenant; break;
    case 5: question.unhinted = true; break;
    case 6: question.force_sa = true; break;
    case 7: question.constraints.tclass = kClass; break;
    case 8: question.constraints.sl = 2; break;
    default: break;
  }
  question.no_delay = dice.one_in(16);
  question.gid_only = question.destination.is_ip() && dice.one_in(12);
  // On a port of several partitions, the daemon answers librdmacm only for an IP address.
  question.asker = question.destination.is_ip() && (question.unhinted || dice.one_in(2))
                       ? Asker::librdmacm
                       : dice.among({Asker::libacmd, Asker::tool});
  question.requester = Requester::user(dice.among<uint32_t>({0, 1000}));
  return question;
}

void Clients::ask_once(Dice& dice) {
  const size_t asker = any_asker(dice);
  court_.ask(asker, any_question(dice));
  if (dice.one_in(16)) court_.abandon();
}

// Periods near the lease are where a renewal is of no use, and those near a second where a probe is.
void Clients::ask_periodically(Dice& dice) {
  const Duration lease = setting_.lease();
  const auto period = dice.among<Duration>(
      {lease / 8, lease / 8, lease / 2 + dice.up_to(lease), lease * 5 / 6, lease * 7 / 6, dice.up_to(2s)});
  const bool by_kernel = !dice.one_in(3);
  const Caller caller = any_caller(dice);
  const Question question = any_question(dice);
  for (int turns = period < lease / 2 ? 10 : 4; turns > 0; --turns) {
    by_kernel ? call(caller) : court_.ask(caller.number, question);
    court_.pass(period);
  }
}

// Each rank listens on a port of its own, and so has its own service ID.
void Clients::start_ranks(Dice& dice) {
  Caller caller = any_caller(dice);
  const auto gap = dice.among<Duration>({0ms, 1ms, 400ms});
  for (size_t rank = 2 + dice.below(10); rank > 0; --rank) {
    caller.constraints = connection_to(kService + rank);
    call(caller);
    court_.pass(dice.up_to(gap));
  }
}

// It connects to all hosts but the last, which in a crowd is no tenant.
void Clients::start_job(Dice& dice) {
  Caller caller = any_caller(dice);
  const bool by_kernel = !dice.one_in(3);
  for (size_t number = 1; number < setting_.hosts; ++number) {
    caller.destination = court_.host(number).gid();
    by_kernel ? call(caller) : court_.ask(caller.number, to(caller.destination));
  }
}

}  // namespace acmd::sim
