// The kernel's MAD layer, for every host and for the SM: agents, transaction IDs, retries and time-outs,
// and the ways from a host to the SA and, for vendors' classes, to another host.
#pragma once

#include "tool/datagrams.h"
#include "wire/mad.h"

namespace lab {

class Mads {
 public:
  Mads(Loop& loop, Fabric& fabric, Faults& faults, Ledger& ledger, Datagrams& datagrams)
      : loop_{loop},
        fabric_{fabric},
        faults_{faults},
        ledger_{ledger},
        datagrams_{datagrams},
        on_port_(fabric.ports.size()) {}

  // Makes `connection` an open port, and returns its identifier.
  uint32_t open(Connection& connection, Port& port);
  // The line to the tap in an SM that runs on `node`.
  void open_sm(Fd socket, size_t node);
  void close_sm();
  bool register_agent(const AgentInfo& info);
  void unregister_agent(const AgentInfo& info);

  // The SA's whole answer to a request from `port`, past faults and counters.
  Bytes ask(const Port& port, Bytes mad);

 private:
  struct Agent {
    AgentInfo info;
    uint32_t tid_high;
  };
  struct File {
    Connection& connection;
    Port* port;  // None for the SM's.
    std::map<uint32_t, Agent> agents;
  };
  struct Packet {
    ib_mad_addr_t address;  // The far end.
    Bytes mad;
  };
  struct Request {
    File& file;
    const Agent& agent;
    Packet packet;
    std::chrono::milliseconds timeout;
    uint32_t retries_left;
    Loop::Timer timer;
  };

  uint32_t add_file(Connection& connection, Port* port);
  void handle(File& file, const Message& message);
  void attempt(Request& request);
  void expire(uint64_t tid);
  void cancel_requests(const Agent& agent);
  void send(const File& file, const Packet& packet);
  void send_to_port(const Port& from, const Packet& packet);
  void answer_as_phantom(const Port& from, const Packet& packet);
  void send_to_sa(Port& from, const Packet& packet);
  void send_from_sa(const Packet& packet);
  void carry(const Fate& fate, const Port* to, const Packet& packet);
  void deliver(const Port* to, const Packet& packet);
  void hand_over(File& file, const Agent& agent, uint32_t status, const ib_mad_addr_t& address, View mad);
  void note_membership(View mad);

  Loop& loop_;
  Fabric& fabric_;
  Faults& faults_;
  Ledger& ledger_;
  Datagrams& datagrams_;
  std::map<uint32_t, File> files_;
  std::vector<std::vector<File*>> on_port_;
  std::map<uint64_t, Request> requests_;  // By transaction ID.
  std::map<uint64_t, uint8_t> changes_;   // The join states that each unanswered join or leave names.
  File* sm_ = nullptr;
  size_t sm_node_ = 0;
  uint32_t last_id_ = 0;
  uint64_t question_ = 0xFFFFFFFF00000000;  // The transaction ID of ask().
  std::optional<Bytes> answer_;
};

}  // namespace lab
