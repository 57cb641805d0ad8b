// One partition's paths. The model says which pairs are alike, and the SA what their path is.
//
// Each round calls ask_for_samples(), judge(), read_rows() as often as there is time for, check_rows() and
// recheck_rows(), and has each one's requests answered before the next.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "map/publisher/sa_rows.h"

namespace acmd::publisher {

// What holds for all partitions.
struct SaTraits {
  bool has_key = false;
  // Nothing tells which ports the QoS policy treats alike.
  bool groups_unknown = false;
  // In some class the SLs differ. Those of another may then agree by chance.
  bool sls_in_doubt = false;
  bool sls_depend_on_pair = false;  // That is certain.
  bool random_sls = false;          // The SA gives other SLs each time, as OpenSM's dfsssp does.
};

struct Progress {
  size_t rows = 0;  // A source under one profile, counted by the share of its paths that the map has.
  size_t rows_wanted = 0;
  bool whole = false;
};

class PartitionPaths {
 public:
  struct Sampling {
    bool each_class = false;  // Otherwise only those that are not confirmed.
    size_t across_leaves = 0;
    size_t at_random = 0;
  };

  PartitionPaths(Scheduler& scheduler, SaTraits& sa, uint64_t prefix, PKey partition, ProfilePlan plan);
  PartitionPaths(const PartitionPaths&) = delete;
  PartitionPaths& operator=(const PartitionPaths&) = delete;

  // What the SA has said of a class stays. Rows stay only with `keep_rows`, and if the pairs are the same.
  void set_matrix(PathMatrix matrix, bool keep_rows);
  size_t size() const { return matrix_.ends().size(); }

  Queries ask_for_samples(const Sampling& sampling);
  // Returns the base LIDs of the ports whose paths were not as expected. With `any_sl`, no SL is expected of
  // a class.
  std::set<Lid> judge(bool any_sl);
  Queries read_rows(size_t most);
  Queries check_rows();
  Queries recheck_rows();
  // Whether the rows were found wrong, and are dropped.
  bool judge_rows();

  // Whether some class needs another round.
  bool unsettled() const;
  // Why it will not become whole. Empty where it may.
  std::string problem() const;
  // Since the last call.
  bool take_change() { return std::exchange(changed_, false); }
  map::Content content(Progress& progress) const;

 private:
  using ClassId = std::pair<size_t, PathClass>;  // With its profile.
  using ClassNumber = PathMatrix::ClassNumber;

  // A row's cell that the SA no longer gives.
  struct Mismatch {
    size_t profile = 0;
    Sample held;
    std::vector<Sample> said;
  };

  PathQuestions questions(size_t profile) const { return {prefix_, partition_, plan_.samples[profile]}; }
  const ClassRecord& record(size_t profile, size_t number) const;
  bool trusted(const ClassRecord& record) const;
  void ask_for(Queries& queries, size_t profile, Pair pair);
  void drop_rows();
  void choose_rows();
  map::QosProfileTable table(size_t profile, double& rows, bool& whole) const;

  Scheduler& scheduler_;
  SaTraits& sa_;
  uint64_t prefix_;
  PKey partition_;
  ProfilePlan plan_;
  PathMatrix matrix_;
  std::map<ClassId, ClassRecord> records_;
  std::map<ClassId, std::vector<Sample>> samples_;  // Of this round.
  std::deque<SaRows> rows_;                         // By profile.
  std::vector<std::vector<uint32_t>> sources_to_read_;
  std::optional<Mismatch> mismatch_;
  bool too_many_rows_ = false;
  bool has_limited_members_ = false;  // Found without the SA key, which alone tells who they are.
  bool was_in_doubt_ = false;
  bool changed_ = true;
};

}  // namespace acmd::publisher
