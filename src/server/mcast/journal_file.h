// acmd/mcast.journal. It exists while there is something in it, and has only to outlast a process.
#pragma once

#include <string>

#include "base/fd.h"
#include "base/log.h"
#include "base/result.h"
#include "mcast/journal.h"

namespace acmd {

class JournalFile {
 public:
  // Trouble with the file is logged. Memberships work without it, until the next restart.
  JournalFile(Log& log, std::string path);
  JournalFile(const JournalFile&) = delete;
  JournalFile& operator=(const JournalFile&) = delete;
  ~JournalFile();

  Journal& journal() { return journal_; }

 private:
  Result<> open();
  std::vector<uint8_t> read();
  void write(size_t offset, Bytes slot);
  void complain(const std::string& error);

  Log& log_;
  std::string path_;
  Fd fd_;
  Journal journal_;
};

}  // namespace acmd
