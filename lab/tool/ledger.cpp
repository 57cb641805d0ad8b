#include "tool/ledger.h"

#include <strings.h>

namespace lab {
namespace {

struct Named {
  uint16_t code;
  const char* name;
};

constexpr Named kAttributes[] = {
    {UMAD_ATTR_CLASS_PORT_INFO, "ClassPortInfo"},   {UMAD_ATTR_NOTICE, "Notice"},
    {UMAD_ATTR_INFORM_INFO, "InformInfo"},          {UMAD_SA_ATTR_NODE_REC, "NodeRecord"},
    {UMAD_SA_ATTR_PORT_INFO_REC, "PortInfoRecord"}, {UMAD_SA_ATTR_PATH_REC, "PathRecord"},
    {UMAD_SA_ATTR_MCMEMBER_REC, "MCMemberRecord"},  {UMAD_SA_ATTR_MULTI_PATH_REC, "MultiPathRecord"}};
constexpr Named kMethods[] = {{UMAD_METHOD_GET, "Get"},
                              {UMAD_METHOD_SET, "Set"},
                              {UMAD_METHOD_REPORT, "Report"},
                              {UMAD_METHOD_REPORT_RESP, "ReportResp"},
                              {UMAD_SA_METHOD_GET_TABLE, "GetTable"},
                              {UMAD_SA_METHOD_GET_MULTI, "GetMulti"},
                              {UMAD_SA_METHOD_DELETE, "Delete"}};

std::string name_of(std::span<const Named> names, uint16_t code) {
  const auto found = std::ranges::find(names, code, &Named::code);
  return found == names.end() ? fmt::format("{:#x}", code) : found->name;
}

uint16_t code_of(std::span<const Named> names, const std::string& text, const char* what, uint16_t limit) {
  if (isdigit(text[0])) return static_cast<uint16_t>(parse_number(text, what, limit));
  std::string known;
  for (const auto& [code, name] : names) {
    if (strcasecmp(name, text.c_str()) == 0) return code;
    known += fmt::format("{}, ", name);
  }
  fail("{} must be {}or a number, not '{}'", what, known, printable(text));
}

}  // namespace

std::string attribute_name(uint16_t attribute) { return name_of(kAttributes, attribute); }
std::string method_name(uint8_t method) { return name_of(kMethods, method); }
uint16_t parse_attribute(const std::string& text) {
  return code_of(kAttributes, text, "--attribute", 0xFFFF);
}
uint8_t parse_method(const std::string& text) {
  return static_cast<uint8_t>(code_of(kMethods, text, "--method", 0xFF));
}

void Ledger::sa_request(const Port& from, View mad) {
  ++requests_[{&from.host(), mad_attribute(mad), mad_method(mad)}];
  show_mad("to-sa", from, mad);
}

void Ledger::sa_reply(const Port& to, View mad) { show_mad("from-sa", to, mad); }

void Ledger::datagram(const Port& from, const Datagram& d, View payload) {
  const bool multicast = d.dlid >= kFirstMulticastLid;
  Sent& sent = datagrams_[&from.host()];
  ++(multicast ? sent.multicasts : sent.unicasts);
  if (observers_.empty()) return;
  show(fmt::format(R"({{"kind": "{}", "host": "{}", "port": "{}", "sgid": "{}", "dgid": "{}", "slid": {}, )"
                   R"("dlid": {}, "source_qpn": {}, "dest_qpn": {}, "pkey": {}, "sl": {}, "data": "{}"}})",
                   multicast ? "multicast" : "unicast", from.host().name, from.name(), gid_text(d.sgid),
                   gid_text(d.has_grh ? d.dgid : Gid{}), d.slid, d.dlid, d.source_qpn, d.dest_qpn, d.pkey,
                   d.sl, to_hex(payload)));
}

void Ledger::probe(const Port& from, const ib_mad_addr_t& to, View mad) {
  ++probes_[&from.host()].sent;
  if (observers_.empty()) return;
  show(fmt::format(R"({{"kind": "probe", "host": "{}", "port": "{}", "dgid": "{}", "dlid": {}, "pkey": {}, )"
                   R"("sl": {}, "data": "{}"}})",
                   from.host().name, from.name(), gid_text(to.grh_present ? std::to_array(to.gid) : Gid{}),
                   be16toh(to.lid), from.info.pkeys[to.pkey_index], to.sl, to_hex(mad)));
}

void Ledger::violation(const Host& host, const std::vector<std::string>& words) {
  if (words.size() == 3)
    ++violations_[{host.name, printable(words[0]), printable(words[1]), printable(words[2])}];
}

void Ledger::show_mad(const char* kind, const Port& port, View mad) {
  if (observers_.empty()) return;
  show(fmt::format(R"({{"kind": "{}", "host": "{}", "port": "{}", "data": "{}"}})", kind, port.host().name,
                   port.name(), to_hex(mad)));
}

void Ledger::show(const std::string& line) {
  std::erase_if(observers_, [](const auto& observer) { return observer.expired(); });
  for (const auto& observer : observers_)
    observer.lock()->send(Op::reply, text_bytes(line), text_bytes("\n"));
}

void Ledger::reset() {
  requests_.clear();
  datagrams_.clear();
  probes_.clear();
  drops_.clear();
}

std::string Ledger::json() const {
  JsonList requests, datagrams, probes, drops, violations;
  for (const auto& [key, count] : requests_) {
    const auto& [host, attribute, method] = key;
    requests.add(R"({{"host": "{}", "attribute": "{}", "method": "{}", "count": {}}})", host->name,
                 attribute_name(attribute), method_name(method), count);
  }
  for (const auto& [host, sent] : datagrams_) {
    datagrams.add(R"({{"host": "{}", "multicasts": {}, "unicasts": {}}})", host->name, sent.multicasts,
                  sent.unicasts);
  }
  for (const auto& [host, count] : probes_) {
    probes.add(R"({{"host": "{}", "sent": {}, "answered": {}, "received": {}}})", host->name, count.sent,
               count.answered, count.received);
  }
  for (const auto& [reason, count] : drops_) drops.add(R"("{}": {})", reason, count);
  for (const auto& [key, count] : violations_) {
    violations.add(R"({{"host": "{}", "program": {}, "rule": {}, "detail": {}, "count": {}}})", key[0],
                   json_string(key[1]), json_string(key[2]), json_string(key[3]), count);
  }
  return fmt::format(
      R"({{"sa": [{}], "datagrams": [{}], "probes": [{}], "drops": {{{}}}, "violations": [{}]}})"
      "\n",
      requests.text, datagrams.text, probes.text, drops.text, violations.text);
}

std::string Ledger::text() const {
  std::string out;
  const auto section = [&out](const char* title, const auto& rows, const auto& format) {
    out += fmt::format("{}:{}\n", title, rows.empty() ? " none" : "");
    for (const auto& [key, value] : rows) out += format(key, value) + '\n';
  };
  section("SA requests", requests_, [](const auto& key, uint64_t count) {
    const auto& [host, attribute, method] = key;
    return fmt::format("{:8}  {}  {} {}", count, host->name, attribute_name(attribute), method_name(method));
  });
  section("Datagrams", datagrams_, [](const Host* host, const Sent& sent) {
    return fmt::format("{:8}  {}  {} multicast, {} unicast", sent.multicasts + sent.unicasts, host->name,
                       sent.multicasts, sent.unicasts);
  });
  section("Probes", probes_, [](const Host* host, const Probes& count) {
    return fmt::format("{:8}  {}  {} answered; {} received", count.sent, host->name, count.answered,
                       count.received);
  });
  section("Dropped", drops_,
          [](auto reason, uint64_t count) { return fmt::format("{:8}  {}", count, reason); });
  section("Violations", violations_, [](const auto& key, uint64_t count) {
    return fmt::format("{:8}  {}  {}: {}", count, key[0], key[1], key[3]);
  });
  return out;
}

}  // namespace lab
