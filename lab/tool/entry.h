// The three things that the acmlab program can be: a lab, a command on a host, or a client of a lab.
#pragma once

#include "tool/words.h"

namespace lab {

// Names the running lab's folder.
constexpr const char* kFolderVariable = "ACMLAB_DIR";

int run_lab(Words words);
[[noreturn]] void exec_on_host(Words words);
// Sends a command to the running lab and prints the answer.
void control(std::vector<std::string> words);

fs::path lab_folder();
Fd connect_to_lab();
// Throws the lab's complaint, if it has one.
void request(const Fd& lab, const std::vector<std::string>& words, Message& reply);
std::vector<std::string> program_or_shell(const Words& words);

}  // namespace lab
