// Who asks for paths in a schedule: jobs and IPoIB through the kernel, and programs on the daemon's sockets.
#pragma once

#include <vector>

#include "tests/sim/judged/court.h"
#include "tests/sim/judged/setting.h"

namespace acmd::sim {

class Clients {
 public:
  Clients(const Setting& setting, Court& court) : setting_(setting), court_(court) {}

  // One client or job of any kind. Time may pass.
  void act(Dice& dice);
  // One question of the kernel's.
  void connect(Dice& dice);
  // One question for each host of the cast.
  void ask_for_each(Dice& dice);

 private:
  // A caller of the kernel.
  struct Caller {
    size_t number = 0;
    Gid destination;
    PKey pkey;
    PathConstraints constraints;
    Duration timeout{};
  };

  Caller any_caller(Dice& dice);
  void call(const Caller& caller);
  Address any_address_of(size_t number, Dice& dice);
  Question any_question(Dice& dice);

  void ask_once(Dice& dice);
  void ask_periodically(Dice& dice);
  void start_ranks(Dice& dice);
  void start_job(Dice& dice);

  const Setting& setting_;
  Court& court_;
  // Some of these GIDs and LIDs are nobody's by now.
  std::vector<Address> asked_before_;
  std::vector<Caller> called_before_;
};

}  // namespace acmd::sim
