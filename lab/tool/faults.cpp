#include "tool/faults.h"

#include "tool/ledger.h"
#include "wire/mad.h"

namespace lab {
namespace {

unsigned parse_traffic(const std::string& word) {
  if (word == "to-sa") return to_sa;
  if (word == "from-sa") return from_sa;
  if (word == "sa") return to_sa | from_sa;
  if (word == "peer") return peer;
  if (word == "probe") return probe;
  if (word == "probe-reply") return probe_reply;
  if (word == "all") return to_sa | from_sa | peer | probe | probe_reply;
  fail("the traffic must be sa, to-sa, from-sa, peer, probe, probe-reply or all, not '{}'", printable(word));
}

// A rule's method covers the reply to it, and Set shares Get's reply.
bool method_matches(uint8_t wanted, View mad) {
  const uint8_t method = mad_method(mad);
  return method == wanted || method == (wanted | UMAD_METHOD_RESP_MASK) ||
         (wanted == UMAD_METHOD_SET && method == UMAD_METHOD_GET_RESP);
}

uint16_t attribute_asked(View mad) {
  return mad_method(mad) == UMAD_SA_METHOD_GET_MULTI_RESP ? uint16_t{UMAD_SA_ATTR_MULTI_PATH_REC}
                                                          : mad_attribute(mad);
}

}  // namespace

void Faults::add(std::string_view action, Words& words, Fabric& fabric) {
  Rule rule{.percent = words.number("--percent", 100).value_or(100),
            .uses_left = words.number("--count", UINT32_MAX).value_or(UINT64_MAX),
            .dice = std::mt19937{words.number("--seed", UINT32_MAX).value_or(1)}};
  if (const auto name = words.option("--host")) rule.host = &fabric.host(*name);
  if (const auto name = words.option("--attribute")) rule.attribute = parse_attribute(*name);
  if (const auto name = words.option("--method")) rule.method = parse_method(*name);
  if (action == "refuse") {
    const std::string status = words.operand("the status");
    rule.traffic = to_sa;
    rule.effect.refusal = status == "busy"          ? uint64_t{UMAD_STATUS_BUSY}
                          : status == "unsupported" ? uint64_t{UMAD_STATUS_ATTR_NOT_SUPPORTED}
                                                    : parse_number(status, "the status", 0xFFFF);
  } else if (action == "cut") {
    rule.traffic = from_sa;
    rule.effect.cut = parse_number(words.operand("the size"), "the size", UINT32_MAX);
  } else {
    rule.traffic = parse_traffic(words.operand("the traffic"));
    if (action == "delay") {
      rule.effect.delay = 1ms * parse_number(words.operand("the delay"), "the delay in ms", 3'600'000);
    } else {
      rule.effect.copies = action == "drop" ? 0 : 2;
    }
  }
  words.finish();
  if ((rule.attribute || rule.method) && (rule.traffic & (peer | probe | probe_reply))) {
    fail("--attribute and --method apply only to the SA's traffic");
  }
  rules_.push_back(rule);
}

Fate Faults::judge(Traffic traffic, const Host& host, const Host* other, View mad) {
  Fate fate;
  for (Rule& rule : rules_) {
    if (!(rule.traffic & traffic) || rule.uses_left == 0 ||
        (rule.host && rule.host != &host && rule.host != other) ||
        (rule.attribute && rule.attribute != attribute_asked(mad)) ||
        (rule.method && !method_matches(*rule.method, mad)) || (rule.effect.cut && !rmpp_active(mad)) ||
        rule.dice() % 100 >= rule.percent) {
      continue;
    }
    --rule.uses_left;
    fate.copies *= rule.effect.copies;
    fate.delay += rule.effect.delay;
    if (rule.effect.refusal) fate.refusal = rule.effect.refusal;
    if (rule.effect.cut) fate.cut = rule.effect.cut;
  }
  return fate;
}

}  // namespace lab
