// The output of `acmlab hosts`.
#pragma once

#include "tool/datagrams.h"

namespace lab {

std::string hosts_json(const std::vector<const Host*>& hosts, const Datagrams& datagrams);
std::string hosts_table(const std::vector<const Host*>& hosts);

}  // namespace lab
