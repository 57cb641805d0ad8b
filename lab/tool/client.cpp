#include "tool/entry.h"
#include "tool/hub.h"

namespace lab {
namespace {

std::string text_of(const Message& message) {
  std::string text(message.size, '\0');
  message.copy_to(text.data());
  return text;
}

}  // namespace

fs::path lab_folder() {
  const char* folder = getenv(kFolderVariable);
  if (!folder)
    fail("there is no lab here: start one with acmlab run, or set {} to its folder", kFolderVariable);
  return fs::absolute(folder);
}

Fd connect_to_lab() {
  const fs::path folder = lab_folder();
  Fd socket = connect_to((folder / kControlSocket).c_str());
  if (!socket) fail("cannot reach a lab in {}: {}", folder.string(), strerror(errno));
  return socket;
}

void request(const Fd& lab, const std::vector<std::string>& words, Message& reply) {
  std::string body;
  for (const auto& word : words) body.append(word).push_back('\0');
  if (!send(lab.get(), Op::command, text_bytes(body)) || !receive(lab.get(), reply))
    fail("the lab has stopped");
  if (reply.op == Op::failure) fail("{}", text_of(reply));
}

void control(std::vector<std::string> words) {
  const std::string name = words[0];
  if (name == "partitions" || name == "phantoms" || name == "qos") {
    Words operands{{words.begin() + 1, words.end()}};
    words = {name};
    if (name != "qos" || !operands.flag("--off"))
      words = {name, "--", read_text(operands.operand("the file"))};
    operands.finish();
  }
  const Fd lab = connect_to_lab();
  Message reply;
  request(lab, words, reply);
  do {
    fmt::print("{}", text_of(reply));
    check(fflush(stdout), "write the output");
  } while (name == "capture" && receive(lab.get(), reply));
}

std::vector<std::string> program_or_shell(const Words& words) {
  const char* shell = getenv("SHELL");
  return words.program().empty() ? std::vector<std::string>{shell ? shell : "/bin/sh"} : words.program();
}

}  // namespace lab
