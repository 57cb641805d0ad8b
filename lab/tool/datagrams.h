// The switches' part in datagram traffic: unicast by LID, and multicast by what the SA has agreed to.
#pragma once

#include <list>

#include "tool/faults.h"
#include "tool/ledger.h"

namespace lab {

struct Membership {
  Attachment group;
  uint8_t join_state;
  bool attached;  // Whether a queue pair on the port listens to it.
};

class Datagrams {
 public:
  Datagrams(Loop& loop, Fabric& fabric, Faults& faults, Ledger& ledger)
      : loop_{loop}, fabric_{fabric}, faults_{faults}, ledger_{ledger}, on_port_(fabric.ports.size()) {}

  // Makes `connection` a queue pair, and returns its number.
  uint32_t open(Connection& connection, Device& device);
  // Sends from no queue pair, past faults and counters. What `datagram` leaves zero is filled in.
  void inject(const Port& from, Datagram datagram, View payload);

  void joined(const Port& port, const Gid& mgid, uint16_t mlid, uint8_t join_state);
  void left(const Port& port, const Gid& mgid, uint8_t join_state);
  void leave_all(const Port& port);
  std::vector<Membership> memberships(const Port& port) const;

 private:
  struct QueuePair {
    Connection& connection;
    Device& device;
    uint32_t number;
    Port* port = nullptr;
    QueuePairState state{};
    std::vector<Attachment> attachments;
  };
  struct Group {
    uint16_t mlid;
    std::map<uint32_t, uint8_t> members;  // Join states, by port.
  };

  void handle(QueuePair& queue_pair, const Message& message);
  void move(QueuePair& queue_pair, Port* port);
  void transmit(const QueuePair& from, Datagram datagram, View payload);
  std::vector<const Port*> receivers(const Datagram& datagram);
  void deliver(const Port& port, Datagram datagram, View payload);

  Loop& loop_;
  Fabric& fabric_;
  Faults& faults_;
  Ledger& ledger_;
  std::list<QueuePair> queue_pairs_;
  std::vector<std::vector<QueuePair*>> on_port_;
  std::map<Gid, Group> groups_;
  uint32_t last_number_ = 0x100;
};

}  // namespace lab
