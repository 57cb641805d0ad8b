// acmd-map check: asks the SA for a sample of the map's paths, one by one, as a host would.
#include "apps/acmd-map/commands.h"
#include "apps/acmd-map/folder.h"
#include "apps/acmd-map/publisher_port.h"

namespace acmd::publisher {
namespace {

// A map that is being filled has no answer to most questions.
constexpr unsigned kDrawsPerSample = 1000;
// An SA may pick among several SLs that are all right.
constexpr unsigned kTriesForAnSl = 100;

struct MapAnswer {
  map::Question question;
  PathRecord answer;
};

// The first or last number of some range, since a mistake about the policy shows there. Or none, or any.
std::optional<uint64_t> draw_field(Scheduler& chance, const map::Ranges& ranges, uint64_t mask) {
  const uint64_t kind = chance.random() % 4;
  if (kind == 0) return std::nullopt;
  if (kind == 1 || ranges.starts.empty()) return chance.random() & mask;
  return (ranges.starts[chance.random() % ranges.starts.size()] - kind % 2) & mask;
}

std::vector<MapAnswer> draw_samples(Scheduler& chance, const map::Version& version, unsigned count) {
  const map::Content content = version.content();
  std::vector<MapAnswer> samples;
  if (content.ends.empty()) return samples;
  for (uint64_t draws = uint64_t{count} * kDrawsPerSample; draws > 0 && samples.size() < count; --draws) {
    const map::End from = content.ends[chance.random() % content.ends.size()];
    const map::End to = content.ends[chance.random() % content.ends.size()];
    map::Question question{.sgid = {content.prefix, from.guid},
                           .slid = from.lid,
                           .pkey = content.partition,
                           .service_id = draw_field(chance, content.profiles.service_ids, UINT64_MAX),
                           .qos_class = draw_field(chance, content.profiles.qos_classes, 0xFFF)};
    if (chance.random() % 2 == 0) {
      question.dgid = {content.prefix, to.guid};
    } else {
      question.dlid = to.lid;
    }
    if (const auto answer = version.find(question)) samples.push_back({question, *answer});
  }
  return samples;
}

std::string describe_path(const PathRecord& path) {
  return fmt::format("LID {} to {} LID {}, SL {}, MTU {}, {}, lifetime {}", path.slid, path.dgid, path.dlid,
                     path.sl, path.mtu.value, path.rate.value, path.lifetime.value);
}

class Checker {
 public:
  Checker(PublisherPort& access_port, std::vector<MapAnswer> samples)
      : access_(access_port), samples_(std::move(samples)) {}

  // How many differ.
  Result<size_t> run() {
    ask();
    access_.loop().run();
    if (differing_ && !samples_.empty()) return tl::unexpected(access_.why_no_port());
    return differing_;
  }

 private:
  void ask() {
    Port* const port = access_.port();
    if (port == nullptr || !differing_ || samples_.empty()) return access_.loop().stop();
    const map::Question& question = samples_.back().question;
    const PathQuery query{.sgid = question.sgid,
                          .dgid = question.dgid,
                          .dlid = question.dlid,
                          .pkey = question.pkey,
                          .path_count = 1};
    ticket_ = port->sa().send(path_request(SaMethod::get, query, {question.service_id, question.qos_class}),
                              [this](const SaReply& reply) {
                                if (reply.message) {
                                  judge(*reply.message);
                                } else {
                                  differing_ = fail("the SA does not answer");
                                }
                                ask();
                              });
  }

  void judge(const SaMessage& message) {
    const auto& [question, answer] = samples_.back();
    std::string theirs = describe(message.header.status);
    if (message.header.status == SaStatus::ok) {
      const PathRecord path = PathRecord::load(message.payload);
      map::Traits traits = map::Traits::of(path);
      const bool same_sl = std::exchange(traits.sl, answer.sl) == answer.sl;
      if (traits == map::Traits::of(answer) && path.dgid == answer.dgid && path.dlid == answer.dlid &&
          path.slid == answer.slid) {
        if (same_sl) return next();
        if (++tries_ < kTriesForAnSl) return;
      }
      theirs = describe_path(path);
    }
    const PathConstraints fields{.service_id = question.service_id, .qos_class = question.qos_class};
    fmt::print("from {} in partition {} {}\n  the map: {}\n  the SA:  {}\n", question.sgid, question.pkey,
               fields, describe_path(answer), theirs);
    ++*differing_;
    next();
  }

  void next() {
    samples_.pop_back();
    tries_ = 0;
  }

  PublisherPort& access_;
  std::vector<MapAnswer> samples_;
  unsigned tries_ = 0;
  Result<size_t> differing_{0U};
  Ticket ticket_;
};

}  // namespace

Result<bool> check(const std::string& folder, const Access& access, unsigned samples) {
  const Result<uint64_t> key = read_sa_key(access.key_file);
  if (!key) return tl::unexpected(key.error());
  const Folder files{folder};
  const auto partitions = files.partitions();
  if (!partitions) return tl::unexpected(partitions.error());
  PublisherPort access_port{access.port, *key};
  access_port.log().set_level(-1);
  const auto stop_without_port = [&access_port] {
    if (access_port.port() == nullptr) access_port.loop().stop();
  };
  access_port.start({.on_port = stop_without_port, .on_change = [](PortEvent) {}, .on_trap = [] {}});
  if (access_port.port() == nullptr) return tl::unexpected(access_port.why_no_port());

  std::vector<MapAnswer> drawn;
  for (const PKey partition : *partitions) {
    const PortInfo& port = access_port.port()->info();
    const auto loaded = files.head(partition).and_then([&](const map::Head& head) {
      return head.lease(port, partition, map::wall_now(), TimePoint{}).and_then([&](map::Lease) {
        return files.load(head);
      });
    });
    if (!loaded) {
      fmt::print("partition {} is left out: {}\n", partition, loaded.error());
      continue;
    }
    std::ranges::copy(draw_samples(access_port.loop().scheduler(), loaded->version, samples),
                      std::back_inserter(drawn));
  }
  const size_t count = drawn.size();
  if (count == 0) return fail("{} holds no path that can be checked from here", files.name());
  return Checker{access_port, std::move(drawn)}.run().map([count](size_t differing) {
    fmt::print("{} of {} paths differ from the SA's\n", differing, count);
    return differing == 0;
  });
}

}  // namespace acmd::publisher
