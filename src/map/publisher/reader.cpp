#include "map/publisher/reader.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

constexpr uint8_t kMostPathsOfPair = 127;

template <class Record>
SaRequest whole_table(SaAttribute attribute) {
  return {
      .method = SaMethod::get_table, .attribute = attribute, .record = std::vector<uint8_t>(Record::kSize)};
}

template <class Record>
Result<std::vector<Record>> records_of(const SaMessage& message, std::string_view what) {
  if (message.header.status == SaStatus::no_records) return {};
  if (message.header.status != SaStatus::ok) {
    return fail("the SA refuses {}: {}", what, describe(message.header.status));
  }
  const std::optional<size_t> size = message.table_size(Record::kSize);
  if (!size) return fail("the SA's answer for {} is cut off", what);
  std::vector<Record> records;
  records.reserve(*size);
  for (size_t i = 0; i < *size; ++i) records.push_back(Record::load(message.table_record(i)));
  return records;
}

// Whatever the map could not give back as it came is left out.
Reading reading_of(const LineId& id, uint64_t prefix, const std::vector<PathRecord>& records) {
  Reading reading{.id = id};
  reading.paths.reserve(records.size());
  for (const PathRecord& record : records) {
    map::End near{record.sgid.guid, record.slid};
    map::End far{record.dgid.guid, record.dlid};
    if (id.axis == Axis::column) std::swap(near, far);
    if (near == id.end && far.guid && far.lid.is_unicast() && record.sgid.prefix == prefix &&
        record.dgid.prefix == prefix && record.pkey.same_partition(id.partition) && record.reversible &&
        !record.raw_traffic) {
      reading.paths.push_back({far, map::Traits::of(record)});
    }
  }
  // The SA gives its best path first.
  std::stable_sort(
      reading.paths.begin(), reading.paths.end(),
      [](const Reading::Path& one, const Reading::Path& next) { return one.other < next.other; });
  const auto repeats = std::unique(reading.paths.begin(), reading.paths.end(),
                                   [](const auto& one, const auto& next) { return one.other == next.other; });
  reading.paths.erase(repeats, reading.paths.end());
  return reading;
}

}  // namespace

SaRequest path_request(SaMethod method, PathQuery query, const QosFields& fields) {
  query.constraints = {.service_id = fields.service_id, .qos_class = fields.qos_class};
  SaRequest request{.method = method,
                    .attribute = SaAttribute::path_record,
                    .mask = query.mask(),
                    .record = std::vector<uint8_t>(PathRecord::kSize)};
  query.record().store(request.record);
  return request;
}

void Reader::ask(SaRequest request, std::string_view what, Done<SaMessage> done) {
  ++requests_;
  ticket_ = sa_.send(std::move(request),
                     [this, what, done = std::move(done), asked = scheduler_.now()](const SaReply& reply) {
                       if (!reply.message) return done(fail("the SA does not answer for {}", what));
                       time_taken_ += scheduler_.now() - asked;
                       done(*reply.message);
                     });
}

template <class Record>
void Reader::table(SaRequest request, std::string_view what, Done<std::vector<Record>> done) {
  request.optional = true;  // Or a table that is merely slow would be made again.
  ask(std::move(request), what, [what, done = std::move(done)](const Result<SaMessage>& message) {
    done(message.and_then([&](const SaMessage& answer) { return records_of<Record>(answer, what); }));
  });
}

void Reader::line(const LineId& id, const QosFields& fields, Done<Reading> done) {
  const Gid gid{sa_.port().gid.prefix, id.end.guid};
  // A row has each LID of each destination. A column has only the sources' base LIDs.
  const PathQuery query =
      id.axis == Axis::row
          ? PathQuery{.sgid = gid, .slid = id.end.lid, .pkey = id.partition, .path_count = kMostPathsOfPair}
          : PathQuery{.dgid = gid, .dlid = id.end.lid, .pkey = id.partition, .path_count = 1};
  table<PathRecord>(path_request(SaMethod::get_table, query, fields), "a table of paths",
                    [id, gid, done = std::move(done)](const Result<std::vector<PathRecord>>& records) {
                      done(records.map([&](const auto& all) { return reading_of(id, gid.prefix, all); }));
                    });
}

void Reader::features(Done<SaFeatures> done) {
  ask({.method = SaMethod::get,
       .attribute = SaAttribute::class_port_info,
       .record = std::vector<uint8_t>(SaFeatures::kSize)},
      "its features", [done = std::move(done)](const Result<SaMessage>& message) {
        if (!message) return done(tl::unexpected(message.error()));
        if (message->header.status == SaStatus::ok) return done(SaFeatures::load(message->payload));
        done(fail("the SA refuses to tell its features: {}", describe(message->header.status)));
      });
}

void Reader::sm(Done<std::optional<SmRecord>> done) {
  SaRequest request{.method = SaMethod::get,
                    .attribute = kSmInfoRecord,
                    .mask = 1,  // The LID.
                    .record = std::vector<uint8_t>(SmRecord::kSize)};
  store_be(request.record, 0, sa_.port().sm_lid.value);
  ask(std::move(request), "the SM's record", [done = std::move(done)](const Result<SaMessage>& message) {
    done(message.map([](const SaMessage& answer) {
      return answer.header.status == SaStatus::ok ? std::optional{SmRecord::load(answer.payload)}
                                                  : std::nullopt;
    }));
  });
}

void Reader::topology(Done<Topology> done) {
  table<PortRecord>(whole_table<PortRecord>(kPortInfoRecord), "the table of ports",
                    [this, done = std::move(done)](Result<std::vector<PortRecord>> ports) {
                      if (!ports) return done(tl::unexpected(ports.error()));
                      table<LinkRecord>(
                          whole_table<LinkRecord>(kLinkRecord), "the table of links",
                          [done, all = std::move(*ports)](const Result<std::vector<LinkRecord>>& links) {
                            if (!links) return done(tl::unexpected(links.error()));
                            if (all.empty() || links->empty())
                              return done(fail("the SA shows no ports or no links"));
                            done(Topology{all, *links});
                          });
                    });
}

}  // namespace acmd::publisher
