// acmd/mcast.journal. It exists while there is something in it, and has only to outlast a process. A copy in
// memory, which the keeper hands from daemon to daemon, makes good a file that is removed or damaged.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "base/log.h"
#include "base/result.h"
#include "mcast/journal.h"

namespace acmd {

class JournalFile {
 public:
  // `copy` is the last daemon's, if any. Trouble is logged, and memberships work without a journal until the
  // next restart.
  JournalFile(Log& log, std::string path, Fd copy);
  JournalFile(const JournalFile&) = delete;
  JournalFile& operator=(const JournalFile&) = delete;
  // Leaves the copy open for the keeper.
  ~JournalFile();

  Journal& journal() { return journal_; }

 private:
  std::vector<uint8_t> recover();
  std::vector<uint8_t> read(const Fd& fd);
  void write(const Fd& fd, size_t offset, Bytes bytes);
  void open();
  void complain(const std::string& error);

  Log& log_;
  std::string path_;
  Fd file_;
  Fd copy_;
  Journal journal_;
};

}  // namespace acmd
