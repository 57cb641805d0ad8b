// A version of one partition's map, read in place. head.h says when a host may use it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/result.h"
#include "ib/path.h"
#include "map/format/content.h"
#include "map/format/head.h"

namespace acmd::map {

namespace wire {
struct Version;
}

struct Question {
  Gid sgid;
  Lid slid;  // The one that the port has now. Only paths from its base LID are in the map.
  // Either or both.
  Gid dgid;
  Lid dlid;
  PKey pkey;  // The answer repeats it, as the SA's does.
  // From the port's P_Key table as it is now. A publisher without the SA key takes every port for a full
  // member, so the host's own word is what keeps a limited one from a full member's row.
  bool full_member = true;
  std::optional<uint64_t> service_id;
  std::optional<uint16_t> qos_class;
};

class Version {
 public:
  // Checks all that find() relies on, and that it is of the head's partition and subnet. `contents` are from
  // a VersionLoader. They are not copied, must start at a multiple of 8, and must not change.
  static Result<Version> open(Bytes contents, const Head& head);

  // The SA's answer to a question for a reversible path with no other constraint, though with a service ID
  // and QoS class of zero. Empty where the map does not know. It allocates nothing.
  std::optional<PathRecord> find(const Question& question) const;
  // Whether the GID was in the partition, though the map may lack its paths.
  bool lists(Gid gid) const { return first_end(gid).has_value(); }
  // And at this LID.
  bool lists(Gid gid, Lid lid) const { return gid && lid && destination({.dgid = gid, .dlid = lid}); }
  // Questions with one profile get the same answers. Empty where the map answers none with these fields.
  std::optional<size_t> profile(std::optional<uint64_t> service_id, std::optional<uint16_t> qos_class) const;

  Qos qos() const;
  size_t ends() const { return guids_.size(); }
  size_t profiles() const;
  // A copy of everything.
  Content content() const;

 private:
  explicit Version(const wire::Version& root);
  std::optional<uint32_t> first_end(Gid gid) const;
  std::optional<uint32_t> destination(const Question& question) const;
  Lid base_lid(uint32_t end) const;

  const wire::Version* root_;
  std::span<const uint64_t> guids_;  // These two are of the ends.
  std::span<const uint16_t> lids_;
  std::vector<uint32_t> by_lid_;  // For each LID its one end, counted from 1.
};

}  // namespace acmd::map
