// What has crossed the fabric: counters, violations, and a live capture.
#pragma once

#include <set>

#include "tool/fabric.h"
#include "wire/mad.h"

namespace lab {

// The specification's names, or a number where the lab knows none.
std::string attribute_name(uint16_t attribute);
std::string method_name(uint8_t method);
uint16_t parse_attribute(const std::string& text);
uint8_t parse_method(const std::string& text);

class Ledger {
 public:
  void sa_request(const Port& from, View mad);
  void sa_reply(const Port& to, View mad);
  void datagram(const Port& from, const Datagram& datagram, View payload);
  void probe(const Port& from, const ib_mad_addr_t& to, View mad);
  void probe_received(const Port& by) { ++probes_[&by.host()].received; }
  void probe_answered(const Port& sender) { ++probes_[&sender.host()].answered; }
  void drop(const char* reason) { ++drops_[reason]; }
  void violation(const Host& host, const std::vector<std::string>& program_rule_detail);

  // From now on, sends `observer` a line of JSON for each packet.
  void capture(Connection& observer) { observers_.insert(observer.weak_from_this()); }
  std::string json() const;
  std::string text() const;
  // Violations stay, so that none goes unseen.
  void reset();

 private:
  struct Sent {
    uint64_t multicasts = 0, unicasts = 0;
  };
  struct Probes {
    uint64_t sent = 0, answered = 0, received = 0;  // `answered` counts among those sent.
  };

  void show(const std::string& line);
  void show_mad(const char* kind, const Port& port, View mad);

  std::map<std::tuple<const Host*, uint16_t, uint8_t>, uint64_t> requests_;
  std::map<const Host*, Sent> datagrams_;
  std::map<const Host*, Probes> probes_;
  std::map<std::string_view, uint64_t> drops_;
  std::map<std::array<std::string, 4>, uint64_t> violations_;
  std::set<std::weak_ptr<Connection>, std::owner_less<>> observers_;
};

// Collects the items of a JSON array or object.
class JsonList {
 public:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    if (!text.empty()) text += ", ";
    text += fmt::format(format, std::forward<Args>(args)...);
  }
  std::string text;
};

}  // namespace lab
