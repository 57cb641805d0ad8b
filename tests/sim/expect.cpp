#include "tests/sim/expect.h"

#include <malloc.h>

#include <cstdlib>
#include <new>

namespace acmd::sim {
namespace {

size_t allocation_count = 0;
size_t byte_count = 0;

std::string shown(const PathRecord& path) {
  return fmt::format("{} LID {} to {} LID {}, P_Key {}, lifetime code {}, {}", path.sgid, path.slid,
                     path.dgid, path.dlid, path.pkey, path.lifetime.value.code, PathConstraints::of(path));
}

}  // namespace

testing::AssertionResult gives(const Answer& answer, const std::optional<PathRecord>& path) {
  if (path ? answer.ok() && answer.path == *path : !answer.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << fmt::format(
             "\n   got {}{} ({}, {})\nwanted {}", answer.stale ? "stale " : "",
             answer.ok() ? shown(answer.path) : std::string{name_of(answer.failure)},
             name_of(answer.address_origin), name_of(answer.path_origin), path ? shown(*path) : "a failure");
}

testing::AssertionResult resolves(Cluster& cluster, size_t from, size_t target) {
  const Answer answer = cluster.host(from).resolve(Cluster::name(target));
  return answer.ok() ? gives(answer, cluster.truth(from, target))
                     : testing::AssertionFailure() << name_of(answer.failure);
}

std::vector<Asked> ask_for_gids(Cluster& cluster, size_t asker, size_t first, size_t last) {
  std::vector<Asked> asked;
  for (size_t n = first; n <= last; ++n) asked.push_back(cluster.host(asker).ask(to(cluster.host(n).gid())));
  return asked;
}

void hear(Host& host, Bytes message, const PeerSender& sender) {
  deliver(host.port(), {.sender = sender,
                        .route = {host.gid(), host.lid(), first_queue_pair(host.port())},
                        .pkey = kDefaultPKey,
                        .bytes = {message.begin(), message.end()}});
}

PeerMessage peer_request(std::string_view source, std::string_view destination) {
  return {.transaction = 1,
          .destination = address(destination),
          .source = address(source),
          .groups = {PeerGroupName{kDefaultPKey, kRate10, kMtu2048}.mgid()}};
}

size_t allocations() { return allocation_count; }
size_t bytes_in_use() { return byte_count; }

}  // namespace acmd::sim

[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t&) noexcept {
  void* memory = std::malloc(size);
  ++acmd::sim::allocation_count;
  acmd::sim::byte_count += malloc_usable_size(memory);
  return memory;
}

[[gnu::noinline]] void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc{};
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  acmd::sim::byte_count -= malloc_usable_size(memory);
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { operator delete(memory); }
