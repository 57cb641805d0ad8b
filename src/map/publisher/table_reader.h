// Chooses which pieces of the SA's tables to read, so that the copy follows the fabric.
//
// A small fabric is read whole each time. That would take seconds on a large one. There it reads the list of
// nodes, has the SA search for the ports that are down or unlike most, and reads only the nodes that have
// changed. Routes says which forwarding tables and cables bear on a path's SL, MTU or rate. The rest it reads
// in turn.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "map/format/content.h"
#include "map/publisher/fabric_tables.h"

namespace acmd::publisher {

struct TableLimits {
  // A larger table is read in pieces, since it holds OpenSM's lock.
  size_t most_records = 10'000;
  // A fabric whose tables take longer is large.
  Duration whole_reading = 200ms;
};

// What has not been read since the last sweep, and would tell more of the routes.
struct RouteGaps {
  std::map<Lid, std::set<uint16_t>> blocks;  // Of forwarding tables, by switch, with that switch's cables.
  std::set<Lid> leaves;                      // Their cables. No path is certain without these.
};

class TableReader {
 public:
  struct Needs {
    bool pkeys = false;        // OpenSM gives them only for the SA key.
    bool fresh_pkeys = false;  // The QoS policy depends on them.
    bool mid_sweep = false;    // A link that has trained anew may not be active yet.
    Lid sm_lid;
  };

  TableReader(const Scheduler& scheduler, TableLimits limits) : scheduler_(scheduler), limits_(limits) {}

  const FabricTables& tables() const { return tables_; }
  void forget_all();
  void forget_routes() { tables_.forget_routes(); }
  // The next refresh reads all about this node.
  void doubt(Lid lid) { doubted_.insert(lid); }
  // Doubts the nodes whose cables have turned out to be swapped. Returns whether there are any.
  bool doubt_recabled();

  void begin_refresh(Needs needs);
  // What to ask next. Empty once the refresh is done.
  Queries next();
  // The SM has sent nothing since the refresh began.
  void on_sm_at_rest();
  // Those of most use first. The leaves are all read, whole tables may take `needed`, and the rest `spare`.
  Queries read_routes(const RouteGaps& gaps, Duration needed, Duration spare);

  // Which of these ends the SA's list of nodes now lacks. It leaves the copy as it is.
  Query find_absent(std::span<const map::End> ends, std::vector<Lid>& absent) const;

  bool large() const { return large_; }
  // Whether the last refresh read every piece.
  bool whole() const { return whole_; }
  // What it is reading, for a person.
  std::string_view step() const;
  size_t switches() const { return size_.switches; }
  size_t physical_ports() const { return size_.physical_ports; }
  // When the piece that is longest unread was read.
  TimePoint oldest_read() const;

 private:
  enum class Step : uint8_t { nodes, ports, changed_nodes, memberships, done };

  struct Size {
    size_t nodes = 0;
    size_t switches = 0;
    size_t physical_ports = 0;
    size_t route_blocks = 0;
    size_t pkey_blocks = 0;
    size_t guid_blocks = 0;
  };

  void measure();
  SaWork work_of(const Piece& piece) const;
  Query query(const Piece& piece, bool keep_routes);
  std::vector<Piece> port_pieces() const;
  std::vector<Piece> membership_pieces() const;
  std::vector<Piece> all_pieces() const;
  std::vector<PortFilter> filters() const;
  Queries read_ports();
  Query search(PortFilter filter, std::optional<uint16_t> port_number, std::vector<CableEnd> expected);
  std::vector<Piece> changed_pieces();
  std::vector<Piece> due_pieces();

  const Scheduler& scheduler_;
  TableLimits limits_;
  FabricTables tables_;
  Size size_;
  std::map<Piece, TimePoint> read_at_;
  std::set<Lid> doubted_;
  std::set<Lid> hosts_to_read_;
  // Switches that have lost a trunk. A sweep finds that first, and lays the routes anew only later.
  std::set<Lid> cuts_;
  Needs needs_;
  Step step_ = Step::done;
  bool complete_ = false;  // Every piece has been read from this SM.
  bool whole_ = false;     // This refresh reads every piece.
  bool large_ = false;
  TimePoint last_turn_;
};

}  // namespace acmd::publisher
