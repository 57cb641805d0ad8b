#include "apps/acmctl/map_status.h"

#include <nlohmann/json.hpp>

#include "apps/acmctl/output.h"

namespace acmd {

std::string map_in_words(const Json& entry) {
  std::string text = fmt::format("{} P_Key {}: {}, {}", text_of(entry, "port"), text_of(entry, "pkey"),
                                 text_of(entry, "state"), count_of(entry.at("answers"), "answer"));
  if (entry.contains("version")) {
    text += fmt::format("; version {:.12}{}, {} old, from {}", text_of(entry, "version"),
                        entry.at("whole") ? "" : " (not whole)", time_of(entry, "age_seconds"),
                        text_of(entry, "location"));
  }
  if (entry.contains("not_offered")) text += "; " + text_of(entry, "not_offered");
  return text;
}

}  // namespace acmd
