// How connections pass from a keeper to the next daemon, which may be of a later version. Over a sequenced
// socket go messages of one byte with descriptors, then one without, and then one back. Up to that last one
// they are the keeper's, so a successor that fails midway loses none.
#pragma once

#include <span>
#include <vector>

#include "base/fd.h"

namespace acmd {

// True where the other side has taken them all.
bool give_connections(int socket, std::span<const int> connections);
// All or none. It returns once the other side has closed the socket.
std::vector<Fd> take_connections(int socket);

}  // namespace acmd
