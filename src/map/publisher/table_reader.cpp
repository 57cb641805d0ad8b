#include "map/publisher/table_reader.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

// To find one node's record, OpenSM goes through all. For more hosts than this, whole tables cost less.
constexpr size_t kMostSingleHosts = 32;
// On a large fabric, a refresh reads the P_Keys and some of the oldest pieces no more often than this.
constexpr Duration kTurnInterval = 20s;
constexpr Duration kTurnCost = 150ms;

size_t blocks_for(size_t entries, size_t per_block) { return (entries + per_block - 1) / per_block; }

// A table whole, or else block by block.
void add_blocks(std::vector<Piece>& pieces, Table table, size_t blocks, bool whole) {
  if (whole) return pieces.push_back({table});
  for (size_t block = 0; block < blocks; ++block) pieces.push_back({table, {}, static_cast<uint16_t>(block)});
}

// The SM is not done with such a port, or it was read while the SM was at work.
bool unsettled(const Node& node) {
  const auto cabled = std::span{node.ports}.subspan(node.is_switch() ? 1 : 0);
  return std::ranges::any_of(cabled,
                             [](const Node::Port& port) {
                               return port.peer.lid ? !port.active() : port.info.state > PortRecord::kDown;
                             }) ||
         (!node.is_switch() && !node.ports.front().peer.lid);
}

}  // namespace

void TableReader::forget_all() {
  tables_ = {};
  read_at_.clear();
  complete_ = false;
}

bool TableReader::doubt_recabled() {
  std::set<Lid> recabled = std::exchange(tables_.recabled, {});
  if (whole_ || recabled.empty()) return false;
  doubted_.merge(recabled);
  return true;
}

void TableReader::begin_refresh(Needs needs) {
  needs_ = needs;
  step_ = Step::nodes;
}

void TableReader::on_sm_at_rest() {
  if (!needs_.mid_sweep) cuts_.clear();
}

TimePoint TableReader::oldest_read() const {
  TimePoint oldest = scheduler_.now();
  for (const auto& [piece, time] : read_at_) oldest = std::min(oldest, time);
  return oldest;
}

std::string_view TableReader::step() const {
  return step_ == Step::ports ? "nodes" : step_ == Step::done ? "partitions and routes" : "ports and links";
}

void TableReader::measure() {
  size_ = {.nodes = tables_.nodes().size()};
  for (const auto& [lid, node] : tables_.nodes()) {
    const PortRecord& info = node.ports.front().info;
    size_.switches += node.is_switch() ? 1 : 0;
    size_.physical_ports += node.ports.size();
    size_.route_blocks = blocks_for(lid.value + (size_t{1} << info.lmc), kLidsPerBlock);
    size_.pkey_blocks = std::max(size_.pkey_blocks, blocks_for(node.pkey_capacity, kPKeysPerBlock));
    size_.guid_blocks = std::max(size_.guid_blocks, blocks_for(info.guid_capacity, kGuidsPerBlock));
  }
}

SaWork TableReader::work_of(const Piece& piece) const {
  SaWork work{.stride = blocks_for(record_size(piece.table), 8) * 8};
  const Node* const node = tables_.find(piece.lid);
  const size_t nodes = piece.lid ? 1 : size_.nodes;
  const auto blocks = [&piece](size_t all) { return piece.index ? 1 : all; };
  switch (piece.table) {
    case Table::nodes: work.records = nodes; break;
    case Table::ports:
    case Table::links:
      work.records = node != nullptr ? node->ports.size() : piece.index ? nodes : size_.physical_ports;
      break;
    case Table::pkeys: work.records = nodes * blocks(size_.pkey_blocks); break;
    case Table::guids:
      work.records = nodes * blocks(size_.guid_blocks);
      work.searched = piece.lid ? size_.nodes : 0;
      break;
    case Table::routes:
      work.records = (piece.lid ? 1 : size_.switches) * blocks(size_.route_blocks);
      work.searched = piece.lid ? size_.switches : 0;
      break;
  }
  return work;
}

Query TableReader::query(const Piece& piece, bool keep_routes) {
  return {piece.request(), work_of(piece), [this, piece, keep_routes](const SaMessage& message) {
            return records_of(message, record_size(piece.table)).map([&](const std::vector<Bytes>& records) {
              tables_.apply(piece, records, keep_routes);
              if (const auto read = read_at_.find(piece); read != read_at_.end())
                read->second = scheduler_.now();
            });
          }};
}

// An alias GUID is not in that list, and so its port counts as absent.
Query TableReader::find_absent(std::span<const map::End> ends, std::vector<Lid>& absent) const {
  const Piece nodes{Table::nodes};
  return {nodes.request(), work_of(nodes), [this, ends, &absent](const SaMessage& message) {
            return records_of(message, record_size(Table::nodes)).map([&](const std::vector<Bytes>& records) {
              absl::flat_hash_map<Guid, Lid> listed(records.size());
              for (const Bytes record : records) {
                const NodeRecord node = NodeRecord::load(record);
                listed[node.port_guid] = node.lid;
              }
              std::set<Lid> lids;
              for (const map::End end : ends) {
                const Node* const node = tables_.find(listed[end.guid]);
                const uint8_t lmc = node != nullptr ? node->ports.front().info.lmc : 0;
                if (listed[end.guid] != end.lid.base(lmc)) lids.insert(end.lid);
              }
              absent.assign(lids.begin(), lids.end());
            });
          }};
}

std::vector<Piece> TableReader::port_pieces() const {
  if (size_.physical_ports <= limits_.most_records || size_.switches == 0)
    return {{Table::ports}, {Table::links}};
  std::vector<Piece> pieces;
  std::set<uint8_t> host_ports;
  for (const auto& [lid, node] : tables_.nodes()) {
    if (node.is_switch()) {
      pieces.insert(pieces.end(), {{Table::ports, lid}, {Table::links, lid}});
    } else if (host_ports.insert(node.number).second) {
      pieces.push_back({Table::ports, {}, node.number});
    }
  }
  return pieces;
}

// These are known only once the ports and links are.
std::vector<Piece> TableReader::membership_pieces() const {
  std::vector<Piece> pieces;
  const auto fits = [this](size_t records) { return records <= limits_.most_records; };
  if (needs_.pkeys)
    add_blocks(pieces, Table::pkeys, size_.pkey_blocks, fits(size_.nodes * size_.pkey_blocks));
  add_blocks(pieces, Table::guids, size_.guid_blocks, fits(size_.nodes * size_.guid_blocks));
  if (size_.switches < 2) return pieces;
  if (fits(size_.switches * size_.route_blocks)) {
    pieces.push_back({Table::routes});
    return pieces;
  }
  for (const auto& [lid, node] : tables_.nodes()) {
    if (tables_.is_leaf(node) || (node.is_switch() && lid == needs_.sm_lid))
      pieces.push_back({Table::routes, lid});
  }
  return pieces;
}

std::vector<Piece> TableReader::all_pieces() const {
  std::vector<Piece> pieces = port_pieces();
  std::ranges::copy(membership_pieces(), std::back_inserter(pieces));
  return pieces;
}

// Together they find every port but those of the commonest width, speed and MTU.
std::vector<PortFilter> TableReader::filters() const {
  using Field = PortFilter::Field;
  std::map<std::array<uint8_t, 4>, size_t> counts{{{}, 0}};
  for (const auto& [lid, node] : tables_.nodes()) {
    for (const Node::Port& port : node.ports) {
      if (port.peer.lid)
        ++counts[{port.info.width, port.info.speed, port.info.extended_speed, port.info.mtu}];
    }
  }
  const auto [width, speed, extended_speed, mtu] =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
  std::vector<PortFilter> filters{{Field::state, PortRecord::kDown}};
  if (needs_.mid_sweep) filters.push_back({Field::state, PortRecord::kInitializing});
  const auto add_others = [&filters](Field field, uint8_t usual, std::initializer_list<uint8_t> values) {
    for (const uint8_t value : values) {
      if (value != usual) filters.push_back({field, value});
    }
  };
  add_others(Field::width, width, {1, 2, 4, 8, 16});
  add_others(Field::mtu, mtu, {4, 5});  // No adapter or switch has less than 2,048 bytes.
  if (extended_speed != 0) {
    add_others(Field::extended_speed, extended_speed, {0, 1, 2, 4, 8});
  } else {
    add_others(Field::speed, speed, {1, 2, 4});
  }
  return filters;
}

Queries TableReader::read_ports() {
  Queries queries;
  if (whole_) {
    for (const Piece& piece : port_pieces()) queries.push_back(query(piece, false));
    return queries;
  }
  const std::vector<PortFilter> all = filters();
  std::vector<std::vector<CableEnd>> expected(all.size());
  std::set<uint8_t> numbers;
  for (const auto& [lid, node] : tables_.nodes()) {
    for (const Node::Port& port : node.ports) {
      const auto number = static_cast<uint8_t>(node.number_of(port));
      numbers.insert(number);
      for (size_t i = 0; i < all.size(); ++i) {
        if (all[i].matches(port.info)) expected[i].push_back({lid, number});
      }
    }
  }
  for (size_t i = 0; i < all.size(); ++i) {
    // Each part is a search through all nodes. And the list of nodes, which has no parts, is as long as this.
    if (expected[i].size() <= std::max(limits_.most_records, size_.nodes)) {
      queries.push_back(search(all[i], {}, std::move(expected[i])));
      continue;
    }
    for (const uint8_t number : numbers) {
      std::vector<CableEnd> part;
      std::ranges::copy_if(expected[i], std::back_inserter(part),
                           [number](CableEnd end) { return end.port == number; });
      queries.push_back(search(all[i], number, std::move(part)));
    }
  }
  return queries;
}

Query TableReader::search(PortFilter filter, std::optional<uint16_t> port_number,
                          std::vector<CableEnd> expected) {
  SaWork work = work_of({Table::ports, {}, port_number});
  work.searched = std::exchange(work.records, expected.size());
  return {filter_request(filter, port_number), work,
          [this, expected = std::move(expected)](const SaMessage& message) {
            return records_of(message, PortRecord::kSize).map([&](const std::vector<Bytes>& records) {
              tables_.compare(expected, records);
            });
          }};
}

std::vector<Piece> TableReader::changed_pieces() {
  std::set<Piece> pieces;
  for (const Lid lid : doubted_) {
    const Node* const node = tables_.find(lid);
    if (node == nullptr) continue;
    tables_.changed.insert({lid, node->ports.front().peer.lid});
    tables_.cut_off.insert(node->ports.front().peer.lid);
  }
  for (const auto& [lid, node] : tables_.nodes()) {
    if (!tables_.changed.contains(lid) && !unsettled(node)) continue;
    if (!node.is_switch()) hosts_to_read_.insert(lid);
    pieces.insert({{Table::ports, lid}, {Table::links, lid}});
  }
  // Where an unsettled port does not show it, the cable's other end may have changed too.
  for (const Lid lid : hosts_to_read_) {
    const Node* const host = tables_.find(lid);
    const Lid leaf = host != nullptr ? host->ports.front().peer.lid : Lid{};
    if (leaf) pieces.insert({Table::ports, leaf});
  }
  return {pieces.begin(), pieces.end()};
}

std::vector<Piece> TableReader::due_pieces() {
  const TimePoint now = scheduler_.now();
  const std::vector<Piece> all = all_pieces();
  std::map<Piece, TimePoint> before = std::exchange(read_at_, {});
  for (const Piece& piece : all) read_at_[piece] = whole_ ? now : before[piece];
  cuts_.merge(std::exchange(tables_.cut_off, {}));
  if (whole_) {
    last_turn_ = now;
    return membership_pieces();
  }

  std::set<Piece> due;
  const bool many_hosts = hosts_to_read_.size() > kMostSingleHosts;
  for (const Lid lid : hosts_to_read_) {
    if (tables_.find(lid) == nullptr || many_hosts) continue;
    if (needs_.pkeys) due.insert({Table::pkeys, lid});
    due.insert({{Table::guids, lid}, {Table::routes, {}, static_cast<uint16_t>(lid.value / kLidsPerBlock)}});
  }
  // Pairs that a lost trunk has parted show in the tables of the leaves next to it.
  std::set<Lid> near_cuts = cuts_;
  for (const Lid lid : cuts_) {
    const Node* const node = tables_.find(lid);
    if (node == nullptr || tables_.is_leaf(*node)) continue;
    for (const Node::Port& port : node->ports) near_cuts.insert(port.peer.lid);
  }
  const bool turn = now - last_turn_ >= kTurnInterval;
  for (const Piece& piece : all) {
    const bool blocks = piece.table == Table::pkeys || piece.table == Table::guids;
    const bool first_pkeys = piece.table == Table::pkeys && piece.index.value_or(0) == 0;
    if (read_at_[piece] == TimePoint{} || (blocks && many_hosts) || (first_pkeys && turn) ||
        (piece.table == Table::pkeys && needs_.fresh_pkeys) ||
        (piece.table == Table::routes && !near_cuts.empty() &&
         (!piece.lid || near_cuts.contains(piece.lid)))) {
      due.insert(piece);
    }
  }
  if (turn) {
    last_turn_ = now;
    std::multimap<TimePoint, Piece> by_age;
    for (const auto& [piece, time] : read_at_) by_age.emplace(time, piece);
    Duration cost{};
    for (auto oldest = by_age.begin(); oldest != by_age.end() && cost < kTurnCost; ++oldest) {
      if (due.insert(oldest->second).second) cost += work_of(oldest->second).time();
    }
  }
  return {due.begin(), due.end()};
}

Queries TableReader::next() {
  Queries queries;
  const auto read = [&](const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) queries.push_back(query(piece, !large_));
  };
  while (queries.empty() && step_ != Step::done) {
    const Step step = std::exchange(step_, static_cast<Step>(static_cast<uint8_t>(step_) + 1));
    measure();
    if (step == Step::nodes) {
      read({{Table::nodes}});
    } else if (step == Step::ports) {
      // Each changed node takes two requests of its own.
      whole_ = !complete_ || !large_ || tables_.changed.size() > size_.nodes / 4;
      queries = read_ports();
    } else if (step == Step::changed_nodes) {
      if (!whole_) read(changed_pieces());
    } else {
      Duration cost{};
      for (const Piece& piece : all_pieces()) cost += work_of(piece).time();
      large_ = cost > limits_.whole_reading;
      complete_ = complete_ && !whole_;
      read(due_pieces());
    }
  }
  if (!queries.empty()) return queries;
  // Only now, so that a refresh that fails leaves its work to the next.
  complete_ = true;
  tables_.changed.clear();
  doubted_.clear();
  hosts_to_read_.clear();
  return {};
}

Queries TableReader::read_routes(const RouteGaps& gaps, Duration needed, Duration spare) {
  std::vector<Piece> whole_tables;
  std::vector<Piece> by_switch;
  std::set<Piece> by_block;
  std::vector<Piece> cables;
  for (const auto& [lid, blocks] : gaps.blocks) {
    const bool whole = 2 * blocks.size() > size_.route_blocks;
    if (!tables_.find(lid)->cables_current) (whole ? whole_tables : cables).push_back({Table::links, lid});
    std::vector<uint16_t> unread;
    std::ranges::copy_if(blocks, std::back_inserter(unread),
                         [this, of = lid](uint16_t block) { return tables_.routes(of, block) == nullptr; });
    if (unread.empty()) continue;
    (whole ? whole_tables : by_switch).push_back({Table::routes, lid});
    if (whole) continue;
    for (const uint16_t block : unread) by_block.insert({Table::routes, {}, block});
  }
  if (by_block.size() * size_.switches < by_switch.size() * size_.route_blocks)
    by_switch.assign(by_block.begin(), by_block.end());
  by_switch.insert(by_switch.end(), cables.begin(), cables.end());

  Queries queries;
  const auto read = [&](const std::vector<Piece>& pieces, Duration allowed) {
    for (auto piece = pieces.begin(); piece != pieces.end() && allowed > Duration{}; ++piece) {
      allowed -= queries.emplace_back(query(*piece, true)).expected.time();
    }
  };
  for (const Lid leaf : gaps.leaves) queries.push_back(query({Table::links, leaf}, true));
  if (!queries.empty()) return queries;
  read(whole_tables, needed);
  if (whole_tables.empty()) read(by_switch, large_ ? spare : needed);
  return queries;
}

}  // namespace acmd::publisher
