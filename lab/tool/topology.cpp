#include "tool/topology.h"

#include <map>
#include <set>
#include <span>

namespace lab {
namespace {

// ibsim and OpenSM know nothing faster than HDR, and OpenSM rates FDR10 as QDR.
constexpr Speed kSpeeds[] = {{"SDR", 1, 1, 0, 2500},    {"DDR", 2, 2, 0, 5000},   {"QDR", 4, 4, 0, 10000},
                             {"FDR10", 8, 4, 0, 10000}, {"FDR", 16, 4, 1, 14000}, {"EDR", 32, 4, 2, 25000},
                             {"HDR", 64, 4, 4, 50000}};
constexpr std::pair<uint8_t, int> kWidths[] = {{1, 1}, {16, 2}, {2, 4}, {4, 8}, {8, 12}};  // Code, lanes.
constexpr LinkRate kDefaultRate{2, &kSpeeds[2]};
constexpr uint64_t kSwitchGuids = 0x0200000100000000, kAdapterGuids = 0x0200000200000000;

Node make_node(bool is_switch, std::string description, size_t ports, uint64_t guid) {
  return {is_switch, std::move(description), guid, guid, std::vector<std::optional<Cable>>(ports + 1)};
}

// Takes "OPEN text CLOSE" from the start of `line`.
std::optional<std::string_view> take_enclosed(std::string_view& line, char open, char close) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  if (!line.starts_with(open)) return std::nullopt;
  const size_t end = line.find(close, 1);
  if (end == std::string_view::npos) fail("{} has no closing {}", open, close);
  const std::string_view text = line.substr(1, end - 1);
  line.remove_prefix(end + 1);
  return text;
}

// What the lab has changed or left out. Each is said once, with its first line and a count.
class Warnings {
 public:
  void add(size_t line, const std::string& what) { ++seen_.try_emplace(what, line, 0).first->second.second; }

  void print(const fs::path& path) const {
    for (const auto& [what, place] : seen_) {
      const auto [line, count] = place;
      fmt::print(stderr, "acmlab: {}:{}: warning: {}{}\n", path.string(), line, what,
                 count > 1 ? fmt::format(" ({} lines)", count) : "");
    }
  }

 private:
  std::map<std::string, std::pair<size_t, size_t>> seen_;
};

int lanes_of(LinkRate rate) {
  return std::ranges::find(kWidths, rate.width, &std::pair<uint8_t, int>::first)->second;
}

bool slower(LinkRate one, LinkRate other) {
  return lanes_of(one) * one.speed->lane_mbps < lanes_of(other) * other.speed->lane_mbps;
}

// Such as "4xQDR". A lane of NDR becomes two of HDR and one of XDR four, as far as a link can be widened.
std::optional<LinkRate> rate_named(std::string_view word) {
  const auto hdr = [](int lanes) {
    const auto* const wide =
        std::ranges::find(kWidths, std::min(lanes, 12), &std::pair<uint8_t, int>::second);
    return LinkRate{wide->first, std::end(kSpeeds) - 1};
  };
  for (const auto& [width, lanes] : kWidths) {
    for (const Speed& speed : kSpeeds) {
      if (word == fmt::format("{}x{}", lanes, speed.name)) return LinkRate{width, &speed};
    }
    if (word == fmt::format("{}xNDR", lanes)) return hdr(2 * lanes);
    if (word == fmt::format("{}xXDR", lanes)) return hdr(4 * lanes);
  }
  return std::nullopt;
}

// A rate's name, or ibsim's masks "w=2 s=4 e=0", among the words after the last quoted text.
std::optional<LinkRate> parse_rate(std::string_view line,
                                   const std::function<void(const std::string&)>& warn) {
  std::optional<LinkRate> rate;
  uint64_t widths = 0, basic = 0, extended = 0;
  for (const auto& word : split(line.substr(line.rfind('"') + 1), " \t#")) {
    if (word.find("??") != std::string::npos) {
      warn("ibnetdiscover did not know the rate, so the other end's counts, or else 4xQDR");
      return std::nullopt;
    }
    if (word.starts_with("w=")) widths = parse_number(word.substr(2), "w", 31);
    if (word.starts_with("s=")) basic = parse_number(word.substr(2), "s", 7);
    if (word.starts_with("e=")) extended = parse_number(word.substr(2), "e", 7);
    const size_t x = word.find_first_not_of("0123456789");
    if (x == std::string::npos || word[x] != 'x' || word[0] == '0' || x == 0) continue;
    rate = rate_named(word);
    if (!rate) fail("{} is no link rate: use 1x to 12x, and SDR to XDR", printable(word));
    if (rate->text() != word) warn(fmt::format("{} is simulated as {}", word, rate->text()));
  }
  if (rate || (widths | basic | extended) == 0) return rate;
  rate = kDefaultRate;
  for (const auto& [width, lanes] : kWidths) {
    if (widths & width) rate->width = width;
  }
  for (const Speed& speed : kSpeeds) {
    const bool enabled = speed.extended ? extended & speed.extended : basic & speed.basic;
    if (enabled && speed.name != "FDR10") rate->speed = &speed;
  }
  return rate;
}

class TopologyReader {
 public:
  Topology read(const fs::path& path) {
    const std::string text = read_text(path);
    try {
      for (size_t start = 0, end; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
        ++line_;
        parse_line(std::string_view{text}.substr(start, end - start));
      }
      for (const Link& link : links_) connect(link);
    } catch (const std::runtime_error& error) {
      fail("{}:{}: {}", path.string(), line_, error.what());
    }
    if (std::ranges::all_of(nodes_, &Node::is_switch)) fail("{} describes no host", path.string());
    check_guids(path);
    warnings_.print(path);
    return std::move(nodes_);
  }

 private:
  struct Link {
    size_t line, node;
    unsigned port, far_port;
    std::string far_name;
    std::optional<LinkRate> rate;
  };

  void check_guids(const fs::path& path) const {
    std::set<uint64_t> of_nodes, of_ports;
    for (const Node& node : nodes_) {
      bool unique = of_nodes.insert(node.port_guid_base).second;
      for (size_t port = 0; port < node.cables.size(); ++port) {
        const bool has_guid = node.is_switch ? port == 0 : node.cables[port].has_value();
        if (has_guid) unique &= of_ports.insert(node.port_guid_base + port).second;
      }
      if (!unique) fail("{}: '{}' shares a GUID with another node", path.string(), node.description);
    }
  }

  void parse_line(std::string_view line) {
    const auto words = split(line, " \t=(");
    if (words.empty() || words[0].starts_with('#')) return;
    const std::string& key = words[0];
    const std::string value = words.size() > 1 ? words[1] : "";
    if (key.starts_with('[')) return parse_port(line);
    if (is_complaint(key))
      return warnings_.add(line_, "ibnetdiscover complained, so the dump may lack nodes");
    if (key == "SW" || key == "CA" || key == "RT") return parse_listed_port(line);
    if (key == "Rt") return leave_out_router(line);
    if (key == "Switch" || key == "Ca" || key == "Hca") return parse_node(key == "Switch", value, line);
    if (key == "switchguid" || key == "caguid") {
      guid_ = parse_number(value, key, UINT64_MAX, 16);
    } else if (!std::set<std::string>{"vendid", "devid", "sysimgguid", "rtguid", "Chassis", "Non-Chassis",
                                      "Hostname:"}
                    .contains(key)) {
      fail("expected a Switch, a Ca or a port, as ibnetdiscover prints them, not '{}'",
           printable(key.substr(0, 40)));
    }
  }

  // By its first word: libibmad's "ibwarn:", or libibnetdisc's "FILE.c:LINE;".
  static bool is_complaint(std::string_view word) {
    return word == "ibwarn:" || (word.ends_with(';') && word.find(".c:") != std::string_view::npos);
  }

  static std::string_view take_name(std::string_view& line) {
    line.remove_prefix(std::min(line.find('"'), line.size()));
    const auto name = take_enclosed(line, '"', '"');
    if (!name) fail("the node has no name in quotes");
    return *name;
  }

  void leave_out_router(std::string_view line) {
    routers_.emplace(take_name(line));
    in_router_ = true;
    warnings_.add(line_, "a router is left out, with its cables");
  }

  // For the node that is added next.
  void define(std::string_view name, bool is_switch) {
    if (!by_name_.emplace(name, nodes_.size()).second) fail("'{}' is defined twice", printable(name));
    if (!is_switch && ++adapters_ > kMaxHosts) fail("a lab has at most {} adapters", kMaxHosts);
  }

  // A line of `ibnetdiscover -p`. A port with no cable has only its own fields and description:
  //   TYPE LID PORT GUID WIDTH SPEED - TYPE LID PORT GUID ( 'DESCRIPTION' - 'DESCRIPTION' )
  void parse_listed_port(std::string_view line) {
    const size_t open = line.find('\''), close = line.rfind('\'');
    const auto words = split(line.substr(0, open), " \t(");
    if (open == close || words.size() < 4) fail("expected a port as ibnetdiscover -p prints it");
    const std::string_view both = line.substr(open + 1, close - open - 1);
    const auto dash = std::ranges::find(words, "-");
    if (dash == words.end()) {
      if (words[0] != "RT") listed_end(words, both);
      return;
    }
    constexpr std::string_view kBetween = "' - '";
    const size_t between = both.find(kBetween);
    const std::span far_words{dash + 1, words.end()};
    if (dash - words.begin() < 6 || far_words.size() != 4 || between == std::string_view::npos)
      fail("the line does not name both ends of its cable");
    if (words[0] == "RT" || far_words[0] == "RT")
      return warnings_.add(line_, "a router is left out, with its cables");
    const auto [name, port] = listed_end(words, both.substr(0, between));
    const auto [far_name, far_port] = listed_end(far_words, both.substr(between + kBetween.size()));
    const auto rate =
        parse_rate(words[4] + words[5], [this](const std::string& what) { warnings_.add(line_, what); });
    links_.push_back({line_, by_name_.at(name), port, far_port, far_name, rate});
  }

  // Returns its node's name and its number. The list has no node GUIDs: an adapter's ports are known by
  // their common description and consecutive GUIDs.
  std::pair<std::string, unsigned> listed_end(std::span<const std::string> words,
                                              std::string_view description) {
    const bool is_switch = words[0] == "SW";
    if (!is_switch && words[0] != "CA") fail("'{}' is not SW, CA or RT", printable(words[0]));
    const auto port = static_cast<unsigned>(parse_number(words[2], "a port", is_switch ? 254 : 9));
    const uint64_t guid = parse_number(words[3], "a port's GUID", UINT64_MAX, 16) - (is_switch ? 0 : port);
    const std::string name = fmt::format("{} {:#x} {}", words[0], guid, description);
    if (!by_name_.contains(name)) {
      define(name, is_switch);
      nodes_.push_back(make_node(is_switch, printable(description.substr(0, 63)), 1, guid));
    }
    auto& cables = nodes_[by_name_.at(name)].cables;
    cables.resize(std::max<size_t>(cables.size(), port + 1));
    return {name, port};
  }

  void parse_node(bool is_switch, const std::string& ports, std::string_view line) {
    const std::string_view name = take_name(line);
    in_router_ = false;
    define(name, is_switch);
    line.remove_prefix(std::min(line.find('"'), line.size()));
    const auto description = take_enclosed(line, '"', '"').value_or(name).substr(0, 63);
    if (guid_ == 0) guid_ = (is_switch ? kSwitchGuids : kAdapterGuids) + (nodes_.size() + 1) * 0x100;
    const size_t count = parse_number(ports, "the number of ports", is_switch ? 254 : 9);
    if (count == 0) fail("the node has no ports");
    nodes_.push_back(make_node(is_switch, printable(description), count, std::exchange(guid_, 0)));
  }

  void parse_port(std::string_view line) {
    if (in_router_) return;
    if (nodes_.empty()) fail("a port comes before any node");
    const auto take_port = [&line](std::string_view otherwise) {
      const auto port = parse_number(take_enclosed(line, '[', ']').value_or(otherwise), "a port", 254);
      take_enclosed(line, '[', ']');  // "[ext 3]"
      return static_cast<unsigned>(port);
    };
    const unsigned port = take_port("");
    const auto guid = take_enclosed(line, '(', ')');
    if (guid && !nodes_.back().is_switch && (links_.empty() || links_.back().node != nodes_.size() - 1)) {
      nodes_.back().port_guid_base = parse_number(*guid, "a port's GUID", UINT64_MAX, 16) - port;
    }
    const auto far_name = take_enclosed(line, '"', '"');
    if (!far_name) fail("the port does not name the node at the far end");
    const unsigned far_port = take_port("1");
    const auto rate = parse_rate(line, [this](const std::string& what) { warnings_.add(line_, what); });
    links_.push_back({line_, nodes_.size() - 1, port, far_port, std::string{*far_name}, rate});
  }

  // Either end may describe a cable, or both.
  void connect(const Link& link) {
    line_ = link.line;
    if (routers_.contains(link.far_name)) return;
    const auto far = by_name_.find(link.far_name);
    if (far == by_name_.end()) fail("'{}' is not defined", printable(link.far_name));
    plug(link.node, link.port, {far->second, link.far_port, link.rate});
    plug(far->second, link.far_port, {link.node, link.port, link.rate});
  }

  void plug(size_t index, unsigned port, const Cable& cable) {
    Node& node = nodes_[index];
    if (port == 0 || port >= node.cables.size()) fail("'{}' has no port {}", node.description, port);
    auto& slot = node.cables[port];
    if (slot && (slot->node != cable.node || slot->port != cable.port)) {
      fail("port {} of '{}' has two cables", port, node.description);
    }
    if (slot && slot->stated && cable.stated && slot->rate().text() != cable.rate().text()) {
      if (std::pair{index, port} < std::pair{cable.node, cable.port}) {
        warnings_.add(line_, "the ends of a cable differ in their rates, so the slower counts");
      }
      if (slower(cable.rate(), slot->rate())) slot = cable;
    }
    if (!slot || !slot->stated) slot = cable;
  }

  Topology nodes_;
  std::map<std::string, size_t> by_name_;
  std::vector<Link> links_;
  std::set<std::string> routers_;
  bool in_router_ = false;
  Warnings warnings_;
  uint64_t guid_ = 0;
  size_t line_ = 0, adapters_ = 0;
};

}  // namespace

std::string LinkRate::text() const { return fmt::format("{}x{}", lanes_of(*this), speed->name); }

LinkRate Cable::rate() const { return stated.value_or(kDefaultRate); }

Topology read_topology(const fs::path& path) { return TopologyReader{}.read(path); }

Topology generate_topology(size_t hosts) {
  constexpr size_t kHostsOnLeaf = 35;
  const size_t leaves = (hosts + kHostsOnLeaf - 1) / kHostsOnLeaf;
  Topology nodes{make_node(true, "spine", leaves, kSwitchGuids)};
  const auto add_below = [&nodes](Node node, size_t parent, size_t parent_port) {
    node.cables[1] = {parent, static_cast<unsigned>(parent_port)};
    nodes[parent].cables[parent_port] = {nodes.size(), 1};
    nodes.push_back(std::move(node));
  };
  for (size_t leaf = 1; leaf <= leaves; ++leaf) {
    const size_t ports = std::min(hosts, kHostsOnLeaf) + 1;
    add_below(make_node(true, fmt::format("leaf{}", leaf), ports, kSwitchGuids + leaf * 0x100), 0, leaf);
  }
  for (size_t i = 0; i < hosts; ++i) {
    add_below(make_node(false, fmt::format("node{} mlx5_0", i + 1), 1, kAdapterGuids + (i + 1) * 0x100),
              1 + i / kHostsOnLeaf, 2 + i % kHostsOnLeaf);
  }
  return nodes;
}

std::string ibsim_name(size_t node) { return fmt::format("n{}", node); }

std::string ibsim_file(const Topology& topology) {
  std::string text;
  for (size_t index = 0; index < topology.size(); ++index) {
    const Node& node = topology[index];
    text +=
        fmt::format("sysimgguid={:#x}\n{}guid={:#x}\n{} {} \"{}\" # \"{}\"\n", node.guid,
                    node.is_switch ? "switch" : "ca", node.port_guid_base, node.is_switch ? "Switch" : "Ca",
                    node.cables.size() - 1, ibsim_name(index), node.description);
    for (size_t port = 1; port < node.cables.size(); ++port) {
      if (const auto& cable = node.cables[port]) {
        const LinkRate rate = cable->rate();
        text += fmt::format("[{}] \"{}\"[{}] w={} s={} e={}\n", port, ibsim_name(cable->node), cable->port,
                            rate.width, rate.speed->basic, rate.speed->extended);
      }
    }
    text += '\n';
  }
  return text;
}

}  // namespace lab
