// What the SA has told one endpoint, by destination. Questions have no SGID and no P_Key, which all share.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <memory>

#include "paths/sources/gid_page.h"
#include "paths/sources/path_key.h"
#include "paths/sources/path_source.h"

namespace acmd {

class PathCache final : public PathSource {
 public:
  using PathSource::PathSource;

  // Follows the port. Paths take a new base LID; a new GID or LMC drops them all.
  void follow_source(const LocalEnd& before);
  // Without the QoS fields unless QoS was last known to be on: all services may then share a path.
  PathQuery shared_form(PathQuery query) const;
  // Without the LIDs that the SA would choose anyway.
  PathKey key_of(const PathQuery& query) const;

  // Of the paths that the SA would have given to this question too, the newest.
  std::optional<Candidate> find(const PathQuery& query) const override;
  bool is_bulk() const override { return false; }
  // The question that fetches find()'s path again.
  PathQuery renewal_of(const PathQuery& query) const;
  // The SA's answer to that question, unless a newer one is here. `user` has asked for it.
  void store(const PathQuery& query, const Candidate& said, std::optional<Requester> user);

  // Each of these returns how many paths went.

  // Those that would answer this question.
  size_t erase(const PathQuery& query);
  size_t erase(Gid dgid);
  size_t clear();

  size_t size() const { return size_; }
  void reserve(size_t destinations);
  // Zero where no cached path leads to that LID.
  Gid gid_at(Lid lid) const;
  void list(GidPage& page) const;
  void visit(Gid dgid, const std::function<void(const PathConstraints&, const Candidate&)>& visit) const;

 private:
  struct Entry {
    explicit operator bool() const { return origin != PathOrigin::none; }
    QosFields given_for() const;
    // Without the QoS fields that its key lacks: the SA may echo them, and other services must not get them.
    Candidate candidate(const PathKey& key) const;

    // Its service ID and QoS class are those that were asked. The next five members fit into its padding.
    [[no_unique_address]] PathRecord path;
    PathOrigin origin = PathOrigin::none;
    bool for_service_id = false;
    bool for_qos_class = false;
    bool echoes_service_id = false;
    bool echoes_qos_class = false;
    TimePoint as_of;
    mutable Use use;
  };
  using Variants = absl::node_hash_map<PathKey, Entry>;
  // Most destinations only ever have the plain path, so that one needs no key and no table.
  struct Destination {
    Entry plain;
    std::unique_ptr<Variants> variants;
    Lid lid;
  };
  // Only the SA puts a GID here, and ports differ in their GUIDs.
  struct ByGuid {
    size_t operator()(Gid gid) const { return absl::Hash<Guid>{}(gid.guid); }
  };
  using Destinations = absl::node_hash_map<Gid, Destination, ByGuid>;
  using Node = Destinations::value_type;
  struct Match {
    const Entry* entry = nullptr;
    const PathKey* key = nullptr;
  };

  Match match(const PathQuery& asked) const;
  bool serves_too(const PathRecord& path, const PathQuery& query) const;
  void file_by_lid(Node& node, const PathKey& key, Lid dlid);
  Node* node_of(Gid gid) const;
  Node* node_at(Lid lid) const;
  void unfile(const Node& node);
  size_t prune();
  size_t erase_if(Node& node, auto&& matches);
  size_t erase_if(auto&& matches);

  Destinations destinations_;
  absl::flat_hash_map<Lid, Node*> by_lid_;
  size_t size_ = 0;
};

}  // namespace acmd
